#include "traces/predict/predict.h"
#include "cli/cli.h"
#include "common/output.h"
#include "common/units.h"
#include "harness/plugin.h"
#include "traces/replay/replay.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *plot;
static struct consultation nccl;
static uint64_t nodes, ranks_per_node, iterations;

static const struct cli_option options[] = {
    {"nodes", "N", "so many nodes, with the same ranks on each (as in the input)", .count = &nodes,
     .min = 1, .max = PREDICT_MAX_RANKS},
    {"ranks-per-node", "N", "place the input's ranks so, whatever hosts it names",
     .count = &ranks_per_node, .min = 1, .max = JOB_MAX_RANKS},
    {"iterations", "N", "time a benchmark as nccl-tests does with -n N (as in the input)",
     .count = &iterations, .min = 1, .max = 1000000},
    {"nccl", "libnccl.so.2", "start that release, as plan does, and take its choices",
     .text = &nccl.library},
    {"plugin", "PLUGIN.so", "with --nccl: its net plugin (ours, or on InfiniBand and RoCE none)",
     .text = &nccl.plugin},
    {"plot", "FILE", "draw the times and their ranges, as SVG", .output = &plot},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard predict 4-nodes.log --platform ours.platform --nodes 64",
     "that benchmark on 64 nodes"},
    {"railyard predict profiles/ --platform p5 --fault slow-rail:rank=3:factor=4",
     "a training step, with one GPU's NICs slow"},
    {0},
};

static json_t *print_row(FILE *out, const struct predicted_row *row)
{
    const char *op = trace_op_name(row->op), *limit = limit_name(row->limit);
    const char *algorithm = schedule_algorithm_name(&row->schedule);
    const char *protocol = protocol_name(row->schedule.protocol);
    double ns = row->estimate.ns,
           busbw = ns > 0 ? row->bytes / ns * bus_factor(row->op, row->ranks) : 0;
    fprintf(out, "  %-14s %6d %12" PRIu64 " %9s %6s %11.1f %11.1f %11.1f %7.2f  %-12s", op,
            row->ranks, row->bytes, algorithm, protocol, ns / 1000, row->range.low_ns / 1000,
            row->range.high_ns / 1000, busbw, limit);
    json_t *item = json_pack(
        "{s:s, s:I, s:i, s:i, s:I, s:s, s:s, s:o, s:f, s:f, s:f, s:f, s:s}", "op", op, "bytes",
        (json_int_t)row->bytes, "ranks", row->ranks, "nodes", row->nodes, "count",
        (json_int_t)row->count, "algorithm", algorithm, "protocol", protocol, "channels",
        op_is_exchange(row->op) ? json_null() : json_integer(row->schedule.channels), "time_us",
        ns / 1000, "low_us", row->range.low_ns / 1000, "high_us", row->range.high_ns / 1000,
        "busbw", busbw, "limit", limit);
    if (row->measured.count) {
        double measured_ns = row_measured_ns(row), error = ns / measured_ns - 1;
        fprintf(out, " %11.1f %+6.1f%%", measured_ns / 1000, 100 * error);
        json_object_set_new(item, "measured_us", json_real(measured_ns / 1000));
        json_object_set_new(item, "error", json_real(error));
    }
    fputc('\n', out);
    return item;
}

static void print_rows(FILE *out, const struct prediction *prediction, json_t *report)
{
    bool measured = !isnan(prediction->median_error);
    fprintf(out, "# %-14s %6s %12s %9s %6s %11s %11s %11s %7s  %-12s%s\n", "operation", "ranks",
            "size (B)", "algo", "proto", "time us", "low us", "high us", "busbw", "limit",
            measured ? " measured us   error" : "");
    for (size_t i = 0; i < prediction->row_count; i++)
        json_array_append_new(json_object_get(report, "operations"),
                              print_row(out, &prediction->rows[i]));
    if (!measured)
        return;
    fprintf(out, "# Median error %.1f%%, worst %.1f%%; %.0f%% of the measured times are in range\n",
            100 * prediction->median_error, 100 * prediction->worst_error,
            100 * prediction->in_range);
    json_object_set_new(report, "median_error", json_real(prediction->median_error));
    json_object_set_new(report, "worst_error", json_real(prediction->worst_error));
    json_object_set_new(report, "in_range", json_real(prediction->in_range));
}

static void print_step(FILE *out, const struct prediction *prediction, json_t *report)
{
    const struct step_time *step = &prediction->step;
    fprintf(out, "# %s: %s (%s to %s), of which %.0f%% is exposed communication",
            step->steps ? "Step time" : "The whole trace", duration_text(step->ns).text,
            duration_text(prediction->step_range.low_ns).text,
            duration_text(prediction->step_range.high_ns).text, 100 * step->exposed);
    json_object_update_new(
        report, json_pack("{s:f, s:f, s:f, s:f, s:I}", "step_time_us", step->ns / 1000,
                          "step_low_us", prediction->step_range.low_ns / 1000, "step_high_us",
                          prediction->step_range.high_ns / 1000, "exposed_communication",
                          step->exposed, "steps", (json_int_t)step->steps));
    if (step->recorded_ns) {
        fprintf(out, "; as recorded, %s", duration_text(step->recorded_ns).text);
        json_object_set_new(report, "recorded_step_us", json_real(step->recorded_ns / 1000));
    }
    fputc('\n', out);
}

