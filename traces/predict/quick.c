#include "traces/predict/quick.h"

#include "traces/predict/sketch/sketch.h"

#include <math.h>
#include <sys/param.h>

/* A sketch of more effort than these is cut down: in bytes, which costs little truth, and in nodes.
 */
#define EFFORT_FOR_BYTES 1e5
#define EFFORT_FOR_NODES 5e5
#define MOST_EFFORT                                                                                \
    2e7 /* only nodes with very many ranks stay above it, and get the formulas alone */

/* So many show a connection's steady pace. */
enum {
    ENOUGH_LOOPS = 2, /* of a ring */
    ENOUGH_MESSAGES = 2 * SLOTS,
    ENOUGH_AMONG_MANY = SLOTS / 2, /* in an all-to-all */
    FEWEST_NODES = 4,
};

static bool circles(const struct traffic *traffic)
{
    return traffic->task.hops > 1;
}

/* The chunks of its busiest connection, or a ring's loops. */
static double chunks_of(const struct traffic *traffic)
{
    const struct task *task = traffic->task.chunk ? &traffic->task : &traffic->local_task;
    return task->chunk ? (double)task->bytes / task->chunk / MAX(task->rotation, 1) : 0;
}

static int halvings_of(const struct traffic *traffic)
{
    int enough = traffic->shape.op == TRACE_ALL_TO_ALL ? ENOUGH_AMONG_MANY : ENOUGH_MESSAGES;
    double spare = chunks_of(traffic) / (circles(traffic) ? ENOUGH_LOOPS : enough);
    return ilogb(MAX(MIN(spare, 2 * traffic->effort / EFFORT_FOR_BYTES), 1));
}

/* Runs of many messages come to their steady pace sooner. */
static int runs_wanted(const struct traffic *traffic, struct timing timing)
{
    int runs = runs_until_steady(traffic->shape.op);
    if (runs > SLOTS)
        runs = (int)MAX(runs / MAX(chunks_of(traffic), 1), SLOTS);
    else if (traffic->effort > EFFORT_FOR_BYTES)
        runs = 2;
    return MAX(MIN(runs, timing.iterations), 1);
}

static int nodes_afforded(const struct traffic *traffic, double effort)
{
    int nodes = traffic->site->graph.node_count;
    double share = EFFORT_FOR_NODES / effort;
    if (share >= 1 || nodes <= FEWEST_NODES || traffic->shape.op == TRACE_SEND)
        return nodes;
    bool square = circles(traffic) || traffic->shape.op == TRACE_ALL_TO_ALL;
    return 1 << ilogb(MAX(nodes * (square ? sqrt(share) : share), FEWEST_NODES));
}

/* How much slower than healthy NICs the tightest link is. */
static double tightness_of(const struct traffic *traffic)
{
    const struct load *load = &traffic->load;
    double uplinks = MAX(load->uplinks[TIER_LEAF], load->uplinks[TIER_POD]) * traffic->site->rails;
    return load->proxy ? MAX(load->device, uplinks) / load->healthy_device : 1;
}

/* One switch, with NICs as tight as the tightest link is, and the mean way's latency. */
static struct platform flattened(const struct traffic *traffic, const struct platform *platform)
{
    const struct load *load = &traffic->load;
    struct platform flat = *platform;
    flat.nccl_nic_gbps = flat.nccl_nic_gbps ?: flat.nic_gbps;
    flat.nic_gbps /= tightness_of(traffic);
    flat.latency_us += flat.hop_latency_us * load->extra_hops / MAX(load->network_hops, 1);
    flat.leaf_hosts = flat.pod_hosts = flat.cluster_hosts = 0;
    flat.oversubscription = flat.pod_oversubscription = 1;
    return flat;
}

/* With the same choices, and messages of the same size. */
static struct traffic cut_down(const struct traffic *traffic, const struct site *site, int halvings)
{
    struct shape shape = traffic->shape;
    int from = traffic->site->graph.size, to = site->graph.size;
    bool shares = circles(traffic) || traffic->schedule.algorithm == ALGORITHM_PAT ||
                  (op_is_exchange(shape.op) && shape.op != TRACE_SEND_RECV);
    shape.algorithm = traffic->schedule.algorithm;
    shape.protocol = traffic->schedule.protocol;
    shape.channels = traffic->schedule.channels;
    shape.bytes = divide_up((shape.bytes >> halvings) * (shares ? to : from), from);
    shape.root %= to;
    return traffic_of(site, shape);
}

static double find_ratio(const struct traffic *traffic, struct speeds speeds, struct timing timing,
                         int halvings)
{
    int runs = runs_wanted(traffic, timing);
    int nodes = nodes_afforded(traffic, ldexp(traffic->effort, -halvings) * howmany(runs, 3));
    struct platform flat = flattened(traffic, speeds.platform);
    struct site *site = NULL;
    if (nodes < traffic->site->graph.node_count) {
        site = site_shrunk(traffic->site, nodes, &flat);
        speeds.platform = &flat;
    }
    struct traffic small = cut_down(traffic, site ?: traffic->site, halvings);
    double ratio = 1;
    if (small.effort < MOST_EFFORT)
        ratio =
            sketch_ns(&small, &speeds, timing, runs) / formula_estimate(&small, &speeds, timing).ns;
    site_close(site);
    return isfinite(ratio) ? ratio : 1;
}

/* Equal for figures within a few percent. */
static int64_t roughly(double figure)
{
    return lround(16 * log1p(figure));
}

double quick_ratio(const struct traffic *traffic, const struct speeds *speeds, struct timing timing,
                   struct table *ratios)
{
    const struct graph *graph = &traffic->site->graph;
    const struct schedule *schedule = &traffic->schedule;
    int halvings = halvings_of(traffic);
    double *ratio = table_get(
        ratios,
        KEY(traffic->shape.op, graph->size, graph->node_count, schedule->algorithm,
            schedule->protocol, schedule->channels, timing.iterations, timing.first_rank,
            roughly(traffic->shape.bytes >> halvings), roughly(traffic->load.healthy_device),
            roughly(tightness_of(traffic)), roughly(traffic->load.extra_hops)),
        NULL);
    return *ratio = *ratio ?: find_ratio(traffic, *speeds, timing, halvings);
}

struct estimate quick_estimate(const struct traffic *traffic, const struct speeds *speeds,
                               struct timing timing, struct table *ratios)
{
    struct estimate estimate = formula_estimate(traffic, speeds, timing);
    double ratio = quick_ratio(traffic, speeds, timing, ratios);
    estimate.ns *= ratio;
    estimate.fixed_ns *= ratio;
    return estimate;
}
