/* Widths are natural logarithms, and independent doubts add as squares. */
#include "traces/predict/range.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* NCCL's second choice counts if its guess is this near the first. */
#define CLOSE_RIVAL 1.15
/* More machines are more often slower than the model than faster. */
#define DOWNWARD_SHARE 0.6
#define EXCHANGE_DOUBLING 0.13
#define UNTOLD_DOUBLING 0.25

static const struct {
    double least, unfitted;
    double a_doubling; /* of the nodes; it grows with the root of their number */
} doubts[REGIMES] = {
    [REGIME_SMALL] = {0.04, 0.7, 0.10},
    [REGIME_MIDDLE] = {0.08, 0.7, 0.15},
    [REGIME_LARGE] = {0.03, 0.3, 0.08},
};

enum regime regime_of(struct estimate estimate)
{
    double fixed = estimate.fixed_ns / estimate.ns;
    return fixed > 0.8 ? REGIME_SMALL : fixed > 0.05 ? REGIME_MIDDLE : REGIME_LARGE;
}

static double doublings(double from, double to)
{
    return fabs(log2(MAX(to, 1) / MAX(from, 1)));
}

static double other_operation(enum trace_op op, enum trace_op fitted)
{
    if (op == fitted || (op_is_split_by_member(op) && op_is_split_by_member(fitted)))
        return 0;
    /* A chain's runs overlap, so other figures decide its time. */
    if (op_is_chain(op) != op_is_chain(fitted))
        return 0.5;
    return op_is_exchange(op) == op_is_exchange(fitted) ? 0.2 : 0.3;
}

/* One node count cannot tell the latency inside a node from that between nodes. */
static bool has_two_node_counts(const struct platform *platform)
{
    int first = 0;
    for (int i = 0; i < platform->sweep_count; i++) {
        int nodes = platform->fitted_to[i].nodes;
        if (nodes > 1 && first && nodes != first)
            return true;
        first = nodes > 1 ? nodes : first;
    }
    return false;
}

static double distance(const struct traffic *traffic, enum regime regime, double a_doubling,
                       const struct platform_sweep *sweep)
{
    const struct graph *graph = &traffic->site->graph;
    double bytes = traffic->shape.bytes, width = (double)graph->size / graph->node_count;
    double nodes = a_doubling * sqrt(doublings(sweep->nodes, graph->node_count));
    double ranks = 0.15 * sqrt(doublings(sweep->ranks_per_node, width));
    double sizes = 0;
    if (bytes < sweep->least_bytes && regime != REGIME_LARGE)
        sizes = 0.15 * sqrt(doublings(sweep->least_bytes, bytes));
    else if (bytes > sweep->most_bytes)
        sizes = 0.05 * sqrt(doublings(sweep->most_bytes, bytes));
    /* A run in one node says nothing of the network, nor the reverse much of NVLink. */
    double network = (sweep->nodes == 1) != (graph->node_count == 1) ? doubts[regime].unfitted : 0;
    double op = other_operation(traffic->shape.op, trace_op_named(sweep->op, strlen(sweep->op)));
    return sqrt(nodes * nodes + ranks * ranks + sizes * sizes + network * network + op * op);
}

static double rival_ns(const struct traffic *traffic, const struct speeds *speeds,
                       struct timing timing)
{
    struct shape shape = traffic->shape;
    shape.algorithm = traffic->schedule.rival_algorithm;
    shape.protocol = traffic->schedule.rival_protocol;
    struct traffic rival = traffic_of(traffic->site, shape);
    return formula_estimate(&rival, speeds, timing).ns;
}

struct time_range range_of(const struct traffic *traffic, const struct speeds *speeds,
                           struct timing timing, struct estimate estimate)
{
    const struct platform *platform = speeds->platform;
    enum regime regime = regime_of(estimate);
    double errors[REGIMES] = {platform->fit_error_small, platform->fit_error_middle,
                              platform->fit_error_large};
    double fitted = MAX(log1p(errors[regime]), doubts[regime].least);
    bool untold = regime != REGIME_LARGE && !has_two_node_counts(platform);
    double a_doubling = untold ? UNTOLD_DOUBLING : doubts[regime].a_doubling;
    /* An exchange crosses every switch, and NCCL gives it fewer channels as the comm grows. */
    a_doubling =
        op_is_exchange(traffic->shape.op) ? MAX(a_doubling, EXCHANGE_DOUBLING) : a_doubling;
    double away = doubts[regime].unfitted;
    for (int i = 0; i < platform->sweep_count; i++)
        away = MIN(away, distance(traffic, regime, a_doubling, &platform->fitted_to[i]));
    double downward = platform->sweep_count ? DOWNWARD_SHARE * away : away;
    struct time_range range = {estimate.ns / exp(hypot(fitted, downward)),
                               estimate.ns * exp(hypot(fitted, away))};
    if (away > 0 && traffic->schedule.rival_cost < CLOSE_RIVAL) {
        double ns = rival_ns(traffic, speeds, timing);
        range = (struct time_range){MIN(range.low_ns, ns), MAX(range.high_ns, ns)};
    }
    return range;
}
