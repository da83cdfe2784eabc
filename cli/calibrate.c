#include "traces/calibrate/calibrate.h"
#include "cli/cli.h"
#include "common/output.h"
#include "harness/plugin.h"
#include "traces/calibrate/fit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *output, *plot, *plugin;
static uint64_t ranks_per_node;
static bool all_sizes;

static const struct cli_option options[] = {
    {"output", "FILE", "the platform file to write", 'o', .output = &output},
    {"all-sizes", NULL, "fit every size, and keep none to judge the fit by", .flag = &all_sizes},
    {"plot", "FILE", "draw simulated against measured times, as SVG", .output = &plot},
    {"plugin", "PLUGIN.so", "the plugin to simulate (ours)", .text = &plugin},
    {"ranks-per-node", "N", "place the ranks so, whatever hosts the trace names",
     .count = &ranks_per_node, .min = 1, .max = JOB_MAX_RANKS},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard calibrate nccl-tests.jsonl --platform p4d -o ours.platform", "fit a cluster"},
    {"railyard replay job.jsonl --platform ours.platform", "predict another job on it"},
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
    fprintf(out, "# %-14s %12s %5s %6s %12s %12s %7s\n", "operation", "size (B)", "algo", "proto",
            "measured us", "simulated us", "error");
    for (size_t i = 0; i < calibration->point_count; i++) {
        const struct calibration_point *point = &calibration->points[i];
        const char *op = trace_op_name(point->shape->op);
        fprintf(out, "  %-14s %12" PRIu64 " %5s %6s %12.2f %12.2f %+6.1f%%%s%s\n", op,
                point->shape->bytes,
                op_is_exchange(point->shape->op) ? "p2p"
                                                 : algorithm_name(point->schedule.algorithm),
                protocol_name(point->schedule.protocol), point->measured_ns / 1000,
                point->simulated_ns / 1000, 100 * point_error(point),
                point->held_out ? "  held out" : "", point->estimated ? "  estimated" : "");
        json_array_append_new(points, json_pack("{s:s, s:I, s:f, s:f, s:f, s:b, s:b}", "op", op,
                                                "bytes", (json_int_t)point->shape->bytes,
                                                "measured_us", point->measured_ns / 1000, "time_us",
                                                point->simulated_ns / 1000, "error",
                                                point_error(point), "held_out", point->held_out,
                                                "estimated", point->estimated));
    }
    return points;
}

static json_t *print_figures(FILE *out, const struct platform *base, const struct platform *fitted)
{
    json_t *figures = json_object();
    fprintf(out, "#\n# %-18s %10s %10s\n", "figure", base->name, "fitted");
    for (int i = 0; i < FIT_FIGURES; i++) {
        fprintf(out, "  %-18s %10g %10g\n", fit_figures[i].key, figure_value(base, i),
                figure_value(fitted, i));
        json_object_set_new(figures, fit_figures[i].key, json_real(figure_value(fitted, i)));
    }
    fprintf(out, "#\n# Where the trace does not say: algorithm %s, protocol %s\n",
            choice(fitted->nccl_algorithm), choice(fitted->nccl_protocol));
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
    snprintf(calibration->platform.name, sizeof calibration->platform.name, "%.50s-fitted",
             base->name);
    if (!write_files(calibration, basename(call->arguments[0]), &error))
        return cli_bad_input("%s", error.text);
    FILE *out = strcmp(output, "-") == 0 ? stderr : call->out;
    json_t *points = print_points(out, calibration);
    json_t *figures = print_figures(out, base, &calibration->platform);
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

static int run(const struct cli_call *call)
{
    if (!output || !call->world.platform)
        return cli_bad_input("give %s",
                             output ? "--platform NAME, the nearest one to start from" : "-o FILE");
    struct error error;
    struct platform base;
    struct plugin_file file;
    struct job job;
    struct job_options wanted = {JOB_COLLECTIVES, ranks_per_node};
    if (!replay_platform(&call->world, &base, &error) || !plugin_inspect(plugin, &file, &error) ||
        !job_load(&job, call->arguments[0], &wanted, &error))
        return cli_bad_input("%s", error.text);
    if (job.nodes_guessed)
        fputs("railyard calibrate: " JOB_GUESSED_NODES "\n", stderr);
    struct replay_options replay = {.world = call->world,
                                    .plugin = file.path,
                                    .warm = true,
                                    .iterations = 1,
                                    .platform = &base};
    struct calibration calibration;
    int status;
    if (calibrate(&job, &replay, !all_sizes, &calibration, &error))
        status = report(call, &base, &calibration);
    else if (calibration.failed)
        status = cli_failed("%s", error.text);
    else
        status = cli_bad_input("%s: %s", call->arguments[0], error.text);
    calibration_free(&calibration);
    job_free(&job);
    return status;
}

CLI_COMMAND(.name = "calibrate", .summary = "Fit a platform to a trace's measured times",
            .arguments = "TRACE",
            .description =
                "Starts from --platform, which gives the GPUs and NICs of a node, and fits eight "
                "figures of the wire and the GPU. With 16 sizes or more, every second one is kept "
                "from the fit, and the error on those is shown. The times are those of a replay on "
                "the simulator, or above 4 GiB of traffic a quicker estimate of it.",
            .min_arguments = 1, .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_PLATFORM | CLI_PROVIDER | CLI_SEED | CLI_JSON, .default_world = WORLD_SIM,
            .run = run);
