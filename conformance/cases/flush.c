#include "conformance/driver/traffic.h"

static struct driven_link *open_for_gpu(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver_need_gpu(driver);
    return link_open(driver, 0, 1);
}

static void run_on_gpu(struct flow *flow, int window)
{
    flow_use_gpu(flow);
    flow->receive_window = window;
    flow_run(flow);
}

static void flush_each(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_gpu(rank, trial);
    run_on_gpu(flow_mixed(link, 8), 1);

    /* Host to GPU, with the sends first: an eager message has to be copied in. */
    struct flow *flow = flow_mixed(link, 8);
    flow->receive_memory = RANK_DEVICE;
    flow->receive_delay = driver_moment(link->driver);
    flow->unaligned = true;
    flow_run(flow);

    /* Groups in which only one entry, first, middle or last, has any bytes. */
    int lanes = link->driver->max_group;
    flow = flow_new(link, 3 * lanes);
    for (int group = 0; group < 3; group++)
        for (int lane = 0; lane < lanes; lane++) {
            (lane ? flow_join : flow_offer)(flow, lane, MEDIUM);
            flow_send(flow, lane, lane == group * (lanes - 1) / 2 ? MEDIUM : 0);
        }
    run_on_gpu(flow, 1);
    driver_finish(link->driver);
}

static void flush_under_pressure(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_gpu(rank, trial);
    run_on_gpu(flow_mixed(link, 24), NCCL_STEPS);
    driver_inject(link->driver, "eagain:rank=%d:call=read:percent=70", link->driver->index);
    run_on_gpu(flow_uniform(link, 12, MEDIUM), NCCL_STEPS);
    driver_finish(link->driver);
}

/* A NIC's writes are ordered only before that same NIC's reads. */
static void flush_without_a_nic(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_gpu(rank, trial);
    struct driver *driver = link->driver;
    int rail = trial->check->variant == 1 ? trial->rails - 1 : 0;
    bool fails_late = trial->check->variant == 2;
    run_on_gpu(flow_uniform(link, 2, MIB), 1);
    if (driver->index == 1)
        driver_inject(driver, "%s:rank=1:rail=%d:call=read:count=all",
                      fails_late ? "error" : "fail", rail);
    uint64_t before = driver_rail_bytes(driver, rail);
    struct flow *flow = flow_uniform(link, 1, MIB);
    flow_use_gpu(flow);
    driver->tolerant = true;
    flow_run_for(flow, 9 * SECOND);
    /* The efa fabric copies into the GPU by reads of its own, and tells nobody when they fail. Then
     * no flush begins, and the message counts as lost, six times and ever more slowly. */
    if (driver_any(driver, link->receive.local && flow->receiver.slots->state == TRANSFER_POSTED))
        flow_run_for(flow, 400 * SECOND);
    bool carried =
        driver_any(driver, link->send.local && driver_rail_bytes(driver, rail) > before + 32 * KIB);
    if (!carried)
        rank_skip(rank, "rail %d carried none of the message", rail);
    if (link->receive.local && !link_failed(link))
        rank_fail(rank, "a flush fails when a NIC that carried its data cannot be read",
                  "with every read on rail %d failing, it %s", rail,
                  flow_is_over(flow) ? "succeeded" : "is not done in time");
    driver_finish(driver);
}

static void flush_host(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct case_transfer *transfer = transfer_new(link_end(link), SMALL, SMALL);
    transfer_finish(transfer);
    if (link->receive.local) {
        struct case_region *region = transfer->parts[0].region;
        void *data = region->base + FENCE, *request = NULL;
        int size = SMALL, done = 0;
        ncclResult_t result = plugin_iflush(driver->plugin, link->receive.comm, 1, &data, &size,
                                            &region->mhandle, &request);
        while (result == ncclSuccess && request && !done) {
            result = plugin_test(driver->plugin, request, &done, NULL);
            rank_idle(rank);
        }
        rank_note(rank, "a flush of host memory gives %s%s", plugin_result_name(result),
                  done ? " through a request" : "");
    }
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"FLUSH-1", RULE_MUST, "after a flush the GPU sees the bytes",
     "NCCL flushes after a receive into GPU memory, and a kernel reads the buffer once the flush "
     "is done. Some entries may be empty, and later receives may be outstanding."},
    {"FLUSH-2", RULE_MUST, "a NULL flush request means flushed",
     "`iflush` cannot ask to be called again: NCCL takes NULL as done."},
    {"FLUSH-3", RULE_UNSPECIFIED, "flushing host memory", "NCCL flushes only GPU memory."},
    {"FLUSH-4", RULE_PROMISE, "a flush reads through each NIC that carried data",
     "PCIe orders a NIC's writes only before its own reads, so another NIC's read proves nothing. "
     "Where one cannot be made, the flush fails."},
    {0},
};

static const struct check_case cases[] = {
    {"FLUSH-1", "flush-each",
     "Reads as a kernel does after each flush, with empty entries among them.", flush_each,
     .includes = "FLUSH-2 LL-2"},
    {"FLUSH-2", "flush-under-pressure",
     "Flushes with receives outstanding, while reads are refused.", flush_under_pressure,
     .flags = 0},
    {"FLUSH-3", "flush-host", "Flushes a host buffer.", flush_host, .flags = 0},
    {"FLUSH-4", "first-nic-unread", "Fails every read of the first rail's NIC.",
     flush_without_a_nic, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = false,
     .includes = "FLUSH-1"},
    {"FLUSH-4", "last-nic-unread", "Fails every read of the last rail's NIC.", flush_without_a_nic,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 1, .includes = "FLUSH-1"},
    {"FLUSH-4", "reads-come-back-failed",
     "The first NIC takes the reads, and completes them with errors.", flush_without_a_nic,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 2, .includes = "FLUSH-1"},
    {0},
};

CHECK_TOPIC(.order = 11, .title = "Flush", .rules = rules, .cases = cases);
