#include "traces/import/import.h"
#include "cli/cli.h"

#include <string.h>

static const char *output, *operation;
static uint64_t ranks, ranks_per_node;

static const struct cli_option options[] = {
    {"output", "TRACE", "the trace to write", .letter = 'o', .output = &output},
    {"ranks", "N", "the size of the job, where the input does not say", .count = &ranks, .min = 1,
     .max = TRACE_MAX_RANKS},
    {"ranks-per-node", "N", "how many ranks share a host, where the input does not say",
     .count = &ranks_per_node, .min = 1, .max = TRACE_MAX_RANKS},
    {"operation", "NAME",
     "what an nccl-tests table measured, such as scatter, where it does not say",
     .text = &operation},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard import slurm-1234.out -o job.trace", "an NCCL log or nccl-tests output"},
    {"railyard import dumps/ -o stuck.trace", "a folder of flight-recorder dumps"},
    {0},
};

static json_t *report_json(const struct import_report *report)
{
    json_t *skipped = json_object();
    for (int skip = 0; skip < SKIP_KINDS; skip++)
        json_object_set_new(skipped, import_skip_key(skip), json_integer(report->skipped[skip]));
    return json_pack("{ss sI sI sI sI sI so so}", "source", report->source, "files",
                     (json_int_t)report->files, "ranks", (json_int_t)report->ranks, "missing_ranks",
                     (json_int_t)report->silent_ranks, "collectives",
                     (json_int_t)report->collectives, "calls", (json_int_t)report->calls, "skipped",
                     skipped, "notes", cli_json_text(report->notes));
}

static int run(const struct cli_call *call)
{
    if (!output)
        return cli_bad_input("give the trace to write: -o TRACE");
    struct import_options choices = {.ranks = ranks, .ranks_per_node = ranks_per_node};
    if (operation)
        choices.op = trace_op_named(operation, strlen(operation));
    if (operation && (choices.op == TRACE_OP_UNKNOWN || choices.op > TRACE_SEND_RECV))
        return cli_bad_input("--operation %s: expected a collective, such as all_reduce",
                             operation);
    struct import_report report;
    struct error error;
    if (!import_paths((const char *const *)call->arguments, call->argument_count, output, &choices,
                      &report, &error))
        return cli_bad_input("%s", error.text);
    import_print_report(strcmp(output, "-") == 0 ? stderr : call->out, &report, output);
    return cli_finish(call, report_json(&report), CLI_OK);
}

CLI_COMMAND(.name = "import", .summary = "Read other tools' output as a trace",
            .arguments = "PATH... -o TRACE",
            .description =
                "Reads NCCL_DEBUG=INFO logs, nccl-tests output, PyTorch flight-recorder dumps and "
                "profiles, LTTng recordings, and the files that `railyard record` leaves. A path "
                "is a file, gzipped or not, a folder, or - for standard input. The kind is told "
                "from the content, and what is skipped is counted.",
            .min_arguments = 1, .max_arguments = CLI_ANY_NUMBER, .options = options,
            .examples = examples, .shared = CLI_JSON, .run = run);
