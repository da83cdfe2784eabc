#include "traces/calibrate/fit.h"

#include "common/random.h"

#include <cminpack-1/cminpack.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* An error counts by its square while small, then by its size, and ever less once it is wild: real
 * runs have sizes that take ten times what their neighbours do. */
#define SMALL_ERROR 0.03
#define WILD_ERROR 0.4
#define PROBE 0.04 /* wide, since the model is made of maxima and has corners */
#define MOST_EVALUATIONS 60
#define SLOWEST_LAUNCH_NS 1e5
#define STARTS 4
#define USUAL_SWEEP 25.0
/* Sizes from here on count twice: they are few in a sweep, and most of an application's time. */
#define LARGE_BYTES (16 << 20)

#define FIGURE(key) #key, offsetof(struct platform, key)

const struct figure fit_figures[FIT_FIGURES] = {
    {FIGURE(nic_gbps), 0.01, 1e5, 0, 0.3},
    {FIGURE(latency_us), 0.05, 1e5, 1, 0.1},
    {FIGURE(hop_latency_us), 0.01, 1e4, 0.3, 0.15},
    {FIGURE(stream_gbps), 0.01, 1e5, 0, 0.4},
    {FIGURE(intra_gbps), 1, 1e5, 0, 0.3},
    {FIGURE(intra_latency_us), 0.01, 1e3, 0.4, 0.3},
    {FIGURE(host_launch_us), 0.1, 1e4, 4.5, 0.1},
    {FIGURE(kernel_launch_us), 0.1, 1e4, 6, 0.2},
    {FIGURE(kernel_step_us), 0.01, 1e3, 0.2, 0.2},
    {FIGURE(kernel_ll_us), 0.01, 1e3, 0.7, 0.2},
    {FIGURE(kernel_ll128_us), 0.01, 1e3, 0.9, 0.2},
    {FIGURE(kernel_simple_us), 0.01, 1e3, 2.8, 0.2},
    {FIGURE(kernel_fence_us), 0.05, 1e4, 2.5, 0.15},
    {FIGURE(kernel_copy_gbps), 0.1, 1e5, 160, 0.2},
    {FIGURE(proxy_us), 0.01, 1e4, 0.5, 0.1},
    {FIGURE(proxy_ll_gbps), 0.01, 1e5, 50, 0.1},
    {FIGURE(proxy_p2p_gbps), 0.01, 1e6, 0, 0.05},
};

enum {
    NIC_GBPS,
    LATENCY_US,
    HOP_LATENCY_US,
    STREAM_GBPS,
    INTRA_GBPS,
    INTRA_LATENCY_US,
    HOST_LAUNCH_US,
    KERNEL_LAUNCH_US,
    PROXY_P2P_GBPS = FIT_FIGURES - 1
};

double *figure_in(struct platform *platform, int figure)
{
    return (double *)((char *)platform + fit_figures[figure].offset);
}

double figure_value(const struct platform *platform, int figure)
{
    return *(const double *)((const char *)platform + fit_figures[figure].offset);
}

void fit_open(struct fit *fit, const struct calibration *calibration,
              const struct platform *platform)
{
    *fit = (struct fit){calibration->points, calibration->point_count};
    struct table known = {0};
    NEW_ARRAY(fit->traffic, fit->count);
    NEW_ARRAY(fit->ratios, fit->count);
    for (size_t i = 0; i < fit->count; i++) {
        const struct calibration_point *point = &fit->points[i];
        uint32_t *site = index_at(&known, KEY((intptr_t)point->job, point->shape->comm));
        if (*site == NO_INDEX) {
            *site = fit->site_count;
            *PUSH(fit->sites, fit->site_count) =
                site_open(point->job, point->shape->comm, 0, platform, NULL);
        }
        fit->traffic[i] = traffic_of(fit->sites[*site], *point->shape);
        fit->ratios[i] = 1;
    }
    table_free(&known);
}

void fit_close(struct fit *fit)
{
    for (size_t i = 0; i < fit->site_count; i++)
        site_close(fit->sites[i]);
    free(fit->sites);
    free(fit->traffic);
    free(fit->ratios);
}

uint64_t fit_fingerprint(const struct fit *fit)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < fit->count; i++) {
        const struct traffic *traffic = &fit->traffic[i];
        const struct schedule *schedule = &traffic->schedule;
        if (fit->points[i].held_out)
            continue;
        hash = random_mix(hash,
                          schedule->algorithm << 16 | schedule->protocol << 8 | schedule->channels);
        hash = random_mix(hash,
                          traffic->task.chunk << 24 | traffic->task.threads << 8 | traffic->parts);
    }
    return hash;
}