static void note(FILE *out, json_t *report, bool applies, const char *text)
{
    if (!applies)
        return;
    fprintf(out, "# Note: %s\n", text);
    json_array_append_new(json_object_get(report, "notes"), cli_json_text(text));
}

static json_t *print_report(FILE *out, const struct job *job, const struct platform *platform,
                            const struct prediction *prediction)
{
    json_t *report =
        json_pack("{s:o, s:i, s:i, s:[], s:[]}", "platform", cli_json_text(platform->name), "nodes",
                  prediction->nodes, "ranks", prediction->ranks, "operations", "notes");
    fprintf(out, "# Predicted for %d ranks on %d nodes of %s\n", prediction->ranks,
            prediction->nodes, platform->name);
    print_rows(out, prediction, report);
    if (prediction->has_steps)
        print_step(out, prediction, report);
    note(out, report, !platform->sweep_count,
         "this platform records no fit, so its figures are taken for guesses; see calibrate");
    note(out, report, job->nodes_guessed, JOB_GUESSED_NODES);
    struct error source;
    error_set(&source, "the choices are those of NCCL 2.%d.%d, with %s",
              platform->nccl_version / 100 % 100, platform->nccl_version % 100,
              nccl.plugin ? basename(nccl.plugin) : "its own transport");
    note(out, report, nccl.library, source.text);
    note(out, report, nccl.modelled,
         "where that NCCL could not be started or asked, as on over 128 ranks, our model of it "
         "chose");
    note(out, report, job->unsized, "operations without a kind, size or peer are left out");
    note(out, report, job->as_ring,
         "operations of an algorithm that is not modelled count as rings");
    note(out, report, prediction->has_steps && !prediction->step.sees_computation,
         "the trace shows no computation, so overlap with it cannot be told; a profile does");
    return report;
}

static bool read_faults(const struct cli_call *call, const struct job *job,
                        const struct platform *platform, struct fault_list *faults,
                        struct error *error)
{
    char cause[FAULT_ERROR_MAX];
    int hosts = nodes ? (int)nodes : job->node_count;
    for (const char *const *spec = call->world.faults; spec && *spec; spec++)
        if (!fault_list_parse(faults, *spec, cause))
            return error_set(error, "%s", cause);
    if (!fault_list_fits(faults, hosts * job->widest_node,
                         fault_rails(platform->nics, platform->gpus), cause))
        return error_set(error, "%s", cause);
    return site_faults_check(faults, platform, hosts, error);
}

static bool write_plot(const struct prediction *prediction, const struct platform *platform,
                       struct error *error)
{
    char title[128];
    snprintf(title, sizeof title, "%d nodes of %s", prediction->nodes, platform->name);
    FILE *file = output_open(plot, error);
    if (!file)
        return false;
    prediction_plot(file, prediction, title);
    return output_commit(file, error);
}

static int answer(const struct cli_call *call, const struct job *job,
                  const struct platform *platform)
{
    struct error error;
    struct fault_list faults = {0};
    struct prediction prediction;
    if (!read_faults(call, job, platform, &faults, &error) ||
        !predict(job,
                 &(struct predict_options){platform, nodes, &faults, nccl.library ? &nccl : NULL},
                 &prediction, &error))
        return cli_bad_input("%s", error.text);
    int status =
        plot && !write_plot(&prediction, platform, &error)
            ? cli_bad_input("%s", error.text)
            : cli_finish(call, print_report(call->out, job, platform, &prediction), CLI_OK);
    prediction_free(&prediction);
    return status;
}

static bool consult(const struct cli_call *call, struct platform *platform, struct error *error)
{
    static struct plugin_file ours;
    nccl.world = &call->world;
    if (!nccl.plugin && !platform_has_verbs(platform)) {
        if (!plugin_inspect(NULL, &ours, error))
            return false;
        nccl.plugin = ours.path;
    }
    return consult_platform(&nccl, platform, error);
}

static int run(const struct cli_call *call)
{
    struct error error;
    struct platform platform;
    struct job job;
    if (!call->world.platform)
        return cli_bad_input("give --platform: a built-in one, or a file from calibrate");
    if (nccl.plugin && !nccl.library)
        return cli_bad_input("--plugin needs --nccl; replay times a plugin's own traffic");
    if (!replay_platform(&call->world, &platform, &error) ||
        (nccl.library && !consult(call, &platform, &error)) ||
        !predict_load(&job, (const char *const *)call->arguments, call->argument_count,
                      ranks_per_node, &error))
        return cli_bad_input("%s", error.text);
    job.iterations = iterations ? (int)iterations : job.iterations;
    int status = answer(call, &job, &platform);
    consultation_free(&nccl);
    job_free(&job);
    return status;
}

CLI_COMMAND(
        .name = "predict", .summary = "Give a job's times on other machines, with a range",
        .arguments = "PATH...",
        .description =
            "Takes one job, as a trace or as import takes it. Each operation gets a time, a "
            "range that should hold four measurements in five, and what limits it. An "
            "application also gets its step time, and the share that is exposed communication.\n"
            "The times come from a quick model of what replay simulates. Trust them as far as "
            "calibrate has fitted the platform.",
        .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .options = options,
        .examples = examples, .shared = CLI_PLATFORM | CLI_FAULT | CLI_JSON,
        .default_world = WORLD_SIM, .run = run);
