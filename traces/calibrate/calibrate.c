#include "traces/calibrate/calibrate.h"

#include "traces/calibrate/choices.h"
#include "traces/calibrate/fit.h"
#include "traces/replay/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MOST_FITTED = 192, /* of one run: more distinct operations add time, and no knowledge */
    FEW_POINTS = 4,
};

static int by_size(const void *left, const void *right)
{
    const struct shape *a = ((const struct calibration_point *)left)->shape;
    const struct shape *b = ((const struct calibration_point *)right)->shape;
    if (a->op != b->op)
        return a->op < b->op ? -1 : 1;
    return a->bytes != b->bytes ? (a->bytes > b->bytes) - (a->bytes < b->bytes) : (a > b) - (a < b);
}

static void add_points(struct calibration *calibration, const struct job *job, bool hold_out)
{
    size_t first = calibration->point_count;
    for (size_t i = 0; i < job->shape_count; i++)
        if (job->measured[i].count)
            *PUSH(calibration->points, calibration->point_count) = (struct calibration_point){
                job, &job->shapes[i], job->measured[i].total_ns / job->measured[i].count};
    size_t count = calibration->point_count - first, stride = divide_up(count, MOST_FITTED);
    qsort(calibration->points + first, count, sizeof *calibration->points, by_size);
    if (stride == 1 && hold_out && count >= CALIBRATE_LEAST_TO_HOLD_OUT)
        stride = 2;
    for (size_t i = 0; i < count; i++)
        calibration->points[first + i].held_out = (count - 1 - i) % stride != 0;
}

/* The logs know the GPU and the release better than the nearest platform does. */
static void take_from_runs(struct platform *platform, const struct runs *runs)
{
    for (const struct job *job = runs->jobs; job < runs->jobs + runs->count; job++) {
        const char *gpu = gpu_kind_of_product(job->gpu);
        if (gpu)
            snprintf(platform->gpu, sizeof platform->gpu, "%s", gpu);
        for (size_t i = 0; i < job->comm_count; i++)
            if (job->comms[i].nccl_version > 20100 && job->comms[i].nccl_version < 30000)
                platform->nccl_version = job->comms[i].nccl_version;
    }
    /* NCCL goes on choosing by the NIC's nominal rate, whatever the fit finds it to reach. */
    platform->nccl_nic_gbps = platform->nccl_nic_gbps ?: platform->nic_gbps;
    platform->sweep_count = 0;
}

/* Three digits are all that the measurements support. */
static void round_figures(struct platform *platform)
{
    for (int i = 0; i < FIT_FIGURES; i++) {
        double value = figure_value(platform, i);
        double unit = value > 0 ? pow(10, floor(log10(value)) - 2) : 1;
        *figure_in(platform, i) = round(value / unit) * unit;
    }
}

static void note_sweep(struct platform *platform, const struct calibration_point *point)
{
    struct platform_sweep own = {.nodes = point->nodes,
                                 .ranks_per_node = howmany(point->ranks, point->nodes),
                                 .least_bytes = point->shape->bytes};
    snprintf(own.op, sizeof own.op, "%s", trace_op_name(point->shape->op));
    struct platform_sweep *sweep = platform->fitted_to, *end = sweep + platform->sweep_count;
    while (sweep < end &&
           (sweep->nodes != own.nodes || sweep->ranks_per_node != own.ranks_per_node ||
            strcmp(sweep->op, own.op) != 0))
        sweep++;
    if (sweep == platform->fitted_to + PLATFORM_MAX_SWEEPS)
        return;
    if (sweep == end)
        platform->fitted_to[platform->sweep_count++] = own;
    sweep->least_bytes = MIN(sweep->least_bytes, point->shape->bytes);
    sweep->most_bytes = MAX(sweep->most_bytes, point->shape->bytes);
}

static void estimate_points(struct calibration *calibration)
{
    struct fit fit;
    struct speeds speeds = speeds_of(&calibration->platform);
    fit_open(&fit, calibration, &calibration->platform);
    for (size_t i = 0; i < calibration->point_count; i++) {
        struct calibration_point *point = &calibration->points[i];
        point->nodes = fit.traffic[i].site->graph.node_count;
        point->ranks = fit.traffic[i].site->graph.size;
        point->schedule = fit.traffic[i].schedule;
        point->estimate = quick_estimate(&fit.traffic[i], &speeds, timing_of(point->job));
        note_sweep(&calibration->platform, point);
    }
    fit_close(&fit);
}

/* As a factor either way. A regime with few sizes has shown little, and gets a usual figure. */
static double four_in_five(const struct calibration *calibration, enum regime regime)
{
    static const double usual[REGIMES] = {0.3, 0.3, 0.1};
    double *errors = store_zeroed(calibration->point_count, sizeof *errors);
    size_t count = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        if (regime_of(calibration->points[i].estimate) == regime)
            errors[count++] = expm1(fabs(log1p(point_error(&calibration->points[i]))));
    median_of(errors, count);
    double error = count ? errors[count * 4 / 5] : 0;
    free(errors);
    return ceil(1000 * MIN(count < FEW_POINTS ? MAX(error, usual[regime]) : error, 1000)) / 1000;
}

static double median_error(const struct calibration *calibration, bool held_out)
{
    double *errors = store_zeroed(calibration->point_count, sizeof *errors);
    size_t count = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        if (calibration->points[i].held_out == held_out)
            errors[count++] = fabs(point_error(&calibration->points[i]));
    double median = median_of(errors, count);
    free(errors);
    return median;
}

void calibration_judge(struct calibration *calibration)
{
    calibration->fitted_error = median_error(calibration, false);
    calibration->held_out_error = median_error(calibration, true);
    calibration->worst_error = 0;
    for (size_t i = 0; i < calibration->point_count; i++)
        calibration->worst_error =
            fmax(calibration->worst_error, fabs(point_error(&calibration->points[i])));
}

void calibrate(const struct runs *runs, const struct platform *base, bool hold_out,
               struct calibration *calibration)
{
    *calibration = (struct calibration){.platform = *base};
    for (size_t i = 0; i < runs->count; i++)
        add_points(calibration, &runs->jobs[i], hold_out && runs->count == 1);
    take_from_runs(&calibration->platform, runs);
    choices_search(calibration);
    round_figures(&calibration->platform);
    estimate_points(calibration);
    calibration->platform.fit_error_small = four_in_five(calibration, REGIME_SMALL);
    calibration->platform.fit_error_middle = four_in_five(calibration, REGIME_MIDDLE);
    calibration->platform.fit_error_large = four_in_five(calibration, REGIME_LARGE);
    calibration_judge(calibration);
}

void calibration_free(struct calibration *calibration)
{
    free(calibration->points);
}
