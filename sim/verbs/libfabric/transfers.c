/* Taps on the calls that post operations and read their completions. */
#include "sim/nic/counters.h"
#include "sim/verbs/libfabric/tap.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

/* Each table of transfers has nine calls: three that receive or read, then six that send or write.
 * All take the endpoint and at most eight more words, so one type stands for them all. */
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h
typedef ssize_t transfer_call(struct fid_ep *endpoint, WORDS);

enum {
    CALLS = 9,
    INBOUND_CALLS = 3
};

struct transfer_table {
    size_t size;
    transfer_call *calls[CALLS];
};

static int injected_status(const struct tap *tap, enum fault_call kind)
{
    struct fault_site site = tap->end.site;
    if (fault_hit(FAULT_FAIL, site, kind))
        return -FI_EIO;
    if (fault_hit(FAULT_EAGAIN, site, kind)) {
        sim_wake(site.rank); /* nothing will arrive to announce that a retry can succeed */
        return -FI_EAGAIN;
    }
    bool full = kind != FAULT_CALL_RECV && tap->qp &&
                tap->qp->outstanding_count >= work_queue_depth(site, SIZE_MAX);
    return full ? -FI_EAGAIN : 0;
}

static ssize_t transfer(enum tap_table table, int index, struct fid_ep *endpoint, WORDS)
{
    const struct tap *tap = tap_of(endpoint);
    bool inbound = index < INBOUND_CALLS;
    enum fault_call kind = table == TAP_RMA ? (inbound ? FAULT_CALL_READ : FAULT_CALL_WRITE)
                                            : (inbound ? FAULT_CALL_RECV : FAULT_CALL_SEND);
    double overhead_us = kind == FAULT_CALL_RECV ? 0 : sim_config()->platform.message_overhead_us;
    bool from_client = tap_enter((sim_time)(overhead_us * SIM_US));
    if (from_client && kind == FAULT_CALL_READ && tap->qp)
        tap->qp->client_reads = true;
    ssize_t status = from_client ? injected_status(tap, kind) : 0;
    if (!status)
        status = ((const struct transfer_table *)tap->real[table])
                     ->calls[index](endpoint, a, b, c, d, e, f, g, h);
    tap_leave();
    if (from_client && status == -FI_EAGAIN) {
        counters_of(sim_rank())->refusals++;
        sim_idle();
    }
    return status;
}

// clang-format off
#define NINE(X, table) X(table, 0) X(table, 1) X(table, 2) X(table, 3) X(table, 4) X(table, 5) \
                       X(table, 6) X(table, 7) X(table, 8)
#define DEFINE_CALL(table, index) \
    static ssize_t call_##table##index(struct fid_ep *endpoint, WORDS) \
    { return transfer(table, index, endpoint, a, b, c, d, e, f, g, h); }
#define LIST_CALL(table, index) call_##table##index,
NINE(DEFINE_CALL, TAP_MESSAGES) NINE(DEFINE_CALL, TAP_TAGGED) NINE(DEFINE_CALL, TAP_RMA)
static transfer_call *const tapped_calls[TAP_TABLES][CALLS] = {
    [TAP_MESSAGES] = {NINE(LIST_CALL, TAP_MESSAGES)},
    [TAP_TAGGED] = {NINE(LIST_CALL, TAP_TAGGED)},
    [TAP_RMA] = {NINE(LIST_CALL, TAP_RMA)},
};
// clang-format on

static void overlay(struct tap *tap, enum tap_table table, void *pointer_to_table)
{
    struct transfer_table *copy = tap_overlay(tap, table, pointer_to_table);
    memcpy(copy->calls, tapped_calls[table], sizeof copy->calls);
}

void tap_transfers(struct tap *tap, struct fid_ep *endpoint)
{
    if (endpoint->msg)
        overlay(tap, TAP_MESSAGES, &endpoint->msg);
    if (endpoint->tagged)
        overlay(tap, TAP_TAGGED, &endpoint->tagged);
    if (endpoint->rma)
        overlay(tap, TAP_RMA, &endpoint->rma);
}

/* A slow queue gives one entry at a time, and nothing at every other read. */
static ssize_t read_once(struct tap *tap, struct fid_cq *cq, void *entries, size_t count,
                         fi_addr_t *sources)
{
    const struct fi_ops_cq *real = tap->real[TAP_OWN];
    if (tap->withheld) {
        tap->withheld = false;
        sim_wake(sim_rank());
        return -FI_EAGAIN;
    }
    bool may_be_slow = count && fault_state(FAULT_SLOW_CQ, tap->end.site);
    ssize_t result = real->readfrom(cq, entries, may_be_slow ? 1 : count, sources);
    tap->withheld = result > 0 && fault_hit(FAULT_SLOW_CQ, tap->end.site, 0);
    srd_answer_rank(sim_rank());
    return result;
}

static ssize_t read_from(struct fid_cq *cq, void *entries, size_t count, fi_addr_t *sources)
{
    struct tap *tap = tap_of(cq);
    const struct fi_ops_cq *real = tap->real[TAP_OWN];
    ssize_t result;
    if (!tap_enter(0)) {
        result = real->readfrom(cq, entries, count, sources);
    } else if (fault_hit(FAULT_FAIL, tap->end.site, FAULT_CALL_CQ_READ)) {
        result = -FI_EIO;
    } else if (fault_hit(FAULT_PHANTOM_ERROR, tap->end.site, 0)) {
        result = -FI_EAVAIL;
    } else if ((result = read_once(tap, cq, entries, count, sources)) > 0) {
        sim_wake(sim_rank());
    } else {
        counters_of(sim_rank())->empty_polls += result == -FI_EAGAIN;
        sim_idle();
    }
    tap_leave();
    return result;
}

static ssize_t read_entries(struct fid_cq *cq, void *entries, size_t count)
{
    return read_from(cq, entries, count, NULL);
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    struct tap *tap = tap_of(cq);
    bool late = tap_enter(0) && !tap->announced && fault_hit(FAULT_LATE_ERROR, tap->end.site, 0);
    tap->announced = late;
    ssize_t result =
        late ? -FI_EAGAIN
             : ((const struct fi_ops_cq *)tap->real[TAP_OWN])->readerr(cq, entry, flags);
    if (late || result > 0)
        sim_wake(sim_rank());
    tap_leave();
    return result;
}

void tap_completions(struct tap *tap, struct fid_cq *cq)
{
    struct fi_ops_cq *ops = tap_overlay(tap, TAP_OWN, &cq->ops);
    ops->read = read_entries;
    ops->readfrom = read_from;
    ops->readerr = read_error;
}
