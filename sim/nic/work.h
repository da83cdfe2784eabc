/* A send, write or read that a NIC has accepted, and what faults have decided for it. */
#ifndef RAILYARD_SIM_NIC_WORK_H
#define RAILYARD_SIM_NIC_WORK_H

#include "sim/faults/inject.h"
#include "sim/net/net.h"

/* What an `error` or `lose` fault has decided. */
enum fate {
    FATE_NORMAL,
    FATE_FAILS,
    FATE_ARRIVES_BUT_FAILS,
    FATE_VANISHES,
};

struct nic_work {
    enum fault_call kind;
    struct fault_site site; /* the initiator's */
    enum fate fate;
    sim_time delay;
};

/* Counts it and decides its fate. Set its kind and site first. */
void work_accept(struct nic_work *work, const struct sim_nic *nic, size_t length);
const char *work_name(const struct nic_work *work);
/* What a `small-queue` fault leaves of a send queue's depth. */
size_t work_queue_depth(struct fault_site site, size_t depth);

#endif
