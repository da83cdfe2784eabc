#include "traces/nccl/ask.h"

#include "common/secret.h"
#include "common/units.h"
#include "harness/plugin.h"
#include "traces/collective/tuning.h"
#include "traces/job/store.h"
#include "traces/nccl/ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RANK_BYTES (110 * MIB)

bool nccl_can_choose(enum trace_op op)
{
    return op_is_all_reduce(op) || op_is_split_by_member(op) || op == TRACE_BROADCAST ||
           op == TRACE_REDUCE;
}

static bool check(const struct world_options *world, const struct nccl_question *question,
                  struct platform *platform, struct error *error)
{
    int64_t ranks = (int64_t)question->nodes * question->ranks_per_node;
    if (!platform_load(platform, world->platform ?: WORLD_DEFAULT_PLATFORM, error->text,
                       sizeof error->text))
        return false;
    if (!*platform->gpu)
        return error_set(error,
                         "the platform %s does not say what kind of GPU it has: add a line "
                         "such as 'gpu = hopper' to a file with it as its base",
                         platform->name);
    if (question->ranks_per_node > platform->gpus)
        return error_set(error, "NCCL takes one rank for each GPU, and %s has %d of them",
                         platform->name, platform->gpus);
    if (ranks < 2 || ranks > NCCL_MOST_RANKS)
        return error_set(error, "NCCL is started on 2 to %d ranks, and those machines have %lld",
                         NCCL_MOST_RANKS, (long long)ranks);
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (ranks * RANK_BYTES > memory)
        return error_set(error, "NCCL may need %s on so many ranks, and this machine has %s",
                         size_text(ranks * RANK_BYTES).text, size_text(memory).text);
    return true;
}

/* The first rank's comes first, so the sizes that it noted are places in the whole. */
static char *gather_logs(const struct nccl_run *run, int count)
{
    size_t size = 0, used = 0;
    for (int i = 0; i < count; i++)
        size += lseek(run->logs[i].fd, 0, SEEK_END);
    char *text = store_zeroed(size + 1, 1);
    for (int i = 0; i < count; i++) {
        ssize_t got = pread(run->logs[i].fd, text + used, size - used, 0);
        used += got > 0 ? got : 0;
        close(run->logs[i].fd);
    }
    secrets_mask(text);
    return text;
}

static void read_answer(const struct nccl_question *question, const struct world_result *result,
                        struct nccl_answer *answer)
{
    const struct nccl_start *start = result->data;
    const struct nccl_launch *launches = (const struct nccl_launch *)(start + 1);
    answer->version = start->version;
    answer->latency_us = start->latency_us;
    memcpy(answer->variables, start->variables, sizeof answer->variables);
    nccl_setup_read(&answer->setup, answer->log, question->ranks_per_node);
    for (size_t i = 0; i < question->count; i++) {
        struct nccl_choice *choice = &question->choices[i];
        nccl_choice_read(answer->log + (i ? launches[i - 1].log_size : start->log_size),
                         answer->log + launches[i].log_size, &choice->algorithm, &choice->protocol);
        choice->channels = (int)launches[i].blocks;
        choice->estimate_us = launches[i].estimate_us;
    }
}

static enum nccl_result judge(const struct world_outcome *outcome, struct error *error)
{
    if (outcome->verdict == WORLD_PASSED)
        return NCCL_ANSWERED;
    /* The simulator's usual advice is of no use without a GPU. */
    const char *advice = strstr(outcome->observed, ". Run it with");
    error_set(error, "%.*s%s%s", advice ? (int)(advice - outcome->observed) : INT_MAX,
              outcome->observed, *outcome->detail ? "\n" : "", outcome->detail);
    return world_verdict_is_failure(outcome->verdict) ? NCCL_FAILED : NCCL_NO_VERDICT;
}

/* A plugin that only NCCL can find is taken to suit the platform. */
static bool choose_interface(const struct platform *platform, const char *plugin,
                             enum sim_interface *interface, struct error *error)
{
    struct plugin_file file;
    const char *named = getenv("NCCL_NET_PLUGIN");
    *interface = platform_has_verbs(platform)          ? SIM_VERBS
                 : named && strcmp(named, "none") != 0 ? SIM_LIBFABRIC
                                                       : SIM_SOCKETS;
    if (plugin && !plugin_inspect(plugin, &file, error))
        return false;
    if (plugin)
        *interface = plugin_interface(&file, NULL);
    return true;
}

enum nccl_result nccl_ask(const struct world_options *world, const struct nccl_question *question,
                          struct nccl_answer *answer, struct error *error)
{
    struct platform platform;
    struct world_options options = *world;
    *answer = (struct nccl_answer){0};
    if (!check(world, question, &platform, error) ||
        !choose_interface(&platform, question->plugin, &options.interface, error))
        return NCCL_NO_VERDICT;
    char plugin[PATH_MAX + 32];
    snprintf(plugin, sizeof plugin, "NCCL_NET_PLUGIN=%s%s",
             question->plugin && !strchr(question->plugin, '/') ? "./" : "",
             question->plugin ?: getenv("NCCL_NET_PLUGIN") ?: "none");
    options.on = WORLD_SIM;
    options.faults = NULL;
    options.idle_kernels = true;
    options.ranks = question->nodes * question->ranks_per_node;
    options.ranks_per_node = question->ranks_per_node;
    options.stall_ns = 30 * SECOND;
    options.spin_ns = 120 * SECOND; /* its search of a topology makes no calls */
    /* Only the first bears on a choice. The last two would speak of the real host. */
    options.environment = (const char *[]){plugin,
                                           "NCCL_DEBUG_SUBSYS=INIT,GRAPH,TUNING,NET,ENV,NVLS",
                                           "NCCL_RAS_ENABLE=0",
                                           "NCCL_COMM_ID",
                                           "NCCL_HOSTID",
                                           NULL};

    struct nccl_run run = {question};
    struct world_outcome outcome;
    int logs = 0;
    while (logs < question->ranks_per_node && temporary_open(&run.logs[logs], error))
        logs++;
    bool ran =
        logs == question->ranks_per_node && world_run(&options, nccl_rank, &run, &outcome, error);
    answer->log = gather_logs(&run, logs);
    if (!ran)
        return NCCL_NO_VERDICT;
    enum nccl_result result = judge(&outcome, error);
    if (result == NCCL_ANSWERED)
        read_answer(question, &outcome.results[0], answer);
    world_outcome_free(&outcome);
    return result;
}

bool nccl_took_plugin(const struct nccl_question *question, const struct nccl_answer *answer,
                      struct error *error)
{
    const char *network = answer->setup.network;
    return !question->plugin || (strcmp(network, "Socket") != 0 && strcmp(network, "IB") != 0) ||
           error_set(error,
                     "NCCL did without %s, and took its own %s transport; plan --log tells why",
                     question->plugin, network);
}
