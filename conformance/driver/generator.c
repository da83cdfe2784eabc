#include "conformance/driver/generator.h"

#include <sys/param.h>

enum {
    MOST_LINKS = 5,
    MOST_IN_FLOW = 48,
    ABOVE_EAGER = 32 * KIB
};

static bool has(const struct driver *driver, enum feature feature)
{
    return !(driver->trial->without & feature);
}

static size_t draw_any_size(struct random *random, int most_bits)
{
    size_t edge = (size_t)1 << random_between(random, 1, most_bits);
    switch (random_below(random, 8)) {
    case 0:
        return 0;
    case 1:
    case 2:
        return edge - 1 + random_below(random, 3);
    case 3:
        return edge - random_below(random, MIN(edge, 130));
    default:
        return random_below(random, edge);
    }
}

static size_t draw_size(const struct flow *flow, struct random *random, int most_bits)
{
    const struct driver *driver = flow->link->driver;
    size_t size =
        draw_any_size(random, has(driver, FEATURE_LARGE) ? most_bits : MIN(most_bits, 14));
    return has(driver, FEATURE_SMALL) ? size : size + ABOVE_EAGER;
}

static void draw_receives(struct flow *flow, struct random *random, int lanes, int most_bits)
{
    unsigned taken = 0; /* the lanes of the receive being built */
    double joining = random_fraction(random), lateness = random_fraction(random) / 8;
    while (flow->model.buffer_count < flow->model.capacity) {
        int lane = (int)random_below(random, lanes);
        bool joins = random_chance(random, joining) && taken && !(taken >> lane & 1);
        taken = (joins ? taken : 0) | 1U << lane;
        (joins ? flow_join : flow_offer)(flow, lane, draw_size(flow, random, most_bits));
        if (random_chance(random, lateness))
            flow_make_late(flow);
    }
}

/* Tags take turns in runs of random length, whatever the order of the receives. */
static void draw_sends(struct flow *flow, struct random *random, int lanes, int most_bits)
{
    double staying = random_fraction(random) * 0.9;
    for (int lane = 0; flow->model.send_count < flow->model.buffer_count;) {
        const struct model_buffer *target = model_target(&flow->model, lane);
        if (target) {
            size_t size =
                random_chance(random, 0.5) ? target->room : draw_size(flow, random, most_bits);
            flow_send(flow, lane, MIN(size, target->room));
        }
        if (!target || !random_chance(random, staying))
            lane = (int)random_below(random, lanes);
    }
}

static void draw_habits(struct flow *flow, struct random *random)
{
    struct driver *driver = flow->link->driver;
    flow->send_window =
        random_chance(random, 0.5) ? NCCL_STEPS : 1 + random_below(random, NCCL_STEPS);
    flow->receive_window =
        random_chance(random, 0.5) ? NCCL_STEPS : 1 + random_below(random, NCCL_STEPS);
    flow->unaligned = random_chance(random, 0.5);
    flow->pause_chance = random_chance(random, 0.3) ? 0.1 : 0;
    flow->hinted = random_chance(random, 0.15) && driver->abi->optional_completion &&
                   has(driver, FEATURE_HINTS);
    if (random_chance(random, 0.3))
        flow->send_delay = random_below(random, driver_moment(driver) / 2);
    if (random_chance(random, 0.3))
        flow->receive_delay = random_below(random, driver_moment(driver) / 2);
    if (random_chance(random, 0.3) && has(driver, FEATURE_GPU) && driver_has_gpu(driver))
        flow->send_memory = RANK_DEVICE;
    if (random_chance(random, 0.3) && has(driver, FEATURE_GPU) && driver_has_gpu(driver))
        flow->receive_memory = RANK_DEVICE;
}

struct flow *generator_flow(struct driven_link *link, size_t count, uint64_t stream)
{
    uint64_t seed = random_mix(rank_seed(link->driver->rank), stream);
    struct random random = random_seeded(seed, 0), sends = random_seeded(seed, 1);
    struct flow *flow = flow_new(link, count);
    draw_habits(flow, &random);
    /* A tag is a rank, so a connection keeps its tags for life. Wide ones are left to GRP-3. */
    for (int lane = 0; lane < MODEL_LANES; lane++)
        flow->tags[lane] =
            (int)(random_mix(link->id, lane) >> (52 + link->id % 12)) * MODEL_LANES + lane;
    int lanes = 1 + (int)random_below(
                        &random, has(link->driver, FEATURE_GROUPS) ? link->driver->max_group : 1);
    int most_bits = (const int[]){7, 14, 14, 17, 20}[random_below(&random, 5)];
    draw_receives(flow, &random, lanes, most_bits);
    draw_sends(flow, &sends, lanes, most_bits);
    return flow;
}

static struct driven_link *draw_link(struct driver *driver, struct random *random)
{
    int ranks = rank_count(driver->rank), from = (int)random_below(random, ranks);
    int to = random_chance(random, 0.1) ? from
                                        : (from + 1 + (int)random_below(random, ranks - 1)) % ranks;
    struct driven_link *link = link_new(driver, from, to);
    if (random_chance(random, 0.15) && has(driver, FEATURE_DEVICES)) {
        link->send.device = (int)random_below(random, driver->device_count);
        link->receive.device = (int)random_below(random, driver->device_count);
    }
    link_listen(link);
    return link;
}

/* Replaces some connections, then runs a flow on each. False once a fatal fault has ended it. */
static bool run_episode(struct driver *driver, struct driven_link *links[], uint64_t episode,
                        uint64_t *left)
{
    struct random random = random_seeded(rank_seed(driver->rank), episode);
    size_t count = 0, sizes[MOST_LINKS];
    for (size_t wanted = 1 + random_below(&random, MOST_LINKS); count < wanted && *left; count++) {
        uint64_t size = 1 + random_below(&random, MOST_IN_FLOW);
        *left -= sizes[count] = MIN(size, *left);
        if (links[count] && (random_chance(&random, 0.7) || !has(driver, FEATURE_RECONNECTS)))
            continue;
        if (links[count])
            link_destroy(links[count]);
        links[count] = draw_link(driver, &random);
    }
    if (!driver->tolerant)
        links_establish(links, count);
    else if (links_establish_or_abort(links, count))
        return false;

    struct flow *flows[MOST_LINKS];
    for (size_t i = 0; i < count; i++)
        flows[i] = generator_flow(links[i], sizes[i], episode * MOST_LINKS + i);
    if (driver->tolerant)
        return !flows_drain_or_abort(flows, count);
    flows_run(flows, count);
    return true;
}

void generator_run(struct driver *driver)
{
    struct driven_link *links[MOST_LINKS] = {NULL};
    uint64_t left = driver->trial->messages;
    driver->tolerant = driver->trial->may_fail;
    for (uint64_t episode = 0; left && run_episode(driver, links, episode, &left); episode++)
        continue;
}
