#include "common/payload.h"
#include "conformance/driver/rounds.h"
#include "conformance/driver/traffic.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* How a GPU kernel decides that a unit has arrived. With no flag, only the bytes are judged. */
static const struct watched_protocol {
    const char *name;
    size_t unit, flag, slot;
    size_t sizes[6];
} protocols[] = {
    {"LL", 8, 4, 64 * KIB, {16, 1008, 8208, 32 * KIB + 48, 64 * KIB - 16, 64 * KIB}},
    {"LL128", 128, 8, 614400, {2048, 5 * 2048, 35 * 2048, 67 * 2048, 131 * 2048, 614400}},
    {"Simple", 128, 0, 160 * KIB, {1, 61, 4099, MEDIUM + 3, 0, 150 * KIB + 5}},
};

/* Stands for the kernel: reads the buffer while it is being filled. */
struct line_watcher {
    const struct watched_protocol *protocol;
    const struct part *part;
    size_t span;
    uint8_t *final, *earlier, *later;
    atomic_bool stop;
};

static void judge_unit(const struct line_watcher *reader, size_t at)
{
    const struct watched_protocol *protocol = reader->protocol;
    struct rank *rank = reader->part->region->end->driver->rank;
    for (size_t i = at; i < at + protocol->unit && !protocol->flag; i++)
        if (reader->earlier[i] != reader->final[i] && reader->earlier[i] != UNWRITTEN)
            rank_fail(rank, "a receive buffer only ever gets its message's own bytes",
                      "while %zu bytes were arriving, byte %zu held %#04x", reader->part->size, i,
                      reader->earlier[i]);
    size_t data = protocol->unit - protocol->flag;
    if (protocol->flag &&
        memcmp(reader->earlier + at + data, reader->final + at + data, protocol->flag) == 0 &&
        memcmp(reader->later + at, reader->final + at, data) != 0)
        rank_fail(
            rank,
            phrase("an %s flag shows only after the %zu bytes before it", protocol->name, data)
                .text,
            "in a message of %zu bytes, the flag at %zu showed first", reader->part->size,
            at + data);
}

/* Flags come from the earlier copy and data from the later, as a kernel reads them. */
static void look(struct line_watcher *reader)
{
    const struct part *part = reader->part;
    size_t unit = reader->protocol->unit;
    region_read(part->region, part->offset, reader->earlier, reader->span);
    atomic_thread_fence(memory_order_seq_cst);
    region_read(part->region, part->offset, reader->later, reader->span);
    for (size_t block = 0; block < reader->span; block += FENCE) {
        const uint8_t *seen = reader->earlier + block;
        bool untouched = *seen == UNWRITTEN && memcmp(seen, seen + 1, FENCE - 1) == 0;
        if (untouched || (memcmp(seen, reader->final + block, FENCE) == 0 &&
                          memcmp(seen, reader->later + block, FENCE) == 0))
            continue;
        for (size_t at = block; at < block + FENCE; at += unit)
            judge_unit(reader, at);
    }
}

static void keep_looking(void *argument)
{
    struct line_watcher *reader = argument;
    struct rank *rank = reader->part->region->end->driver->rank;
    uint64_t start = rank_now_ns(rank);
    while (!reader->stop) {
        look(reader);
        if (rank_is_simulated(rank))
            rank_sleep(rank, 6 * MICROSECOND + (rank_now_ns(rank) - start) / 32);
        else
            rank_idle(rank);
    }
}

static void receive_watched(struct case_transfer *transfer, const struct watched_protocol *protocol)
{
    const struct part *part = &transfer->parts[0];
    struct rank *rank = transfer->end->driver->rank;
    size_t span = (part->size / FENCE + 2) * FENCE;
    uint8_t *copies = trial_alloc(rank, 3 * span);
    struct line_watcher reader = {protocol,          part, span, copies, copies + span,
                                  copies + 2 * span, false};
    memset(reader.final, UNWRITTEN, span);
    payload_fill(reader.final, part->size, message_key(transfer->end->link->id, part->number), 0);
    region_set(part->region, part->offset, span, UNWRITTEN);

    transfer->keep_bytes = true;
    transfer_post(transfer);
    look(&reader);
    struct rank_thread *thread = rank_thread_start(rank, keep_looking, &reader);
    transfer_finish(transfer);
    reader.stop = true;
    rank_thread_join(rank, thread);
    free(copies);
}

