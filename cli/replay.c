#include "cli/cli.h"
#include "common/units.h"
#include "harness/plugin.h"
#include "traces/replay/report.h"
#include "traces/replay/search.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SHRINK_BUDGET (20 * SECOND)

enum {
    MOST_LINES = 20
};

static struct cli_list plugins;
static const char *timeline_path, *against, *output, *shrunk_path;
static const char *memory, *level, *algorithm, *protocol;
static uint64_t abi, channels, ranks_per_node, iterations, stall_ns, seeds;
static bool paced, warm;

/* Those that shape a run come first, for the repeat line. */
static const struct cli_option options[] = {
    {"abi", "N", "the plugin's interface version (its newest)", .count = &abi, .min = PLUGIN_OLDEST,
     .max = PLUGIN_NEWEST},
    {"memory", "host|gpu", "where the buffers are (host)", .text = &memory},
    {"level", "calls|collectives", "what to play of a trace that has both (calls)", .text = &level},
    {"iterations", "N",
     "repeat each size of a benchmark and take the median, or else the whole trace",
     .count = &iterations, .min = 1, .max = 1000000},
    {"pace", NULL, "start no collective earlier than it started in the trace", .flag = &paced},
    {"warm-up", NULL,
     "use each connection before the timing starts (always, for a measured benchmark)",
     .flag = &warm},
    {"ranks-per-node", "N", "place the ranks so, whatever hosts the trace names",
     .count = &ranks_per_node, .min = 1, .max = JOB_MAX_RANKS},
    {"algorithm", "LIST", "any of ring,tree,nvls,nvls_tree,pat, where the trace does not say",
     .text = &algorithm},
    {"protocol", "LIST", "any of ll,ll128,simple, where the trace does not say", .text = &protocol},
    {"channels", "N", "a comm's channels, where the trace does not say", .count = &channels,
     .min = 1, .max = JOB_MAX_CHANNELS},
    {"timeout", "TIME", "call it a hang when nothing advances for so long", .duration = &stall_ns,
     .min = 1},
    {"plugin", "PLUGIN.so", "the plugin to use (ours); give two to compare them", .list = &plugins},
    {"seeds", "COUNT", "try so many seeds, each under its own random faults, and shrink a failure",
     .count = &seeds, .min = 1, .max = 100000000},
    {"shrunk", "TRACE", "write the fewest of a plugin's calls that still fail",
     .output = &shrunk_path},
    {"against", "FILE", "compare with the --json of an earlier run", .text = &against},
    {"timeline", "FILE", "write the run for Perfetto", .output = &timeline_path},
    {"output", "TRACE", "write the collectives with this run's times, for calibrate", 'o',
     .output = &output},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard replay job.jsonl --platform p4d --timeline job.json", "simulate it, and draw it"},
    {"railyard replay job.jsonl --on live --plugin ours.so --plugin theirs.so",
     "two plugins side by side, on this host"},
    {"mpirun -np 16 railyard replay job.jsonl --on live --memory gpu", "on a cluster"},
    {0},
};

struct replay_setting {
    struct job job;
    struct plan plan;
    struct platform platform;
    struct plugin_file files[2];
    size_t file_count;
    json_t *earlier;
};

static void print_repeat(const struct cli_call *call, const struct replay_options *run, bool ours)
{
    FILE *out = call->out;
    fputs("  repeat    ", out);
    cli_print_world_environment(out, &run->world);
    fputs("railyard replay ", out);
    cli_print_word(out, shrunk_path ?: call->arguments[0]);
    for (const struct cli_option *option = options; !option->list; option++) {
        if (option->flag && *option->flag)
            fprintf(out, " --%s", option->name);
        else if (option->count && *option->count)
            fprintf(out, " --%s %" PRIu64, option->name, *option->count);
        else if (option->duration && *option->duration)
            fprintf(out, " --%s %" PRIu64 "ns", option->name, *option->duration);
        if (option->text && *option->text) {
            fprintf(out, " --%s ", option->name);
            cli_print_word(out, *option->text);
        }
    }
    if (!ours) {
        fputs(" --plugin ", out);
        cli_print_word(out, run->plugin);
    }
    cli_print_world_options(out, &run->world);
    fputc('\n', out);
}

