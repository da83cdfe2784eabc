#include "conformance/driver/traffic.h"

#include <sys/param.h>

enum {
    MOST_SIZES = 1024,
    NOT_WRITTEN = -7
};

static struct driven_link *open_link(struct rank *rank, const struct trial *trial,
                                     unsigned hostility)
{
    return link_open(driver_start(rank, trial, hostility), 0, 1);
}

static void short_sends(struct rank *rank, const struct trial *trial)
{
    static const size_t sizes[] = {1, SMALL, 8192, MEDIUM, LARGE, 512 * KIB - 1};
    struct driven_link *link = open_link(rank, trial, 0);
    for (int late = 0; late < 2; late++) {
        struct flow *flow = flow_new(link, COUNT_OF(sizes) + 1);
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            flow_add(flow, sizes[i], 512 * KIB);
        flow_add(flow, 24, 25);
        flow->receive_delay = late ? driver_moment(link->driver) : 0;
        flow_run(flow);
    }
    driver_finish(link->driver);
}

/* Eager limits are a power of two less a header, and stripes and pages are powers of two. */
static void add_sizes_near(struct flow *flow, size_t edge, bool every, size_t room)
{
    size_t below = every && edge <= 16 * KIB ? MIN(edge / 2, 136) : 1;
    for (size_t size = edge - below; size <= edge + 1; size++)
        flow_add(flow, size, size % 2 ? room : size);
    for (size_t header = 8; !every && edge >= 4096 && edge <= 16 * KIB && header <= 64; header *= 2)
        flow_add(flow, edge - header + 1, room);
    if (every && edge > 16 * KIB)
        for (size_t extra = 127; extra <= 129; extra++)
            flow_add(flow, edge + edge / 2 + extra, room);
}

static void boundary_sizes(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    size_t largest =
        MIN(trial->thorough ? 2 * MIB : 128 * KIB, link->driver->properties.max_p2p_bytes / 2);
    for (int late = 0; late < 2; late++) {
        struct flow *flow = flow_new(link, 2 * MOST_SIZES);
        for (size_t edge = 2; edge <= (late ? 16 * KIB : largest); edge *= 2)
            add_sizes_near(flow, edge, trial->thorough, 2 * edge);
        /* A send that is ahead of its receive takes the eager path where there is one. */
        for (size_t i = 0; late && i < flow->model.buffer_count; i += NCCL_STEPS)
            flow->model.buffers[i].late = i % 64 == 0 || rank_is_simulated(rank);
        flow->unaligned = true;
        flow->send_window = flow->receive_window = late ? NCCL_STEPS : 3;
        flow_run(flow);
    }
    driver_finish(link->driver);
}

static void sizes_of_groups(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    flow_run(flow_grouped(link, 6, 100));
    flow_run(flow_grouped(link, 3, 100 * KIB));
    driver_finish(link->driver);
}

static void null_sizes(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, OMIT_SIZES);
    flow_run(flow_mixed(link, 16));
    flow_run(flow_grouped(link, 6, 9000));
    driver_finish(link->driver);
}

static void sent_sizes(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    flow_run(flow_mixed(link, 16));
    driver_finish(link->driver);
}

static void empty_messages(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    int lanes = link->driver->max_group;
    for (int round = 0; round < 2 + driver_has_gpu(link->driver); round++) {
        struct flow *flow = flow_new(link, 40 + 2 * lanes);
        for (int i = 0; i < 40; i++)
            flow_add(flow, i % 5 == 4 ? SMALL + i * 500 : 0, i % 5 == 1 ? 0 : MIB);
        for (int i = 0; i < 2 * lanes; i++) {
            (i % lanes ? flow_join : flow_offer)(flow, i % lanes, i % 3 ? MEDIUM : 0);
            flow_send(flow, i % lanes, i > lanes && i % 3 == 1 ? MEDIUM : 0);
        }
        flow->receive_delay = round == 1 ? driver_moment(link->driver) : 0;
        if (round == 2)
            flow_use_gpu(flow);
        flow_run(flow);
    }
    driver_finish(link->driver);
}

/* An empty transfer at `pointer`, with the handle of a registration that does not cover it. */
static struct case_transfer *empty_at(struct end *end, void *pointer, void *mhandle)
{
    struct case_region *region = region_over(end, RANK_HOST, pointer, 0);
    region->mhandle = mhandle;
    return transfer_in(region, 0, 0, 0);
}

