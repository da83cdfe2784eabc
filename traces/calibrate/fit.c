#include "traces/calibrate/fit.h"

#include "common/units.h"
#include "traces/calibrate/estimate.h"
#include "traces/calibrate/solve.h"
#include "traces/replay/replay.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* GPU steps that one search may estimate: a few seconds' worth. */
#define STEP_BUDGET 6e7

#define FIGURE(key) #key, offsetof(struct platform, key)

const struct figure fit_figures[FIT_FIGURES] = {
    {FIGURE(nic_gbps), 0.01, 1e5, 0.2},         {FIGURE(latency_us), 0.05, 1e5, 0.1},
    {FIGURE(stream_gbps), 0.01, 1e5, 0.03},     {FIGURE(message_gap_us), 0.05, 1e4, 0.02},
    {FIGURE(kernel_launch_us), 0.1, 1e4, 0.15}, {FIGURE(kernel_step_us), 0.01, 1e3, 0.06},
    {FIGURE(kernel_fence_us), 0.05, 1e4, 0.04}, {FIGURE(kernel_copy_gbps), 0.1, 1e5, 0.1},
};

enum {
    NIC_GBPS,
    LATENCY_US,
    STREAM_GBPS
};

double *figure_in(struct platform *platform, int figure)
{
    return (double *)((char *)platform + fit_figures[figure].offset);
}

double figure_value(const struct platform *platform, int figure)
{
    return *(const double *)((const char *)platform + fit_figures[figure].offset);
}

double measured_ns(const struct job *job, size_t shape)
{
    const struct measurement *measured = &job->measured[shape];
    return measured->count ? measured->total_ns / measured->count : 0;
}

/* The unknowns are the figures' logarithms. */
static void to_unknowns(const struct platform *platform, double *unknowns)
{
    for (int i = 0; i < FIT_FIGURES; i++) {
        double value = figure_value(platform, i);
        if (i == STREAM_GBPS && value == 0)
            value = platform->nic_gbps;
        unknowns[i] = log(MAX(value, fit_figures[i].least));
    }
}

static void from_unknowns(struct platform *platform, const double *unknowns)
{
    for (int i = 0; i < FIT_FIGURES; i++)
        *figure_in(platform, i) =
            MIN(MAX(exp(unknowns[i]), fit_figures[i].least), fit_figures[i].most);
}

static void departures(const struct fit *fit, const double *unknowns, double *residuals)
{
    double start[FIT_FIGURES];
    to_unknowns(fit->base, start);
    for (int i = 0; i < FIT_FIGURES; i++)
        residuals[i] = fit_figures[i].trust * (unknowns[i] - start[i]);
}

static void evaluate(void *context, const double *unknowns, double *residuals)
{
    const struct fit *fit = context;
    struct platform platform = fit->platform;
    from_unknowns(&platform, unknowns);
    estimate_times(&fit->plan, &platform, fit->unused, residuals);
    for (size_t i = 0; i < fit->job->shape_count; i++)
        residuals[i] =
            fit->unused[i]
                ? 0
                : log(MAX(residuals[i], 1) * fit->correction[i] / measured_ns(fit->job, i));
    departures(fit, unknowns, residuals + fit->job->shape_count);
}

static double search(struct fit *fit, double *unknowns)
{
    double steps = 1;
    for (size_t i = 0; i < fit->job->shape_count; i++)
        steps += fit->unused[i] ? 0 : fit->plan.steps[i];
    int rounds = MIN(MAX(STEP_BUDGET / steps / (FIT_FIGURES + 2), 3), 30);
    struct problem problem = {FIT_FIGURES, fit->job->shape_count + FIT_FIGURES, evaluate, fit};
    return solve(&problem, unknowns, rounds);
}

static size_t extreme_shape(const struct fit *fit, bool longest)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < fit->job->shape_count; i++)
        if (!fit->unused[i] && (best == SIZE_MAX || (fit->job->shapes[i].bytes >
                                                     fit->job->shapes[best].bytes) == longest))
            best = i;
    return best;
}

/* The largest size tells the bandwidth and the smallest the latency, which puts the search in the
 * right valley. */
static void guess(struct fit *fit, double *unknowns)
{
    double *residuals = store_zeroed(fit->job->shape_count + FIT_FIGURES, sizeof *residuals);
    to_unknowns(fit->base, unknowns);
    for (int i = 0; i < 2; i++) {
        evaluate(fit, unknowns, residuals);
        double slower = residuals[extreme_shape(fit, true)];
        unknowns[NIC_GBPS] += slower > 0 ? MIN(slower, 0.5) : slower;
        unknowns[LATENCY_US] -= residuals[extreme_shape(fit, false)];
    }
    unknowns[STREAM_GBPS] = MIN(unknowns[STREAM_GBPS], unknowns[NIC_GBPS] - 0.5);
    free(residuals);
}

