#include "cli/cli.h"
#include "traces/recorder/recorder.h"

static struct recorder recorder;

static const struct cli_option options[] = {
    {"output", "TRACE", "the trace to write", .letter = 'o', .output = &recorder.output},
    {"plugin", "PLUGIN.so", "the net plugin to wrap; by default, the one that NCCL would load",
     .text = &recorder.plugin},
    {"old-nccl", NULL, "for NCCL 2.11 to 2.20, which take no path in NCCL_NET_PLUGIN",
     .flag = &recorder.by_suffix},
    {"limit", "SIZE", "the most that one process writes, at 48 bytes an event (4G)",
     .bytes = &recorder.limit, .min = 1 << 20, .max = (uint64_t)128 << 30},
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
    if (!recorder.output)
        return cli_bad_input("give the trace to write: -o TRACE");
    recorder.command = call->arguments;
    if (!recorder_run(&recorder, &error))
        return cli_bad_input("%s", error.text);
    struct import_report report;
    enum merge_result result = recorder_merge(&recorder, &report, &error);
    if (result == MERGE_DONE)
        import_print_report(stderr, &report, recorder.output);
    if (result == MERGE_FAILED)
        cli_failed("%s", error.text);
    if (recorder.status)
        return cli_failed("%s %s", recorder.command[0], recorder.ending);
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