/* The plugin's warnings, or the faults that struck. */
static json_t *lines_of(const struct world_outcome *outcome, enum world_entry_kind kind)
{
    json_t *lines = json_array();
    for (size_t i = 0; i < outcome->entry_count && json_array_size(lines) < MOST_LINES; i++) {
        const struct world_entry *entry = &outcome->entries[i];
        char line[1024];
        snprintf(line, sizeof line, "rank %d: %s", entry->rank, entry->text);
        if (entry->kind == kind && (kind == WORLD_FAULT || entry->value == NCCL_LOG_WARN))
            json_array_append_new(lines, cli_json_text(kind == WORLD_FAULT ? entry->text : line));
    }
    return lines;
}

static json_t *describe(const struct replay_setting *setting, const struct plugin_file *file,
                        const struct replay_options *run, const struct replay_result *result)
{
    const struct job *job = &setting->job;
    json_t *report = report_build(job, setting->plan.job ? &setting->plan : NULL, run, result);
    json_object_set_new(report, "plugin",
                        cli_json_text(job->native ? "the native API" : file->name));
    if (run->world.on != WORLD_SIM)
        report_place_on_hosts(report, cli_json_hosts(run->world.on, job->rank_count));
    cli_json_add_library(report, &result->outcome);
    json_object_set_new(report, "warnings", lines_of(&result->outcome, WORLD_LOG));
    if (run->world.faults && run->world.faults[0])
        json_object_set_new(report, "faults", lines_of(&result->outcome, WORLD_FAULT));
    if (result->outcome.verdict != WORLD_PASSED) {
        json_object_set_new(report, "expected", cli_json_text(result->outcome.expected));
        json_object_set_new(report, "observed", cli_json_text(result->outcome.observed));
        json_object_set_new(report, "detail", cli_json_text(result->outcome.detail));
    }
    return report;
}

static int judge(const struct cli_call *call, const struct plugin_file *file,
                 const struct replay_options *run, const struct world_outcome *outcome)
{
    if (outcome->verdict == WORLD_PASSED)
        return CLI_OK;
    if (cli_status_of(outcome) == CLI_BAD_INPUT)
        return world_is_leader() ? cli_bad_input("%s", outcome->observed) : CLI_BAD_INPUT;
    fprintf(call->out, "FAIL the replay %s\n", world_verdict_name(outcome->verdict));
    cli_print_outcome(call->out, outcome);
    print_repeat(call, run, file->is_ours && !plugins.count);
    return CLI_FAILED;
}

/* A failed run's timeline is kept: it shows how far the run came. */
static bool write_files(const struct replay_setting *setting, const struct replay_options *run,
                        const struct replay_result *result, struct error *error)
{
    if (run->timeline && !world_is_leader())
        timeline_discard(run->timeline);
    else if (run->timeline && !timeline_commit(run->timeline, error))
        return false;
    if (!output || !world_is_leader() || result->outcome.verdict != WORLD_PASSED)
        return true;
    return report_save_trace(output, &setting->plan, result, error);
}