/* NCCL_PROTO lists the protocols to use, or after a ^ those to avoid. */
static bool is_allowed(const char *setting, const char *name)
{
    if (!setting || !*setting)
        return true;
    bool listed =
        strcasestr(phrase(",%s,", setting + (*setting == '^')).text, phrase(",%s,", name).text);
    return listed != (*setting == '^');
}

static void watch(struct rank *rank, const struct trial *trial)
{
    const struct watched_protocol *protocol = &protocols[trial->check->variant];
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    const char *setting = getenv("NCCL_PROTO");
    if (protocol->flag && !is_allowed(setting, protocol->name))
        rank_skip(rank, "NCCL_PROTO=%s turns %s off", setting, protocol->name);

    struct end *end = link_end(link);
    for (int gpu = 0; gpu <= (driver_has_gpu(driver) && trial->thorough); gpu++) {
        struct case_region *region =
            region_new(end, gpu ? RANK_DEVICE : RANK_HOST, protocol->slot + 4 * FENCE);
        for (size_t i = 0; i < COUNT_OF(protocol->sizes) * (trial->thorough && !gpu ? 4 : 1); i++) {
            size_t size = protocol->sizes[i % COUNT_OF(protocol->sizes)];
            struct case_transfer *transfer = transfer_in(region, FENCE, size, protocol->slot);
            if (end->sends)
                transfer_finish(transfer);
            else
                receive_watched(transfer, protocol);
            rank_barrier(rank);
        }
    }
    driver_finish(driver);
}

static void watch_split(struct rank *rank, const struct trial *trial)
{
    round_sets(rank, "NCCL_IB_QPS_PER_CONNECTION=3 NCCL_IB_SPLIT_DATA_ON_QPS=1");
    watch(rank, trial);
}

static void optional_completion(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    for (int round = 0; round < 3 + driver_has_gpu(driver); round++) {
        struct flow *flow = flow_new(link, 24);
        for (size_t i = 0; i < (round == 0 ? 6 : 24); i++)
            flow_add(flow, protocols[0].sizes[i % 6], protocols[0].slot);
        flow->hinted = true;
        /* With a window of one, a receive that is done early is followed by no call at all. */
        flow->receive_window = round == 0 ? 1 : NCCL_STEPS;
        *(round == 2 ? &flow->receive_delay : &flow->send_delay) = driver_moment(driver);
        if (round == 3)
            flow_use_gpu(flow);
        flow_run(flow);
        link_exercise(link);
    }
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"LL-1", RULE_MUST, "a flag never lands before its data",
     "The GPU reads LL and LL128 buffers while they fill. In each aligned 8 bytes the last 4 must "
     "not show before the first 4; for LL128, in each aligned 128 the last 8 come last. A plugin "
     "that cannot promise this turns the protocol off through `NCCL_PROTO`, and is then skipped."},
    {"LL-2", RULE_MUST, "a buffer gets its payload and nothing else",
     "No header, scratch value or padding is ever written to a receive buffer, and nothing is "
     "written once the receive is done. A stray byte could be taken for a flag."},
    {"LL-3", RULE_MUST, "the optional-completion marker is safe",
     "From v9 `*request` may hold 1 on entry to `irecv`, and is replaced like any other value. The "
     "plugin may then report done early, if the data still arrives, in order, with no further "
     "call."},
    {0},
};

#define TORN "tear:rank=1:by=20us,reorder:by=60us"

static const struct check_case cases[] = {
    {"LL-1", "watch-ll", "A second thread reads LL flags while messages land in pieces.", watch,
     .variant = 0, .faults = TORN},
    {"LL-1", "watch-ll128", "The same for LL128, up to a whole slot.", watch, .variant = 1,
     .faults = TORN},
    {"VERBS-2", "watch-split", "Reads LL128 flags while three queue pairs share each message.",
     watch_split, CASE_SIMULATED | CASE_ONCE | CASE_ANY_SIZES, .variant = 1, .faults = TORN,
     .includes = ANY_DAMAGE},
    {"LL-2", "watch-bytes", "A second thread reads every byte, from irecv until the end.", watch,
     .variant = 2, .faults = TORN},
    {"LL-3", "optional-completion", "Passes the marker, and then polls memory and not the plugin.",
     optional_completion, .first_abi = 9, .faults = "lazy,reorder", .includes = "LL-2"},
    {0},
};

CHECK_TOPIC(.order = 9, .title = "LL and LL128", .rules = rules, .cases = cases);
