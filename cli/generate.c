#include "traces/generate/generate.h"
#include "cli/cli.h"
#include "traces/job/job.h"

#include <string.h>

#define NOT_GIVEN UINT64_MAX

static const char *output;
static struct generate_options wanted = {
    .ranks_per_node = 1, .bytes = NOT_GIVEN, .factor = 2, .steps = 1, .algorithm = "ring"};

static const struct cli_option options[] = {
    {"output", "TRACE", "the trace to write", 'o', .output = &output},
    {"ranks", "N", "how many ranks", .count = &wanted.ranks, .min = 1, .max = JOB_MAX_RANKS},
    {"bytes", "SIZE", "the size, as nccl-tests counts it", .bytes = &wanted.bytes,
     .max = JOB_MAX_BYTES},
    {"max-bytes", "SIZE", "repeat with growing sizes up to this one", .bytes = &wanted.max_bytes,
     .max = JOB_MAX_BYTES},
    {"factor", "N", "from one size to the next (2)", .count = &wanted.factor, .min = 2,
     .max = 1024},
    {"steps", "N", "how often to repeat each size (1)", .count = &wanted.steps, .min = 1,
     .max = 100000},
    {"algorithm", "ring|tree|auto", "of an all-reduce; auto chooses as NCCL does (ring)",
     .text = &wanted.algorithm},
    {"protocol", "ll|ll128|simple|auto", "auto chooses as NCCL does (auto)",
     .text = &wanted.protocol},
    {"channels", "N", "the most channels to use (as NCCL would on the platform)",
     .count = &wanted.channels, .min = 1, .max = JOB_MAX_CHANNELS},
    {"ranks-per-node", "N", "ranks that share a node (1)", .count = &wanted.ranks_per_node,
     .min = 1, .max = JOB_MAX_RANKS},
    {"root", "RANK", "of a broadcast, reduce, gather or scatter (0)", .count = &wanted.root},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard generate all_reduce --ranks 16 --ranks-per-node 8 --bytes 64M -o ring.jsonl",
     "one all-reduce on two nodes"},
    {"railyard generate all_gather --ranks 4 --bytes 1K --max-bytes 1G -o sweep.jsonl",
     "every size, as nccl-tests would"},
    {"railyard generate pipeline --ranks 8 --bytes 4M --steps 3 -o pipeline.jsonl",
     "three steps of a pipeline of eight stages"},
    {0},
};

static int run(const struct cli_call *call)
{
    wanted.operation = call->arguments[0];
    if (wanted.bytes == NOT_GIVEN && strcmp(wanted.operation, "barrier") == 0)
        wanted.bytes = 0;
    if (!wanted.ranks || wanted.bytes == NOT_GIVEN || !output)
        return cli_bad_input("give %s", !wanted.ranks ? "--ranks N"
                                        : output      ? "--bytes SIZE"
                                                      : "-o TRACE");
    struct error error;
    return generate_trace(output, &wanted, &error) ? CLI_OK : cli_bad_input("%s", error.text);
}

CLI_COMMAND(.name = "generate", .summary = "Write a synthetic trace", .arguments = "OPERATION",
            .description =
                "OPERATION is a collective: all_reduce, all_gather, reduce_scatter, broadcast, "
                "reduce, all_to_all, gather, scatter, send_recv or barrier.\n"
                "Or it is one step of a training job: data_parallel (--bytes is a bucket of "
                "gradients), pipeline (a microbatch's activations) or expert (the tokens of one "
                "rank, spread unevenly).",
            .min_arguments = 1, .max_arguments = 1, .arguments_are = CLI_ARE_WORDS,
            .options = options, .examples = examples, .run = run);