/* The unknowns are the figures' logarithms, less those of the values that they start from. */
struct problem {
    const struct fit *fit;
    struct platform platform;
    double origin[FIT_FIGURES];
    int rows; /* the points that are not held out, and then the figures */
};

static double start_of(const struct platform *platform, int figure)
{
    double value = figure_value(platform, figure);
    if (!value && figure == STREAM_GBPS)
        value = platform->nic_gbps;
    else if (!value && figure == PROXY_P2P_GBPS)
        value = 2 * nccl_settings_of(platform).device_gbps;
    return log(MAX(value ? value : fit_figures[figure].usual, fit_figures[figure].least));
}

static void set_figures(struct problem *problem, const double *unknowns)
{
    for (int i = 0; i < FIT_FIGURES; i++)
        *figure_in(&problem->platform, i) = MIN(
            MAX(exp(problem->origin[i] + unknowns[i]), fit_figures[i].least), fit_figures[i].most);
    if (!problem->platform.leaf_hosts)
        problem->platform.hop_latency_us = 0;
}

static double log_error(const struct problem *problem, const struct speeds *speeds, size_t i)
{
    const struct calibration_point *point = &problem->fit->points[i];
    double ns = formula_estimate(&problem->fit->traffic[i], speeds, timing_of(point->job)).ns;
    return log(MAX(ns * problem->fit->ratios[i], 1) / point->measured_ns);
}

static void find_residuals(struct problem *problem, const double *unknowns, double *residuals)
{
    set_figures(problem, unknowns);
    struct speeds speeds = speeds_of(&problem->platform);
    for (size_t i = 0; i < problem->fit->count; i++) {
        if (problem->fit->points[i].held_out)
            continue;
        double error = log_error(problem, &speeds, i);
        double weight = problem->fit->points[i].shape->bytes >= LARGE_BYTES ? 2 : 1;
        double size = hypot(error, SMALL_ERROR) - SMALL_ERROR;
        *residuals++ = copysign(sqrt(weight * WILD_ERROR * log1p(size / WILD_ERROR)), error);
    }
    /* Sizes of one sweep err alike, so more of them must not outvote what was known before. */
    double firmness = sqrt(MAX((problem->rows - FIT_FIGURES) / USUAL_SWEEP, 1));
    for (int i = 0; i < FIT_FIGURES; i++)
        residuals[i] = firmness * fit_figures[i].trust * unknowns[i];
}

static int evaluate(void *context, int rows, int columns, const double *unknowns, double *residuals,
                    double *slopes, int stride, int wanted)
{
    struct problem *problem = context;
    if (wanted != 2) {
        find_residuals(problem, unknowns, residuals);
        return 0;
    }
    double moved[FIT_FIGURES] = {0}, *below = store_zeroed(rows, sizeof *below);
    for (int column = 0; column < columns; column++) {
        double *above = &slopes[(size_t)column * stride];
        for (int i = 0; i < columns; i++)
            moved[i] = unknowns[i] + (i == column ? PROBE : 0);
        find_residuals(problem, moved, above);
        moved[column] -= 2 * PROBE;
        find_residuals(problem, moved, below);
        for (int row = 0; row < rows; row++)
            above[row] = (above[row] - below[row]) / (2 * PROBE);
    }
    free(below);
    return 0;
}

static double minimise(struct problem *problem, double *unknowns)
{
    int rows = problem->rows, pivots[FIT_FIGURES], evaluations, differentiations;
    double scales[FIT_FIGURES], room[4][FIT_FIGURES];
    double *residuals = store_zeroed((size_t)rows * (FIT_FIGURES + 2), sizeof *residuals);
    double *spare = residuals + rows, *slopes = spare + rows;
    for (int i = 0; i < FIT_FIGURES; i++)
        scales[i] = 1;
    lmder(evaluate, problem, rows, FIT_FIGURES, unknowns, residuals, slopes, rows, 1e-4, 1e-4, 0,
          MOST_EVALUATIONS, scales, 2, 0.5, 0, &evaluations, &differentiations, pivots, room[0],
          room[1], room[2], room[3], spare);
    double cost = pow(enorm(rows, residuals), 2);
    free(residuals);
    return cost;
}