/* Leaves the options and the job as the least that fails, or else as the last seed had them. */
static bool search_seeds(const struct cli_call *call, struct replay_setting *setting,
                         struct replay_options *run, struct error *error)
{
    static struct replay_search search;
    search = (struct replay_search){&setting->job, setting->plan.job ? &setting->plan : NULL, *run};
    size_t calls = replay_calls_left(&setting->job);
    if (!replay_search(&search, seeds ?: 1, seeds ? "random" : "none", error))
        return false;
    *run = search.options;
    if (!*search.failure) {
        fprintf(call->out, "%" PRIu64 " seeds passed. The last:\n", search.runs);
        return true;
    }
    fprintf(call->out, "Seed %" PRIu64 " fails.", run->world.seed);
    /* Without a file for them, the repeat line could not leave calls out. */
    search.keeps_calls = !shrunk_path;
    replay_shrink(&search, SHRINK_BUDGET);
    fprintf(call->out, " It %s %s", search.shrunk ? "needs" : "still fails with",
            search.faults.count ? search.fault_text : "no fault");
    if (shrunk_path)
        fprintf(call->out, ", and %zu of %zu calls", replay_calls_left(&setting->job), calls);
    fputs(".\n", call->out);
    return !shrunk_path ||
           replay_save_calls(&setting->job, call->arguments[0], shrunk_path, NULL, error);
}

static int run_once(const struct cli_call *call, struct replay_setting *setting,
                    const struct plugin_file *file, json_t **report)
{
    struct replay_options run = {
        .world = call->world,
        .plugin = file->path,
        .abi = abi,
        .on_gpu = memory && strcmp(memory, "gpu") == 0,
        .on_host = memory && strcmp(memory, "host") == 0,
        .warm = warm || (setting->job.benchmark && job_is_measured(&setting->job)),
        .paced = paced,
        .iterations = iterations ? iterations : 1,
        .as_measured = setting->job.benchmark && setting->job.iterations && !iterations &&
                       call->world.on == WORLD_SIM,
        .platform = call->world.on == WORLD_SIM ? &setting->platform : NULL,
    };
    run.world.stall_ns = stall_ns;
    run.world.interface = plugin_interface(file, run.world.net);
    struct error error;
    if ((seeds || shrunk_path) && !search_seeds(call, setting, &run, &error))
        return cli_bad_input("%s", error.text);
    const char *drawing = world_is_leader() ? timeline_path : "/dev/null";
    if (timeline_path && !(run.timeline = timeline_open(drawing, &error)))
        return cli_bad_input("%s", error.text);
    struct replay_result result;
    if (!replay_run(&setting->job, setting->plan.job ? &setting->plan : NULL, &run, &result,
                    &error)) {
        if (run.timeline)
            timeline_discard(run.timeline);
        return cli_bad_input("%s", error.text);
    }
    *report = describe(setting, file, &run, &result);
    int status = judge(call, file, &run, &result.outcome);
    if (!write_files(setting, &run, &result, &error))
        status = cli_bad_input("%s", error.text);
    replay_result_free(&result);
    return status;
}

static bool check_usage(const struct cli_call *call, struct error *error)
{
    if ((seeds || shrunk_path) && (call->world.on != WORLD_SIM || plugins.count > 1 || against))
        return error_set(error, "--seeds and --shrunk need the simulator, and compare nothing");
    if (plugins.count + (against != NULL) > 2)
        return error_set(error, "two runs can be compared, not more");
    if (plugins.count == 2 && (timeline_path || output))
        return error_set(error, "--timeline and -o describe one run: give one plugin");
    return true;
}

static bool check_fit(const struct job *job, struct error *error)
{
    if (job->native && (plugins.count || abi))
        return error_set(error, "the trace holds calls of the native API, which uses no plugin");
    if (shrunk_path && (job->level != JOB_CALLS || job->native))
        return error_set(error, "--shrunk needs a trace of a plugin's calls");
    if (job->level == JOB_CALLS &&
        (iterations > 1 || paced || warm || output || algorithm || protocol || channels))
        return error_set(error,
                         "calls are played as they were recorded; --iterations, --pace, --warm-up, "
                         "--algorithm, --protocol, --channels and -o need --level collectives");
    return true;
}

