#include "conformance/driver/traffic.h"

#include <string.h>

static struct driven_link *open_for_groups(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver_need_groups(driver);
    return link_open(driver, 0, 1);
}

static void shuffled_groups(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_groups(rank, trial);
    for (int late = 0; late < 2; late++) {
        struct flow *flow = flow_grouped(link, trial->messages, late ? 200 : 12000);
        flow->receive_delay = late ? driver_moment(link->driver) : 0;
        flow->pause_chance = 0.02;
        flow_run(flow);
    }
    driver_finish(link->driver);
}

static void striped_groups(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_groups(rank, trial);
    static const size_t sizes[] = {700 * KIB, 4000, 600 * KIB + 128, SMALL, MEDIUM, 70 * KIB, 9000};
    int lanes = link->driver->max_group;
    struct flow *flow = flow_new(link, trial->messages * lanes);
    for (size_t group = 0; group < trial->messages; group++)
        for (int lane = 0; lane < 2 + (int)(group * group % (lanes - 1)); lane++) {
            size_t size = sizes[(group / 2 * 2 + lane) % COUNT_OF(sizes)];
            (lane ? flow_join : flow_offer)(flow, lane, size);
            flow_send(flow, lane, size);
        }
    flow->send_window = flow->receive_window = 2;
    flow_run(flow);
    driver_finish(link->driver);
}

/* The receiver is polled while the group's last send is still to be posted. */
static void last_send_late(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_groups(rank, trial);
    for (size_t size = SMALL; size <= LARGE; size += LARGE - SMALL) {
        struct flow *flow = flow_new(link, 2);
        flow_offer(flow, 0, size);
        flow_join(flow, 1, size);
        flow_send(flow, 1, size);
        flow_send(flow, 0, size);
        flow_start(flow);
        if (link->send.local)
            flow->senders[0].resume_ns = driver_deadline(link->driver, driver_moment(link->driver));
        flow_run(flow);
    }
    driver_finish(link->driver);
}

/* Tag 1's sends come first, but the receives for tag 0 do. */
static void tag_runs_ahead(struct rank *rank, const struct trial *trial)
{
    static const struct {
        size_t size, ahead;
        int window;
    } rounds[] = {{SMALL, 1, NCCL_STEPS}, {MEDIUM, 3, NCCL_STEPS}, {SMALL, 3, 1},
                  {MEDIUM, 3, 1},         {SMALL, 300, 1},         {4000, 100, NCCL_STEPS}};
    struct driven_link *link = open_for_groups(rank, trial);
    for (size_t round = 0; round < COUNT_OF(rounds); round++) {
        size_t size = rounds[round].size, ahead = rounds[round].ahead;
        struct flow *flow = flow_new(link, 2 * ahead);
        for (size_t i = 0; i < 2 * ahead; i++)
            flow_offer(flow, i >= ahead, size);
        for (size_t i = 0; i < 2 * ahead; i++)
            flow_send(flow, i < ahead, size);
        flow->receive_window = rounds[round].window;
        flow->receive_delay = round ? driver_moment(link->driver) : 0;
        flow_run(flow);
    }
    driver_finish(link->driver);
}

static void interleaved_groups(struct rank *rank, const struct trial *trial)
{
    static const int orders[][4] = {{0, 0, 1, 1}, {1, 1, 0, 0}, {2, 0, 3, 1}, {3, 2, 1, 0}};
    struct driven_link *link = open_for_groups(rank, trial);
    for (size_t round = 0; round < 2 * COUNT_OF(orders); round++) {
        const int *order = orders[round / 2];
        int second = order[0] < 2 ? 0 : 2;
        struct flow *flow = flow_new(link, 4);
        for (int lane = 0; lane <= second; lane += 2)
            for (int repeat = 0; repeat < (second ? 1 : 2); repeat++) {
                flow_offer(flow, lane, MEDIUM);
                flow_join(flow, lane + 1, MEDIUM);
            }
        for (int i = 0; i < 4; i++)
            flow_send(flow, order[i], round % 2 && i == 3 ? MEDIUM : SMALL + i);
        flow->receive_window = 1;
        flow->receive_delay = driver_moment(link->driver) / 2;
        flow_run(flow);
    }
    driver_finish(link->driver);
}

static void wide_tags(struct rank *rank, const struct trial *trial)
{
    /* The ranks of a very large job, then the type's limit; many are equal in their low bits. */
    static const int all_tags[][MODEL_LANES] = {
        {131071, 65535, 0, 256, 1 << 16, 1 << 15, 32767, 1},
        {INT_MAX, INT_MAX >> 1, 0, 1 << 20, 1 << 24, 1 << 30, 1 << 28, 1},
    };
    const int *tags = all_tags[trial->check->variant];
    struct driver *driver = driver_start(rank, trial, 0);
    for (int round = 0; round < (driver->max_group > 1 ? 1 : 3); round++) {
        struct driven_link *link = link_open(driver, 0, 1);
        for (size_t size = SMALL; size <= MEDIUM; size += MEDIUM - SMALL) {
            struct flow *flow = flow_grouped(link, 9, size);
            memcpy(flow->tags, tags, sizeof flow->tags);
            flow->tags[0] = round ? tags[3 + round] : tags[0];
            flow_run(flow);
        }
    }
    driver_finish(driver);
}

/* A receive of two buffers with the given tags; or, at the sender, the send for one of them. */
static struct case_transfer *pair_or_send(struct end *end, int first_tag, int second_tag)
{
    struct case_transfer *transfer = transfer_new(end, SMALL, SMALL);
    transfer->parts[0].tag = first_tag;
    if (!end->sends) {
        transfer->parts[transfer->count++] = transfer_new(end, SMALL, SMALL)->parts[0];
        transfer->parts[1].tag = second_tag;
    }
    return transfer;
}

