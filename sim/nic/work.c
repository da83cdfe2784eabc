#include "sim/nic/work.h"

#include "sim/nic/counters.h"

#include <sys/param.h>

void work_accept(struct nic_work *work, const struct sim_nic *nic, size_t length)
{
    struct nic_counters *counters = counters_of(work->site.rank);
    counters->messages++;
    counters->nic_bytes[nic->index] += length;
    const struct fault *fault = fault_hit(FAULT_DELAY, work->site, work->kind);
    if (fault)
        work->delay = fault->amount;
    if (fault_hit(FAULT_LOSE, work->site, work->kind))
        work->fate = FATE_VANISHES;
    /* An error does not say whether the bytes arrived: the acknowledgement may be what was lost. */
    fault = fault_hit(FAULT_ERROR, work->site, work->kind);
    if (fault)
        work->fate = fault_random(fault, 2) ? FATE_FAILS : FATE_ARRIVES_BUT_FAILS;
}

const char *work_name(const struct nic_work *work)
{
    if (work->kind == FAULT_CALL_SEND)
        return "send";
    return work->kind == FAULT_CALL_WRITE ? "write" : "read";
}

size_t work_queue_depth(struct fault_site site, size_t depth)
{
    const struct fault *small = fault_state(FAULT_SMALL_QUEUE, site);
    return small ? MIN(depth, small->amount) : depth;
}
