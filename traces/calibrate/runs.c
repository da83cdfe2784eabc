#include "traces/calibrate/calibrate.h"

#include <dirent.h>
#include <stdlib.h>

static bool keep(struct runs *runs, struct job *job, const char *path, struct error *error)
{
    if (runs->count < CALIBRATE_MAX_RUNS && job_is_measured(job)) {
        *PUSH(runs->jobs, runs->count) = *job;
        return true;
    }
    job_free(job);
    if (runs->count == CALIBRATE_MAX_RUNS)
        return error_set(error, "there are over %d runs", CALIBRATE_MAX_RUNS);
    return error_set(error,
                     "%s holds no measured times; give nccl-tests' output or a profile, or write a "
                     "trace with 'railyard replay --on live -o'",
                     path);
}

/* A benchmark's log is a whole run, where an application leaves a file for each rank. */
static bool add_benchmarks(struct runs *runs, const char *folder, int ranks_per_node,
                           struct error *error)
{
    struct dirent **names;
    int count = scandir(folder, &names, NULL, versionsort);
    bool fits = true;
    for (int i = 0; i < count; i++) {
        char *path;
        struct job job;
        struct error foreign;
        if (asprintf(&path, "%s/%s", folder, names[i]->d_name) < 0)
            must_have(NULL);
        if (fits && names[i]->d_name[0] != '.' &&
            predict_load(&job, (const char *[]){path}, 1, ranks_per_node, &foreign)) {
            if (job.benchmark && job_is_measured(&job))
                fits = keep(runs, &job, path, error);
            else
                job_free(&job);
        }
        free(path);
        free(names[i]);
    }
    if (count >= 0)
        free(names);
    return fits;
}

bool runs_add(struct runs *runs, const char *path, int ranks_per_node, struct error *error)
{
    size_t before = runs->count;
    struct job job;
    if (!add_benchmarks(runs, path, ranks_per_node, error))
        return false;
    return runs->count > before ||
           (predict_load(&job, &path, 1, ranks_per_node, error) && keep(runs, &job, path, error));
}

void runs_free(struct runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        job_free(&runs->jobs[i]);
    free(runs->jobs);
}
