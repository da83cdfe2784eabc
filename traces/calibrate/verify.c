/* Has the full simulation say how well a fitted platform predicts, through a real plugin. */
#include "traces/calibrate/calibrate.h"

#include "common/terminal.h"
#include "common/units.h"
#include "traces/replay/replay.h"

#include <stdlib.h>
#include <unistd.h>

/* Beyond this, moving the bytes would take the simulator minutes. */
#define MOST_TRAFFIC_TO_SIMULATE (4 * GIB)

static void take_times(struct calibration *calibration, const struct job *job, const bool *skipped,
                       const double *shape_ns)
{
    for (size_t i = 0; i < calibration->point_count; i++) {
        struct calibration_point *point = &calibration->points[i];
        if (point->job != job || skipped[point->shape - job->shapes])
            continue;
        point->estimate.ns = shape_ns[point->shape - job->shapes];
        point->replayed = true;
    }
}

static bool replay_job(struct calibration *calibration, struct job *job,
                       struct replay_options options, bool *failed, struct error *error)
{
    struct plan plan;
    struct replay_result result;
    struct nccl_settings settings = nccl_settings_of(&calibration->platform);
    options.as_measured = timing_of(job).iterations;
    job_isolate_shapes(job);
    if (!plan_build(&plan, job, &settings, error))
        return false;
    bool *skipped = store_zeroed(job->shape_count, sizeof *skipped);
    for (size_t i = 0; i < job->shape_count; i++)
        skipped[i] =
            !job->measured[i].count || plan_network_bytes(&plan, i) > MOST_TRAFFIC_TO_SIMULATE;
    options.skipped = skipped;
    bool ran = replay_run(job, &plan, &options, &result, error);
    if (ran) {
        *failed = result.outcome.verdict != WORLD_PASSED;
        if (*failed)
            error_set(error, "the replay on the simulator %s: %s",
                      world_verdict_name(result.outcome.verdict), result.outcome.observed);
        else
            take_times(calibration, job, skipped, result.shape_ns);
        replay_result_free(&result);
    }
    free(skipped);
    plan_free(&plan);
    return ran && !*failed;
}

bool calibration_replay(struct calibration *calibration, struct runs *runs,
                        const struct replay_options *options, bool *failed, struct error *error)
{
    FILE *file = tmpfile();
    if (!file)
        return error_set(error, "cannot make a temporary file: %m");
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fileno(file));
    platform_write(&calibration->platform, file);
    struct replay_options own = *options;
    own.world.platform = path;
    own.platform = &calibration->platform;
    bool replayed = fflush(file) == 0 || error_set(error, "cannot write a temporary file: %m");
    for (size_t i = 0; replayed && i < runs->count; i++) {
        progress_show(i, runs->count, "replaying on the fitted platform");
        replayed = replay_job(calibration, &runs->jobs[i], own, failed, error);
    }
    progress_clear();
    fclose(file);
    calibration_judge(calibration);
    return replayed;
}
