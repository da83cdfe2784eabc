#include "conformance/driver/traffic.h"

#include <sys/param.h>

enum {
    LAP = 1024 /* a multiple of every shorter counter's lap */
};

static void mixed_sizes(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct flow *flow = flow_mixed(link, trial->messages);
    flow->receive_delay = driver_moment(driver);
    flow_run(flow);
    driver_finish(driver);
}

/* Equal rooms, so that a message in the wrong buffer fits and is seen for what it is. */
static void small_behind_large(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct flow *flow = flow_new(link_open(driver, 0, 1), trial->messages);
    for (size_t i = 0; i < trial->messages; i++)
        flow_add(flow, i % 5 ? 8 + i % 64 : LARGE, LARGE);
    flow_run(flow);
    driver_finish(driver);
}

static void long_stream(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    size_t count = trial->thorough ? trial->messages : MIN(trial->messages, LAP + 80);
    struct flow *flow = flow_new(link_open(driver, 0, 1), count);
    for (size_t i = 0; i < count; i++) {
        flow_add(flow, i % 97 ? 16 + i % 48 : MEDIUM, i % 97 ? SMALL : MEDIUM);
        if (i % LAP == LAP - 4)
            flow_make_late(flow);
    }
    flow_run(flow);
    driver_finish(driver);
}

/* Small messages sent ahead of their receive, exactly whole laps of a counter apart, with none
 * between them. One pass counts a lap in receives and the other in messages. */
static void eager_laps(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int batch = MIN(driver->max_group, 4);
    size_t count = trial->messages;
    for (int in_receives = 0; in_receives <= (batch > 1); in_receives++) {
        struct flow *flow = flow_new(link_open(driver, 0, 1), count + batch);
        for (size_t step = 0; flow->model.send_count < count; step++) {
            if ((in_receives ? step : flow->model.send_count) % LAP) {
                flow_add(flow, 9000, 9000);
                continue;
            }
            for (int lane = 0; lane < batch; lane++) {
                (lane ? flow_join : flow_offer)(flow, lane, SMALL);
                flow_send(flow, lane, SMALL - lane);
            }
            flow_make_late(flow);
        }
        flow_run(flow);
    }
    driver_finish(driver);
}

/* Each lap opens with small messages that cross their receives, more than in the lap before. */
static void growing_laps(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    for (size_t batch = 1; batch * LAP <= trial->messages + LAP; batch++) {
        flow_run(flow_uniform(link, batch, SMALL));
        if (batch * LAP <= trial->messages)
            flow_run(flow_uniform(link, LAP - batch, 9000));
    }
    driver_finish(driver);
}

static void newest_first(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    struct case_transfer *older = transfer_new(link_end(link), SMALL, SMALL);
    struct case_transfer *newer = transfer_new(link_end(link), SMALL, SMALL);
    if (link->receive.local) {
        transfer_post(older);
        transfer_post(newer);
        rank_note(rank, "testing only the newer receive %s it",
                  transfer_finish_within(newer, driver_patience(driver)) ? "finishes"
                                                                         : "does not finish");
    }
    transfer_finish(older);
    transfer_finish(newer);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"ORD-1", RULE_MUST, "sends fill receives in posting order",
     "On one comm, and for each tag, the n-th send lands in the n-th buffer: whole, once, and "
     "whatever the sizes around it."},
    {"ORD-2", RULE_UNSPECIFIED, "testing out of order",
     "NCCL tests only the oldest request of each tag."},
    {0},
};

#define ANY_DAMAGE "SIZE-2 SIZE-5 LL-2"

static const struct check_case cases[] = {
    {"ORD-1", "mixed-sizes", "Sends every kind of message to a receiver that starts late.",
     mixed_sizes, .messages = 640, .faults = "reorder", .includes = ANY_DAMAGE},
    {"ORD-1", "small-behind-large", "Gives small messages every chance to overtake large ones.",
     small_behind_large, .messages = 200, .faults = "reorder:by=200us:percent=30",
     .includes = ANY_DAMAGE},
    {"ORD-1", "long-stream", "Sends more messages on one connection than 16 bits can count.",
     long_stream, .messages = 70000, .faults = "reorder:by=20us:percent=20",
     .includes = ANY_DAMAGE},
    {"ORD-1", "growing-laps",
     "Starts each lap of 1024 messages with a longer batch of early small ones.", growing_laps,
     CASE_ONCE, .messages = 6 * LAP, .faults = "reorder", .includes = ANY_DAMAGE},
    {"ORD-1", "eager-laps",
     "Sends batches of small messages early, exactly 1024 steps apart, with only larger ones "
     "between.",
     eager_laps, CASE_ONCE, .messages = 3 * LAP + 40, .faults = "reorder", .includes = ANY_DAMAGE},
    {"ORD-2", "newest-first", "Tests the second of two receives first.", newest_first, .flags = 0},
    {0},
};

CHECK_TOPIC(.order = 5, .title = "Ordering", .rules = rules, .cases = cases);