static bool inspect_plugins(const struct cli_call *call, struct replay_setting *setting,
                            struct error *error)
{
    setting->file_count = plugins.count ? plugins.count : 1;
    for (size_t i = 0; i < setting->file_count && !setting->job.native; i++) {
        struct plugin_file *file = &setting->files[i];
        if (!plugin_inspect(plugins.items[i], file, error))
            return false;
        if (abi && !plugin_file_exports(file, abi))
            return error_set(error, "%s does not export version %" PRIu64, file->path, abi);
        if (call->world.on == WORLD_SIM && !plugin_can_be_simulated(file))
            return error_set(
                error,
                "%s uses no libfabric, verbs or sockets, so the simulator cannot carry it; "
                "add --on live",
                file->path);
    }
    setting->files[0].is_ours |= setting->job.native;
    /* A foreign plugin goes first, so that the libfabric it was built for is the one loaded. */
    for (int ours = 0; call->world.on != WORLD_SIM && !setting->job.native && ours < 2; ours++)
        for (size_t i = 0; i < setting->file_count; i++)
            if (setting->files[i].is_ours == ours &&
                !plugin_prepare_live(&setting->files[i], error))
                return false;
    return true;
}

static bool make_plan(const struct cli_call *call, struct replay_setting *setting,
                      struct error *error)
{
    /* A live run has the default platform's choices, and so sends what a simulated one does. */
    if (!replay_platform(&call->world, &setting->platform, error))
        return false;
    struct nccl_settings settings = nccl_settings_of(&setting->platform), typed;
    settings.channels = channels ? (int)channels : settings.channels;
    if (!nccl_settings_parse(&typed, algorithm, protocol, error))
        return false;
    settings.algorithms = algorithm ? typed.algorithms : settings.algorithms;
    settings.protocols = protocol ? typed.protocols : settings.protocols;
    return setting->job.level == JOB_CALLS ||
           plan_build(&setting->plan, &setting->job, &settings, error);
}

static bool prepare(const struct cli_call *call, struct replay_setting *setting,
                    struct error *error)
{
    struct job_options wanted = {.ranks_per_node = ranks_per_node};
    if (level)
        wanted.level = strcmp(level, "calls") == 0 ? JOB_CALLS : JOB_COLLECTIVES;
    world_note_input(call->arguments[0]);
    return check_usage(call, error) &&
           (!against || (setting->earlier = report_load(against, error))) &&
           job_load(&setting->job, call->arguments[0], &wanted, error) &&
           check_fit(&setting->job, error) && make_plan(call, setting, error) &&
           inspect_plugins(call, setting, error);
}

static int run_all(const struct cli_call *call, struct replay_setting *setting)
{
    json_t *report = NULL;
    int status = run_once(call, setting, &setting->files[0], &report);
    if (status == CLI_OK && setting->file_count == 2) {
        setting->earlier = report;
        report = NULL;
        status = run_once(call, setting, &setting->files[1], &report);
    }
    /* What was played before a task was lost is still written. */
    if (status == CLI_BAD_INPUT && !(report && world_cluster_failure())) {
        json_decref(report);
        return status;
    }
    if (status == CLI_OK && setting->earlier)
        report_print_comparison(call->out, setting->earlier, report);
    else if (status == CLI_OK)
        report_print(call->out, report);
    if (setting->earlier) {
        json_object_del(setting->earlier, "against");
        json_object_set(report, "against", setting->earlier);
    }
    return cli_finish(call, report, status);
}

static int run(const struct cli_call *call)
{
    struct replay_setting setting = {0};
    struct error error;
    int status =
        prepare(call, &setting, &error) ? run_all(call, &setting) : cli_bad_input("%s", error.text);
    json_decref(setting.earlier);
    plan_free(&setting.plan);
    job_free(&setting.job);
    return status;
}

CLI_COMMAND(.name = "replay", .summary = "Run a trace, simulated or live, and check every byte",
            .arguments = "TRACE",
            .description =
                "Collectives become the messages that NCCL would send; recorded calls are made "
                "again as they were. Traffic inside a node does not use the plugin: the simulator "
                "models its time, and a live run passes only its signals.\n"
                "Where the trace holds measured times, the error against them is shown.",
            .min_arguments = 1, .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_NET | CLI_WORLD | CLI_JSON, .default_world = WORLD_SIM, .run = run);