static void empty_outside(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    struct end *end = link_end(link);
    link_exercise(link);
    void *mhandle = region_new(end, RANK_HOST, 4096)->mhandle;
    for (int late = 0; late < 2; late++) {
        if (link->driver->index == late)
            rank_sleep(rank, driver_moment(link->driver));
        transfer_finish(empty_at(end, link_alloc(link, SMALL), mhandle));
    }
    link_exercise(link);
    driver_finish(link->driver);
}

static void empty_null(struct rank *rank, const struct trial *trial)
{
    static const char *const kinds[] = {"a pointer outside its registration", "NULL data",
                                        "NULL data and handle"};
    struct driven_link *link = open_link(rank, trial, 0);
    struct driver *driver = link->driver;
    struct end *end = link_end(link);
    void *mhandle = region_new(end, RANK_HOST, 4096)->mhandle;
    driver->tolerant = true;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        struct case_transfer *transfer =
            empty_at(end, kind ? NULL : link_alloc(link, SMALL), kind < 2 ? mhandle : NULL);
        transfer->unchecked = true;
        bool failed =
            driver_any(driver, !transfer_finish_within(transfer, driver_patience(driver)));
        if (end->sends && (failed || kind == COUNT_OF(kinds) - 1))
            rank_note(rank, "an empty message with %s %s", kinds[kind], failed ? "fails" : "works");
        if (failed)
            break;
    }
    driver_finish(driver);
}

/* The receive's room ends well inside its memory, so that an overrun can be seen. */
static struct case_transfer *oversized(struct driven_link *link, size_t size)
{
    struct end *end = link_end(link);
    size_t room = size / 2;
    return transfer_in(region_new(end, RANK_HOST, size + 2 * FENCE), FENCE,
                       end->sends ? size : room, room);
}

static void too_long(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
        struct driven_link *link = link_open(driver, 0, 1);
        struct case_transfer *transfer = oversized(link, size);
        driver->tolerant = transfer->unchecked = true;
        bool done = transfer_finish_within(
            transfer, link->send.local ? 8 * driver_moment(driver) : driver_patience(driver) / 4);
        const struct part *part = &transfer->parts[0];
        if (link->receive.local)
            rank_note(rank, "a %s send above its buffer %s", size == SMALL ? "small" : "large",
                      region_match(part->region, FENCE + part->room, 16, UNWRITTEN) < 16
                          ? "OVERRUNS it"
                      : done                ? "is truncated"
                      : link->receive.error ? "fails the receive"
                                            : "never arrives");
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void truncation(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    if (!driver->properties.reg_is_global)
        rank_skip(rank, "regIsGlobal is not set");
    struct driven_link *link = link_open(driver, 0, 1);
    for (int round = 0; round < 6; round++) {
        size_t size = (size_t[]){SMALL, MEDIUM, 2 * MIB}[round / 2];
        struct case_transfer *transfer = oversized(link, size);
        transfer->unchecked |= link->send.local; /* its size is looked at here */
        if (driver->index == round % 2)
            rank_sleep(rank, driver_moment(driver));
        transfer_finish(transfer);
        if (link->send.local && transfer->reported[0] != (int)size / 2)
            rank_fail(
                rank,
                phrase("a send of %zu bytes into %zu reports %zu", size, size / 2, size / 2).text,
                "it reports %d", transfer->reported[0]);
        rank_barrier(rank);
    }
    link_exercise(link);
    driver_finish(driver);
}

static void send_huge(struct rank *rank, const struct trial *trial, const size_t *sizes,
                      size_t count)
{
    struct driver *driver = driver_start(rank, trial, 0);
    if (!(driver->properties.ptr_support & NCCL_PTR_CUDA))
        rank_skip(rank, "the plugin does not advertise GPU memory");
    struct driven_link *link = link_open(driver, 0, 1);
    for (size_t i = 0; i < count; i++) {
        struct flow *flow = flow_uniform(link, 1, sizes[i]);
        flow->send_window = flow->receive_window = 1;
        flow->unaligned = true;
        if (driver_has_gpu(driver))
            flow_use_gpu(flow);
        flow_run(flow);
    }
    driver_finish(driver);
}

static void user_buffers(struct rank *rank, const struct trial *trial)
{
    static const size_t sizes[] = {1, 4099, MIB + 1, 4 * MIB + 129, 32 * MIB + 3};
    send_huge(rank, trial, sizes, COUNT_OF(sizes) - (trial->thorough ? 0 : 2));
}

static void one_gibibyte(struct rank *rank, const struct trial *trial)
{
    static const size_t sizes[] = {256 * MIB + 1, GIB - 1, GIB};
    send_huge(rank, trial, sizes, COUNT_OF(sizes));
}

static void several_mebibytes(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial, 0);
    size_t room = MIN(trial->long_run ? GIB : 9 * MIB, link->driver->properties.max_p2p_bytes);
    struct flow *flow = flow_new(link, 3);
    flow_add(flow, room / 2 + 1, room);
    flow_add(flow, MIN(room, SMALL), room);
    flow_add(flow, room, room);
    flow->send_window = flow->receive_window = trial->long_run ? 1 : 2;
    flow->unaligned = true;
    flow_run(flow);
    driver_finish(link->driver);
}

