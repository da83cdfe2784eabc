#include "traces/show/show.h"
#include "cli/cli.h"
#include "traces/recorder/parts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *timeline, *page;
static struct cli_list against;
static uint64_t ranks, ranks_per_node;

static const struct cli_option options[] = {
    {"against", "PATH", "compare with another measured run; repeat it for each of that run's files",
     .list = &against},
    {"html", "FILE", "also write one page, with pictures", .output = &page},
    {"timeline", "FILE", "also write a timeline, for ui.perfetto.dev", .output = &timeline},
    {"ranks", "N", "the size of the job, where the input does not say", .count = &ranks, .min = 1,
     .max = TRACE_MAX_RANKS},
    {"ranks-per-node", "N", "how many ranks share a host, where the input does not say",
     .count = &ranks_per_node, .min = 1, .max = TRACE_MAX_RANKS},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard show slurm-1234.out dumps/", "why the job is stuck"},
    {"railyard show profiles/ --html slow.html", "which rank is slow"},
    {"railyard show ours.txt --against vendor.txt", "why one benchmark is slower than another"},
    {"railyard show job.trace --timeline job.json", "a track for each rank and rail"},
    {0},
};

static bool is_newer(const struct stat *a, const struct stat *b)
{
    return a->st_mtim.tv_sec != b->st_mtim.tv_sec ? a->st_mtim.tv_sec > b->st_mtim.tv_sec
                                                  : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

/* A recording that has not ended is its folder of parts. Free the result. */
static char *current_form(const char *path)
{
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s" PARTS_SUFFIX, path);
    struct stat trace, folder;
    bool exists = stat(path, &trace) == 0;
    bool unended = stat(parts, &folder) == 0 &&
                   (!exists || (!S_ISDIR(trace.st_mode) && is_newer(&folder, &trace)));
    return must_have(strdup(unended ? parts : path));
}

static struct error title_of(const char *const *paths, size_t count)
{
    struct error title;
    error_set(&title, count > 1 ? "%s and %zu more" : "%s", paths[0], count - 1);
    return title;
}

static bool is_pipe(const char *path)
{
    struct stat status;
    return strcmp(path, "-") == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool draw_timeline(const char *const *paths, size_t count,
                          const struct import_options *choices, struct error *error)
{
    struct trace_file trace;
    if (!trace_file_open(&trace, paths, count, choices, error))
        return false;
    bool drawn = show_write_timeline(trace.path, timeline, error);
    trace_file_close(&trace);
    return drawn;
}

static int show(const struct cli_call *call, const char *const *paths, size_t count)
{
    const struct import_options choices = {.ranks = ranks, .ranks_per_node = ranks_per_node};
    struct diagnosis ours, theirs = {0};
    struct error error, title = title_of(paths, count);
    json_t *comparison = NULL;
    bool done = diagnose(&ours, paths, count, &choices, &error);
    if (done && against.count)
        done =
            diagnose(&theirs, against.items, against.count, &(struct import_options){0}, &error) &&
            (comparison = comparison_of(&ours, &theirs, &error));
    done = done && (!timeline || draw_timeline(paths, count, &choices, &error)) &&
           (!page || show_write_page(page, title.text, &ours, comparison ? &theirs : NULL,
                                     comparison, &error));
    int status = done ? CLI_OK : cli_bad_input("%s", error.text);
    bool output_taken =
        (timeline && strcmp(timeline, "-") == 0) || (page && strcmp(page, "-") == 0);
    FILE *out = output_taken ? stderr : call->out;
    if (done)
        show_print_findings(out, &ours, title.text);
    if (done && comparison)
        comparison_print(out, comparison, title.text, title_of(against.items, against.count).text);
    else if (done)
        show_print_contents(out, ours.main);
    if (done && call->json) {
        json_t *report = show_json(&ours);
        if (comparison)
            json_object_set(report, "against", comparison);
        status = cli_finish(call, report, status);
    }
    json_decref(comparison);
    diagnosis_free(&ours);
    diagnosis_free(&theirs);
    return status;
}

static int run(const struct cli_call *call)
{
    for (int i = 0; timeline && i < call->argument_count; i++)
        if (is_pipe(call->arguments[i]))
            return cli_bad_input(
                "--timeline reads the input twice, so it needs a file and not a pipe");
    char **paths = must_have(calloc(call->argument_count, sizeof *paths));
    for (int i = 0; i < call->argument_count; i++)
        paths[i] = current_form(call->arguments[i]);
    int status = show(call, (const char *const *)paths, call->argument_count);
    for (int i = 0; i < call->argument_count; i++)
        free(paths[i]);
    free(paths);
    return status;
}

CLI_COMMAND(
        .name = "show", .summary = "Say why a job is stuck or slow", .arguments = "PATH...",
        .description =
            "Takes a job's files and folders as they are: logs, nccl-tests output, RAS reports, "
            "PyTorch's dumps and profiles, traces, and a recording that has not ended.\n"
            "Each finding gives the cause, the culprit's ranks and hosts, the evidence, how sure "
            "it is, and what to try. A healthy job has none. A summary of the operations follows.",
        .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .options = options,
        .examples = examples, .shared = CLI_JSON, .run = run);
