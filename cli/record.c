#include "cli/cli.h"
#include "traces/launch/launch.h"

static struct launch launch;

static const struct cli_option options[] = {
    {"output", "TRACE", "the trace to write", .letter = 'o', .output = &launch.output},
    {"plugin", "PLUGIN.so", "the net plugin to wrap; by default, the one that NCCL would load",
     .text = &launch.plugin},
    {"old-nccl", NULL, "for NCCL 2.11 to 2.20, which take no path in NCCL_NET_PLUGIN",
     .flag = &launch.by_suffix},
    {"limit", "SIZE", "the most that one process writes, at 48 bytes an event (4G)",
     .bytes = &launch.limit, .min = 1 << 20, .max = (uint64_t)128 << 30},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard record -o job.trace -- torchrun --nproc-per-node 8 train.py", "on one host"},
    {"srun railyard record -o /shared/job.trace -- python train.py", "on a cluster"},
    {0},
};

static int run(const struct cli_call *call)
{
    struct error error;
    if (!launch.output)
        return cli_bad_input("give the trace to write: -o TRACE");
    launch.command = call->arguments;
    if (!launch_run(&launch, &error))
        return cli_bad_input("%s", error.text);
    struct import_report report;
    enum merge_result result = launch_merge(&launch, &report, &error);
    if (result == MERGE_DONE)
        import_print_report(stderr, &report, launch.output);
    if (result == MERGE_FAILED)
        cli_failed("%s", error.text);
    if (launch.status)
        return cli_failed("%s %s", launch.command[0], launch.ending);
    return result == MERGE_FAILED ? CLI_FAILED : CLI_OK;
}

CLI_COMMAND(.name = "record", .summary = "Record a real job's traffic as a trace",
            .arguments = "-o TRACE -- COMMAND...",
            .description =
                "Runs the command with a wrapper around its NCCL net plugin, or around the native "
                "API. Sizes, peers and times are recorded, never payload.\n"
                "Each process writes its own file in TRACE.parts, and they merge when the job "
                "ends. While it hangs, or after it was killed, `railyard show TRACE` reads them.",
            .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .arguments_are = CLI_ARE_A_COMMAND,
            .options = options, .examples = examples, .run = run);