static size_t extreme_point(const struct fit *fit, bool largest, bool between_nodes)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < fit->count; i++) {
        if (fit->points[i].held_out || (fit->traffic[i].load.proxy > 0) != between_nodes)
            continue;
        if (best == SIZE_MAX ||
            (fit->points[i].shape->bytes > fit->points[best].shape->bytes) == largest)
            best = i;
    }
    return best;
}

/* The largest size tells the bandwidth and the smallest the latency, which puts the search in the
 * right valley. */
static void guess(struct problem *problem, double *unknowns)
{
    size_t largest = extreme_point(problem->fit, true, false);
    for (int round = 0; round < 3 && largest != SIZE_MAX; round++) {
        set_figures(problem, unknowns);
        struct speeds speeds = speeds_of(&problem->platform);
        if (problem->fit->points[largest].shape->bytes >= LARGE_BYTES)
            unknowns[INTRA_GBPS] += MIN(log_error(problem, &speeds, largest), 0);
    }
    largest = extreme_point(problem->fit, true, true);
    size_t smallest = extreme_point(problem->fit, false, true);
    for (int round = 0; round < 3 && largest != SIZE_MAX; round++) {
        set_figures(problem, unknowns);
        struct speeds speeds = speeds_of(&problem->platform);
        double faster = MIN(log_error(problem, &speeds, largest), 0.2);
        unknowns[NIC_GBPS] += faster;
        unknowns[STREAM_GBPS] += faster;
        if (problem->fit->points[smallest].shape->bytes < 1 << 16)
            unknowns[LATENCY_US] -= log_error(problem, &speeds, smallest);
    }
}

/* Gives the platform's own figures as unknowns. */
static struct problem problem_of(const struct fit *fit, const struct platform *base,
                                 const struct platform *platform, double *unknowns)
{
    struct problem problem = {fit, *platform, .rows = FIT_FIGURES};
    for (size_t i = 0; i < fit->count; i++)
        problem.rows += !fit->points[i].held_out;
    for (int i = 0; i < FIT_FIGURES; i++) {
        problem.origin[i] = start_of(base, i);
        unknowns[i] = start_of(platform, i) - problem.origin[i];
    }
    return problem;
}

void fit_refine(struct fit *fit, const struct platform *base, struct platform *platform)
{
    struct speeds speeds = speeds_of(platform);
    struct table known = TABLE_OF(double);
    for (size_t i = 0; i < fit->count; i++)
        if (!fit->points[i].held_out)
            fit->ratios[i] =
                quick_ratio(&fit->traffic[i], &speeds, timing_of(fit->points[i].job), &known);
    table_free(&known);
    double unknowns[FIT_FIGURES];
    struct problem problem = problem_of(fit, base, platform, unknowns);
    minimise(&problem, unknowns);
    set_figures(&problem, unknowns);
    *platform = problem.platform;
}

/* A run that never waits for the network may be as quick as the CPU can launch it. */
static void reach_host_launch(const struct problem *problem, double *unknowns)
{
    const struct fit *fit = problem->fit;
    double least_ns = SLOWEST_LAUNCH_NS;
    for (size_t i = 0; i < fit->count; i++)
        if (!fit->points[i].held_out &&
            (!fit->traffic[i].load.proxy || op_is_chain(fit->points[i].shape->op)))
            least_ns = MIN(least_ns, fit->points[i].measured_ns);
    if (least_ns == SLOWEST_LAUNCH_NS)
        return;
    unknowns[HOST_LAUNCH_US] = log(least_ns / 1000) - problem->origin[HOST_LAUNCH_US];
    unknowns[KERNEL_LAUNCH_US] = log(0.5);
}

double fit_solve(const struct fit *fit, const struct platform *base, struct platform *platform,
                 bool thorough)
{
    double starts[STARTS][FIT_FIGURES] = {{0}}, least = INFINITY;
    struct problem problem = problem_of(fit, base, platform, starts[0]);
    guess(&problem, starts[1]);
    /* A limit that is not reached has no slope to follow, so one search starts with it reached. */
    starts[3][PROXY_P2P_GBPS] = log(0.4);
    reach_host_launch(&problem, starts[2]);
    for (int start = 0; start < (thorough ? STARTS : 2); start++) {
        double cost = minimise(&problem, starts[start]);
        if (cost >= least)
            continue;
        least = cost;
        set_figures(&problem, starts[start]);
        *platform = problem.platform;
    }
    return least;
}
