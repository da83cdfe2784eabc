#include "traces/calibrate/calibrate.h"

#include "common/terminal.h"
#include "common/units.h"
#include "traces/calibrate/estimate.h"
#include "traces/calibrate/fit.h"
#include "traces/replay/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_FITTED = 64, /* more distinct operations add time, and no knowledge */
    REFINEMENTS = 3,
};

/* Beyond this much traffic only bandwidth counts, where the estimate needs no correction. */
#define MOST_TRAFFIC_TO_CORRECT (512 * MIB)
/* And beyond this, moving the bytes would take the simulator minutes. */
#define MOST_TRAFFIC_TO_SIMULATE (4 * GIB)

struct work {
    struct fit fit;
    struct replay_options options;
    struct calibration *calibration;
    double *simulated_ns;
};

static int by_size(const void *left, const void *right)
{
    const struct shape *a = ((const struct calibration_point *)left)->shape;
    const struct shape *b = ((const struct calibration_point *)right)->shape;
    if (a->op != b->op)
        return a->op < b->op ? -1 : 1;
    return a->bytes != b->bytes ? (a->bytes > b->bytes) - (a->bytes < b->bytes) : (a > b) - (a < b);
}

static void choose_points(const struct job *job, bool hold_out, struct calibration *calibration)
{
    NEW_ARRAY(calibration->points, job->shape_count);
    size_t count = 0;
    for (size_t i = 0; i < job->shape_count; i++)
        if (job->measured[i].count && (job->shapes[i].bytes || job->shapes[i].op == TRACE_BARRIER))
            calibration->points[count++] = (struct calibration_point){
                .shape = &job->shapes[i], .measured_ns = measured_ns(job, i)};
    qsort(calibration->points, count, sizeof *calibration->points, by_size);
    size_t stride = divide_up(count, MOST_FITTED);
    if (stride == 1 && hold_out && count >= CALIBRATE_LEAST_TO_HOLD_OUT)
        stride = 2;
    for (size_t i = 0; i < count; i++)
        calibration->points[i].held_out = (count - 1 - i) % stride != 0;
    calibration->point_count = count;
}

/* Three digits are all that the measurements support. */
static void round_figures(struct platform *platform)
{
    for (int i = 0; i < FIT_FIGURES; i++) {
        double value = figure_value(platform, i), unit = pow(10, floor(log10(value)) - 2);
        *figure_in(platform, i) = round(value / unit) * unit;
    }
}

static bool simulate_file(struct work *work, const char *path, struct error *error)
{
    struct replay_result result;
    struct replay_options options = work->options;
    options.world.platform = path;
    options.platform = &work->fit.platform;
    if (!replay_run(work->fit.job, &work->fit.plan, &options, &result, error))
        return false;
    memcpy(work->simulated_ns, result.shape_ns, work->fit.job->shape_count * sizeof(double));
    bool passed = result.outcome.verdict == WORLD_PASSED;
    work->calibration->failed = !passed;
    if (!passed)
        error_set(error, "the replay on the simulator %s: %s",
                  world_verdict_name(result.outcome.verdict), result.outcome.observed);
    replay_result_free(&result);
    return passed;
}

static bool simulate(struct work *work, const bool *skipped, struct error *error)
{
    round_figures(&work->fit.platform);
    FILE *file = tmpfile();
    if (!file)
        return error_set(error, "cannot make a temporary file: %m");
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fileno(file));
    platform_write(&work->fit.platform, file);
    work->options.skipped = skipped;
    bool simulated = fflush(file) == 0 ? simulate_file(work, path, error)
                                       : error_set(error, "cannot write a temporary file: %m");
    fclose(file);
    return simulated;
}

static bool refine(struct work *work, struct error *error)
{
    struct fit *fit = &work->fit;
    bool *skipped = store_zeroed(fit->job->shape_count, sizeof *skipped), simulated = true;
    for (size_t i = 0; i < fit->job->shape_count; i++)
        skipped[i] = fit->unused[i] || plan_network_bytes(&fit->plan, i) > MOST_TRAFFIC_TO_CORRECT;
    struct platform best = fit->platform;
    double least = INFINITY;
    for (int round = 0; round <= REFINEMENTS; round++) {
        progress_show(round + 1, REFINEMENTS + 3, "correcting the fit on the simulator");
        if (!(simulated = simulate(work, skipped, error)))
            break;
        double cost = fit_cost(fit, work->simulated_ns);
        if (cost < least) {
            least = cost;
            best = fit->platform;
        }
        if (round < REFINEMENTS)
            fit_refine(fit, work->simulated_ns);
    }
    fit->platform = best;
    free(skipped);
    return simulated;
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

static bool judge(struct work *work, struct error *error)
{
    const struct job *job = work->fit.job;
    struct calibration *calibration = work->calibration;
    bool *skipped = store_zeroed(job->shape_count, sizeof *skipped);
    bool *small = store_zeroed(job->shape_count, sizeof *small);
    for (size_t i = 0; i < job->shape_count; i++) {
        small[i] = plan_network_bytes(&work->fit.plan, i) <= MOST_TRAFFIC_TO_SIMULATE;
        skipped[i] = !job->measured[i].count || !small[i];
    }
    progress_show(REFINEMENTS + 2, REFINEMENTS + 3, "replaying every size on the fitted platform");
    bool simulated = simulate(work, skipped, error);
    estimate_times(&work->fit.plan, &work->fit.platform, small, work->simulated_ns);
    calibration->platform = work->fit.platform;
    for (size_t i = 0; i < calibration->point_count; i++) {
        struct calibration_point *point = &calibration->points[i];
        point->simulated_ns = work->simulated_ns[point->shape - job->shapes];
        point->estimated = !small[point->shape - job->shapes];
        point->schedule = work->fit.plan.schedules[point->shape - job->shapes];
        calibration->worst_error = fmax(calibration->worst_error, fabs(point_error(point)));
    }
    free(small);
    free(skipped);
    calibration->fitted_error = median_error(calibration, false);
    calibration->held_out_error = median_error(calibration, true);
    return simulated;
}

static bool fit_points(struct work *work, struct error *error)
{
    const struct job *job = work->fit.job;
    const struct calibration *calibration = work->calibration;
    bool *unused = store_zeroed(job->shape_count, sizeof *unused);
    memset(unused, true, job->shape_count);
    for (size_t i = 0; i < calibration->point_count; i++)
        unused[calibration->points[i].shape - job->shapes] = calibration->points[i].held_out;
    work->fit.unused = unused;
    progress_show(0, REFINEMENTS + 3, "fitting");
    bool fitted = fit_start(&work->fit, error);
    if (fitted) {
        fitted = refine(work, error) && judge(work, error);
        fit_free(&work->fit);
    }
    progress_clear();
    free(unused);
    return fitted;
}

bool calibrate(struct job *job, const struct replay_options *options, bool hold_out,
               struct calibration *calibration, struct error *error)
{
    *calibration = (struct calibration){0};
    job_isolate_shapes(job);
    choose_points(job, hold_out, calibration);
    if (!calibration->point_count)
        return error_set(error, "the trace holds no measured times; import nccl-tests' output or a "
                                "profile, or write one with 'railyard replay --on live -o'");
    struct work work = {.fit = {.job = job, .base = options->platform},
                        .options = *options,
                        .calibration = calibration};
    NEW_ARRAY(work.simulated_ns, job->shape_count);
    bool fitted = fit_points(&work, error);
    free(work.simulated_ns);
    return fitted;
}

void calibration_free(struct calibration *calibration)
{
    free(calibration->points);
}
