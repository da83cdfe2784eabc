#include "traces/calibrate/calibrate.h"
#include "cli/cli.h"
#include "common/output.h"
#include "harness/plugin.h"
#include "traces/calibrate/fit.h"
#include "traces/replay/replay.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

static const char *output, *plot, *plugin;
static uint64_t ranks_per_node;
static bool all_sizes;

static const struct cli_option options[] = {
    {"output", "FILE", "the platform file to write", 'o', .output = &output},
    {"all-sizes", NULL, "fit every size, and keep none to judge the fit by", .flag = &all_sizes},
    {"plot", "FILE", "draw predicted against measured times, as SVG", .output = &plot},
    {"plugin", "PLUGIN.so", "judge the fit by a full simulation with this plugin", .text = &plugin},
    {"ranks-per-node", "N", "place the ranks so, whatever hosts the trace names",
     .count = &ranks_per_node, .min = 1, .max = JOB_MAX_RANKS},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard calibrate 2-nodes.log 4-nodes.log --platform p4d -o ours.platform", "fit a cluster"},
    {"railyard predict 4-nodes.log --platform ours.platform --nodes 64", "predict a larger one"},
    {0},
};

static json_t *fraction(double value)
{
    return isnan(value) ? json_null() : json_real(value);
}

static const char *choice(const char *pinned)
{
    return *pinned ? pinned : "as NCCL chooses";
}

static json_t *print_points(FILE *out, const struct calibration *calibration)
{
    json_t *points = json_array();
    fprintf(out, "# %-14s %5s %12s %9s %6s %12s %12s %7s\n", "operation", "nodes", "size (B)",
            "algo", "proto", "measured us", "predicted us", "error");
    for (size_t i = 0; i < calibration->point_count; i++) {
        const struct calibration_point *point = &calibration->points[i];
        const char *op = trace_op_name(point->shape->op);
        fprintf(out, "  %-14s %5d %12" PRIu64 " %9s %6s %12.2f %12.2f %+6.1f%%%s%s\n", op,
                point->nodes, point->shape->bytes, schedule_algorithm_name(&point->schedule),
                protocol_name(point->schedule.protocol), point->measured_ns / 1000,
                point->estimate.ns / 1000, 100 * point_error(point),
                point->held_out ? "  held out" : "", point->replayed ? "  replayed" : "");
        json_array_append_new(
            points,
            json_pack("{s:s, s:i, s:i, s:I, s:f, s:f, s:f, s:b, s:b}", "op", op, "nodes",
                      point->nodes, "ranks", point->ranks, "bytes", (json_int_t)point->shape->bytes,
                      "measured_us", point->measured_ns / 1000, "time_us",
                      point->estimate.ns / 1000, "error", point_error(point), "held_out",
                      point->held_out, "estimated", !point->replayed));
    }
    return points;
}

static void print_choices(FILE *out, const struct platform *fitted)
{
    int release = fitted->nccl_version ?: NCCL_USUAL_VERSION;
    fprintf(out, "#\n# Where a trace does not say: NCCL 2.%d%s, algorithm %s, protocol %s\n",
            release / 100 % 100, fitted->nccl_ll128 ? "" : " without LL128",
            choice(fitted->nccl_algorithm), choice(fitted->nccl_protocol));
    if (fitted->nccl_latency_us)
        fprintf(out, "# The plugin tells NCCL of a latency of %g us\n", fitted->nccl_latency_us);
    if (fitted->nccl_channels)
        fprintf(out, "# NCCL has %d channels\n", fitted->nccl_channels);
}

static json_t *print_figures(FILE *out, const struct platform *base, const struct platform *fitted)
{
    json_t *figures = json_object();
    fprintf(out, "#\n# %-18s %10s %10s\n", "figure", "given", "fitted");
    for (int i = 0; i < FIT_FIGURES; i++) {
        fprintf(out, "  %-18s %10g %10g\n", fit_figures[i].key, figure_value(base, i),
                figure_value(fitted, i));
        json_object_set_new(figures, fit_figures[i].key, json_real(figure_value(fitted, i)));
    }
    print_choices(out, fitted);
    return figures;
}

static void print_errors(FILE *out, const struct calibration *calibration)
{
    fprintf(out, "# Median error: %.1f%% on the fitted sizes", 100 * calibration->fitted_error);
    if (isnan(calibration->held_out_error))
        fputs(", and none was held out", out);
    else
        fprintf(out, ", %.1f%% on those held out", 100 * calibration->held_out_error);
    fprintf(out, "; worst %.1f%%\n", 100 * calibration->worst_error);
}