static const struct rule rules[] = {
    {"SIZE-1", RULE_MUST, "a send may be smaller than its buffer",
     "NCCL usually offers a whole slot and sends less. Any size up to the buffer's works."},
    {"SIZE-2", RULE_MUST, "a receive reports what arrived",
     "`test` gives the bytes that each buffer really got, as `int`, in the order of `irecv`. "
     "Before v8 a group may give 1 for any buffer that is not empty, as NCCL's own transport did."},
    {"SIZE-3", RULE_MUST, "test's sizes may be NULL or short",
     "The array may be absent. For a send it holds one `int`."},
    {"SIZE-4", RULE_SHOULD, "a send reports its size", "`test` gives the bytes sent."},
    {"SIZE-5", RULE_MUST, "empty messages are routine",
     "A send of no bytes uses up one buffer and reports 0. Buffers may be empty too. Up to v8 the "
     "pointer of an empty transfer may lie outside its registration."},
    {"SIZE-6", RULE_UNSPECIFIED, "empty messages with NULL arguments",
     "NCCL passes a real pointer and handle even for no bytes."},
    {"SIZE-7", RULE_UNSPECIFIED, "a send larger than its buffer",
     "Plugins truncate it or fail. None should write past the buffer."},
    {"SIZE-8", RULE_MUST, "with regIsGlobal, v8 truncates",
     "NCCL 2.20 to 2.23 send more than the buffer holds if `regIsGlobal` is set, and continue from "
     "the shortened length, which both ends report."},
    {"SIZE-9", RULE_MUST, "user buffers of up to 1 GiB work",
     "A plugin that advertises GPU memory gets messages of up to 1 GiB at any alignment, whatever "
     "its `maxP2pBytes`."},
    {0},
};

#define ANY_DAMAGE "SIZE-2 SIZE-5 LL-2"

static const struct check_case cases[] = {
    {"SIZE-1", "short-sends", "Sends from 1 byte up into full slots, early and late.", short_sends,
     .includes = ANY_DAMAGE},
    {"SIZE-1", "several-mebibytes", "Sends 9 MiB of host memory, or 1 GiB with --long.",
     several_mebibytes, CASE_ONCE, .includes = ANY_DAMAGE},
    {"SIZE-2", "boundary-sizes",
     "Sends every size near each power of two, at odd addresses, early and late.", boundary_sizes,
     .includes = "LL-2"},
    {"SIZE-2", "sizes-of-groups", "Gives each buffer of a group its own size.", sizes_of_groups,
     .first_abi = 5},
    {"SIZE-3", "null-sizes", "Tests with NULL, and with canaries behind a send's one size.",
     null_sizes, .flags = 0},
    {"SIZE-4", "sent-sizes", "Compares each finished send's size.", sent_sizes, .flags = 0},
    {"SIZE-5", "empty-messages", "Mixes empty sends and empty buffers into streams and groups.",
     empty_messages, .includes = ANY_DAMAGE},
    {"SIZE-5", "empty-outside", "Sends nothing, from and to a pointer outside the registration.",
     empty_outside, .last_abi = 8},
    {"SIZE-6", "empty-null", "Sends nothing with a stray pointer, NULL data and a NULL handle.",
     empty_null, .flags = 0},
    {"SIZE-7", "too-long", "Sends twice what the buffer holds.", too_long, .flags = 0},
    {"SIZE-8", "truncation", "Sends twice what the buffer holds, early and late.", truncation,
     .first_abi = 8, .last_abi = 8, .includes = ANY_DAMAGE},
    {"SIZE-9", "user-buffers", "Sends up to 32 MiB of GPU memory at odd addresses.", user_buffers,
     .includes = ANY_DAMAGE},
    {"SIZE-9", "one-gibibyte", "Sends up to 1 GiB.", one_gibibyte, CASE_ONCE | CASE_LONG,
     .includes = ANY_DAMAGE},
    {0},
};

CHECK_TOPIC(.order = 7, .title = "Sizes", .rules = rules, .cases = cases);
