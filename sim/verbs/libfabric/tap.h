/* Taps sit between a client and the real libfabric. They change no argument or result, except as a
 * fault of the calls says. They let virtual time pass, count, and have the device look at its
 * doorbells: libfabric's direct data path makes no call that would. */
#ifndef RAILYARD_SIM_VERBS_LIBFABRIC_TAP_H
#define RAILYARD_SIM_VERBS_LIBFABRIC_TAP_H

#include "sim/verbs/device/srd.h"

#include <rdma/fabric.h>

/* The tables of operations that an object may have. */
enum tap_table {
    TAP_OBJECT,
    TAP_OWN, /* of a fabric, domain, address vector or completion queue; an endpoint's names */
    TAP_REGIONS,
    TAP_OPTIONS,
    TAP_MESSAGES,
    TAP_TAGGED,
    TAP_RMA,
    TAP_TABLES
};

struct tap {
    struct nic_end end; /* a fabric has no NIC */
    const void *real[TAP_TABLES];
    size_t class;
    sim_time opened;
    struct efa_qp *qp;    /* an enabled endpoint's */
    struct map addresses; /* those that an address vector holds */
    size_t address_count;
    bool withheld, announced; /* a completion queue's, under faults */
    struct sim_timer closing;
    TAILQ_ENTRY(tap) of_rank;
};

void taps_start(void);
struct tap *tap_of(const void *fid);
struct tap *tap_open(struct fid *fid, struct nic_end end);
void tap_close(struct tap *tap);
/* Points the object at a copy of its table, for the caller to change. */
void *tap_overlay(struct tap *tap, enum tap_table table, void *pointer_to_table);
uint64_t taps_report_leaks(int rank);

/* Bracket a call into libfabric. The provider also calls its own objects: then tap_enter is false,
 * and no fault applies. */
bool tap_enter(sim_time cost);
void tap_leave(void);
/* Whether the calling thread is in such a call. */
bool tap_is_inside(void);

/* set_up.c */
void tap_fabric(struct fid_fabric *fabric);

/* transfers.c */
void tap_transfers(struct tap *tap, struct fid_ep *endpoint);
void tap_completions(struct tap *tap, struct fid_cq *cq);

/* library.c */
extern const struct sim_symbol libfabric_symbols[];
void libfabric_start(void);
/* Gives the calling rank its copy. */
void real_libfabric_load(void);

#endif