static bool write_files(const struct calibration *calibration, const char *title,
                        struct error *error)
{
    FILE *file = output_open(output, error);
    if (!file)
        return false;
    fputs("# Fitted by railyard calibrate.\n", file);
    print_errors(file, calibration);
    platform_write(&calibration->platform, file);
    if (!output_commit(file, error))
        return false;
    if (!plot || !(file = output_open(plot, error)))
        return !plot;
    calibration_plot(file, calibration, title);
    return output_commit(file, error);
}

static int report(const struct cli_call *call, const struct platform *base,
                  struct calibration *calibration)
{
    struct error error;
    snprintf(calibration->platform.name, sizeof calibration->platform.name, "%.*s-fitted",
             (int)MIN(strcspn(base->name, "."), 50), base->name);
    char title[PATH_MAX];
    snprintf(title, sizeof title, "%s%s", basename(call->arguments[0]),
             call->argument_count > 1 ? " and others" : "");
    if (!write_files(calibration, title, &error))
        return cli_bad_input("%s", error.text);
    FILE *out = strcmp(output, "-") == 0 ? stderr : call->out;
    json_t *points = print_points(out, calibration);
    json_t *figures = print_figures(out, base, &calibration->platform);
    if (calibration->guessed)
        fprintf(out, "# No --platform was given. Taken for a node: gpus = %d, nics = %d\n",
                calibration->platform.gpus, calibration->platform.nics);
    print_errors(out, calibration);
    if (calibration->point_count < FIT_FIGURES)
        fputs(
            "# Note: there are fewer sizes than figures, so this fit says little of other sizes\n",
            out);
    return cli_finish(call,
                      json_pack("{s:o, s:o, s:f, s:o, s:s, s:s, s:o}", "fitted_error",
                                fraction(calibration->fitted_error), "held_out_error",
                                fraction(calibration->held_out_error), "worst_error",
                                calibration->worst_error, "figures", figures, "algorithm",
                                calibration->platform.nccl_algorithm, "protocol",
                                calibration->platform.nccl_protocol, "operations", points),
                      CLI_OK);
}

static int verify(const struct cli_call *call, struct runs *runs, struct calibration *calibration)
{
    struct error error;
    struct plugin_file file;
    if (!plugin_inspect(plugin, &file, &error))
        return cli_bad_input("%s", error.text);
    struct replay_options replay = {
        .world = call->world, .plugin = file.path, .warm = true, .iterations = 1};
    bool failed = false;
    if (calibration_replay(calibration, runs, &replay, &failed, &error))
        return CLI_OK;
    return failed ? cli_failed("%s", error.text) : cli_bad_input("%s", error.text);
}

static int fit(const struct cli_call *call, struct runs *runs)
{
    struct error error;
    struct platform base;
    if (call->world.platform && !replay_platform(&call->world, &base, &error))
        return cli_bad_input("%s", error.text);
    bool guessed = false;
    for (int i = 0; i < call->argument_count; i++)
        if (!runs_add(runs, call->arguments[i], ranks_per_node, &error))
            return cli_bad_input("%s", error.text);
    for (size_t i = 0; i < runs->count; i++)
        guessed |= runs->jobs[i].nodes_guessed;
    if (guessed)
        fputs("railyard calibrate: " JOB_GUESSED_NODES "\n", stderr);
    if (!call->world.platform)
        base = start_guessed(runs);
    struct calibration calibration;
    calibrate(runs, &base, !call->world.platform, !all_sizes, &calibration);
    int status = plugin ? verify(call, runs, &calibration) : CLI_OK;
    if (status == CLI_OK)
        status = report(call, &base, &calibration);
    calibration_free(&calibration);
    return status;
}

static int run(const struct cli_call *call)
{
    if (!output)
        return cli_bad_input("give -o FILE");
    struct runs runs = {0};
    int status = fit(call, &runs);
    runs_free(&runs);
    return status;
}

CLI_COMMAND(
        .name = "calibrate", .summary = "Fit a platform to the measured times of some runs",
        .arguments = "PATH...",
        .description =
            "Each path is a run: a trace, or whatever import takes. A folder of nccl-tests logs "
            "gives one run for each. Give two or three node counts, and every collective that "
            "you will ask about.\n"
            "Starts from --platform, which gives the GPUs and NICs of a node, or else from what "
            "the runs show. It fits the "
            "figures of the wire, the GPU and NCCL's proxy. Of a lone run with 16 sizes or more, "
            "every second one is kept from the fit, and the error on those is shown.",
        .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .options = options,
        .examples = examples, .shared = CLI_PLATFORM | CLI_PROVIDER | CLI_SEED | CLI_JSON,
        .default_world = WORLD_SIM, .run = run);