static void partial_group(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_groups(rank, trial);
    struct case_transfer *first = pair_or_send(link_end(link), 0, 1);
    bool done = transfer_finish_within(first, 4 * driver_moment(link->driver));
    if (link->send.local) {
        rank_note(rank, "a send %s before the rest of its group is posted",
                  done ? "finishes" : "does not finish");
        transfer_post(first);
        transfer_finish(pair_or_send(&link->send, 1, 0));
    }
    transfer_finish(first);
    driver_finish(link->driver);
}

static void duplicate_tags(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_for_groups(rank, trial);
    link->driver->tolerant = true;
    uint64_t patience = driver_patience(link->driver);
    struct case_transfer *first = pair_or_send(link_end(link), 5, 5);
    if (link->send.local && transfer_post_within(first, patience))
        transfer_finish_within(pair_or_send(&link->send, 5, 5), patience);
    bool done = transfer_finish_within(first, patience);
    if (link->receive.local)
        rank_note(rank, "a group with one tag twice %s",
                  done                  ? "fills in order"
                  : link->receive.error ? "is an error"
                                        : "never finishes");
    driver_finish(link->driver);
}

static void oversized_group(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int count = driver->properties.max_recvs + 1;
    if (count > PLUGIN_MAX_GROUP)
        rank_skip(rank, "maxRecvs is above %d", PLUGIN_MAX_GROUP - 1);
    struct driven_link *link = link_open(driver, 0, 1);
    if (link->receive.local) {
        struct case_region *region = region_new(&link->receive, RANK_HOST, count * SMALL);
        void *data[PLUGIN_MAX_GROUP], *mhandles[PLUGIN_MAX_GROUP], *request = NULL;
        size_t sizes[PLUGIN_MAX_GROUP];
        int tags[PLUGIN_MAX_GROUP];
        for (int i = 0; i < count; i++) {
            data[i] = region->base + i * SMALL;
            mhandles[i] = region->mhandle;
            sizes[i] = SMALL;
            tags[i] = i;
        }
        region->lent++;
        ncclResult_t result = plugin_irecv(driver->plugin, link->receive.comm, count, data, sizes,
                                           tags, mhandles, &request);
        rank_note(rank, "a group above maxRecvs gives %s", plugin_result_name(result));
    }
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"GRP-1", RULE_MUST, "a group fills by tag and finishes as one",
     "From v5 one `irecv` offers from 1 to `maxRecvs` buffers. Each send finds the buffer with its "
     "tag, in any order, and the request is done when all are filled."},
    {"GRP-2", RULE_MUST, "one tag never blocks another",
     "With `maxRecvs` above 1, tags matter for single buffers too. A send with no free buffer in "
     "the oldest receive is refused or held for a later one, and other tags go on."},
    {"GRP-3", RULE_MUST, "any non-negative tag works",
     "A tag is the sender's rank, up to `INT_MAX`, whatever `maxRecvs` is."},
    {"GRP-4", RULE_UNSPECIFIED, "a send finishing ahead of its group",
     "A send may stay unfinished until the rest of its group is posted."},
    {"GRP-5", RULE_UNSPECIFIED, "malformed groups",
     "NCCL never repeats a tag in a group, nor offers more than `maxRecvs` buffers."},
    {0},
};

#define ANY_DAMAGE "SIZE-2 SIZE-5 LL-2"

static const struct check_case cases[] = {
    {"GRP-1", "shuffled-groups", "Varies the size of each group, and shuffles its sends.",
     shuffled_groups, .first_abi = 5, .messages = 160, .faults = "reorder", .includes = ANY_DAMAGE},
    {"GRP-1", "striped-groups",
     "Interleaves the stripes of large sends, and checks every byte the instant the group is done.",
     striped_groups, CASE_ONCE, .first_abi = 5, .messages = 28,
     .faults = "reorder:by=200us,slow-rail:rail=0:factor=5", .includes = ANY_DAMAGE},
    {"GRP-1", "last-send-late", "Holds back a group's last send while the receiver polls.",
     last_send_late, .first_abi = 5, .includes = ANY_DAMAGE},
    {"GRP-2", "tag-runs-ahead", "Sends hundreds on a tag whose receives come last.", tag_runs_ahead,
     .first_abi = 5, .includes = ANY_DAMAGE},
    {"GRP-2", "interleaved-groups",
     "Interleaves the sends of two groups, and posts the second once the first is done.",
     interleaved_groups, .first_abi = 5, .includes = ANY_DAMAGE},
    {"GRP-3", "rank-tags", "Uses the ranks of a job of 131,072, many alike in their low bits.",
     wide_tags, .first_abi = 5, .variant = 0, .includes = ANY_DAMAGE},
    {"GRP-3", "wide-tags", "The same up to INT_MAX.", wide_tags, CASE_ONCE, .first_abi = 5,
     .variant = 1, .includes = ANY_DAMAGE},
    {"GRP-4", "partial-group", "Posts one of a group's two sends, and waits.", partial_group,
     .first_abi = 5},
    {"GRP-5", "duplicate-tags", "Offers two buffers with one tag.", duplicate_tags, .first_abi = 5},
    {"GRP-5", "oversized-group", "Offers one buffer too many.", oversized_group, .first_abi = 5},
    {0},
};

CHECK_TOPIC(.order = 6, .title = "Grouped receives", .rules = rules, .cases = cases);