static bool plan_for(struct fit *fit, struct error *error)
{
    struct nccl_settings settings = {0};
    replay_settings_of(&fit->platform, &settings);
    return plan_build(&fit->plan, fit->job, &settings, error);
}

static uint64_t fingerprint(const struct fit *fit)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < fit->job->shape_count; i++)
        if (!fit->unused[i])
            hash =
                31 * hash + 4 * fit->plan.schedules[i].algorithm + fit->plan.schedules[i].protocol;
    return hash;
}

static double peak_bus_gbps(const struct fit *fit)
{
    double peak = 0;
    for (size_t i = 0; i < fit->job->shape_count; i++) {
        const struct shape *shape = &fit->job->shapes[i];
        double traffic =
            8 * shape->bytes * bus_factor(shape->op, fit->job->comms[shape->comm].size);
        if (!fit->unused[i])
            peak = MAX(peak, traffic / measured_ns(fit->job, i));
    }
    return MIN(peak, 1e5);
}

/* NCCL's own choice comes first, and another must do clearly better to replace it. */
static const struct choice {
    const char *algorithm, *protocol;
    double handicap;
} choices[] = {
    {"", "", 1},        {"ring", "", 1.1},        {"", "Simple", 1.1}, {"ring", "Simple", 1.1},
    {"tree", "", 1.25}, {"tree", "Simple", 1.25},
};

bool fit_start(struct fit *fit, struct error *error)
{
    NEW_ARRAY(fit->correction, fit->job->shape_count);
    for (size_t i = 0; i < fit->job->shape_count; i++)
        fit->correction[i] = 1;
    struct table tried = {0};
    struct platform best = *fit->base;
    double least = INFINITY;
    bool planned = true;
    for (const struct choice *choice = choices; planned && choice < choices + COUNT_OF(choices);
         choice++) {
        struct platform *platform = &fit->platform;
        *platform = *fit->base;
        platform->nccl_bus_gbps = peak_bus_gbps(fit);
        snprintf(platform->nccl_algorithm, sizeof platform->nccl_algorithm, "%s",
                 choice->algorithm);
        snprintf(platform->nccl_protocol, sizeof platform->nccl_protocol, "%s", choice->protocol);
        planned = plan_for(fit, error);
        if (planned && ++*index_at(&tried, KEY(fingerprint(fit))) == 0) {
            double unknowns[FIT_FIGURES];
            guess(fit, unknowns);
            double cost = choice->handicap * search(fit, unknowns);
            from_unknowns(platform, unknowns);
            best = cost < least ? *platform : best;
            least = MIN(cost, least);
        }
        plan_free(&fit->plan);
    }
    table_free(&tried);
    fit->platform = best;
    planned = planned && plan_for(fit, error);
    if (!planned)
        free(fit->correction);
    return planned;
}

static double *estimates_of(const struct fit *fit)
{
    double *times = store_zeroed(fit->job->shape_count + FIT_FIGURES, sizeof *times);
    estimate_times(&fit->plan, &fit->platform, fit->unused, times);
    return times;
}

double fit_cost(const struct fit *fit, const double *simulated_ns)
{
    double *residuals = estimates_of(fit), unknowns[FIT_FIGURES];
    size_t count = fit->job->shape_count;
    for (size_t i = 0; i < count; i++) {
        double time_ns = simulated_ns[i] ? simulated_ns[i] : residuals[i];
        residuals[i] = fit->unused[i] ? 0 : log(MAX(time_ns, 1) / measured_ns(fit->job, i));
    }
    to_unknowns(&fit->platform, unknowns);
    departures(fit, unknowns, residuals + count);
    double cost = solve_cost(residuals, count + FIT_FIGURES);
    free(residuals);
    return cost;
}

void fit_refine(struct fit *fit, const double *simulated_ns)
{
    double *estimates = estimates_of(fit), unknowns[FIT_FIGURES];
    for (size_t i = 0; i < fit->job->shape_count; i++)
        if (!fit->unused[i] && simulated_ns[i] > 0 && estimates[i] > 0)
            fit->correction[i] = simulated_ns[i] / estimates[i];
    free(estimates);
    to_unknowns(&fit->platform, unknowns);
    search(fit, unknowns);
    from_unknowns(&fit->platform, unknowns);
}

void fit_free(struct fit *fit)
{
    plan_free(&fit->plan);
    free(fit->correction);
}
