#include "traces/nccl/ranks.h"

#include "common/secret.h"
#include "harness/plugin.h"
#include "traces/collective/tuning.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FLOAT32 = 7,
    SUM = 0,
    BUFFER_BYTES = 4096, /* no kernel runs, so none is overrun */
    ESTIMATE_MAGIC = 0x74685283,
};

struct unique_id {
    char bytes[128];
};

/* ncclSimInfo_t. */
struct nccl_estimate {
    size_t size;
    unsigned magic, version;
    float microseconds;
};

struct nccl_member {
    struct rank *rank;
    const struct nccl_run *run;
    void *library, *comm, *buffer;
    int version;
};

static void *find(const struct nccl_member *member, const char *name)
{
    void *function = rank_library_symbol(member->rank, member->library, name);
    if (!function)
        rank_skip(member->rank, "%s is not NCCL: it has no %s", member->run->question->library,
                  name);
    return function;
}

static void require(const struct nccl_member *member, const char *name, int result)
{
    rank_advanced(member->rank);
    if (!result)
        return;
    const char *(*last_error)(void *) =
        rank_library_symbol(member->rank, member->library, "ncclGetLastError");
    const char *(*text_of)(int) = find(member, "ncclGetErrorString");
    const char *cause = last_error ? last_error(NULL) : "";
    rank_fail(member->rank, "NCCL starts", "%s fails: %s", name, *cause ? cause : text_of(result));
}

/* Calls NCCL's function of that name, with the parameters that the arguments' types imply. */
#define CALL(member, name, ...)                                                                    \
    require(member, #name, ((int (*)())find(member, #name))(__VA_ARGS__))

#pragma GCC diagnostic ignored "-Wstrict-prototypes"

static void enqueue(const struct nccl_member *member, const struct nccl_choice *choice)
{
    void *buffer = member->buffer, *comm = member->comm, *stream = NULL;
    size_t parts = op_is_split_by_member(choice->op) ? rank_count(member->rank) : 1;
    size_t count = MAX(choice->bytes / sizeof(float) / parts, 1);
    if (choice->op == TRACE_ALL_GATHER)
        CALL(member, ncclAllGather, buffer, buffer, count, FLOAT32, comm, stream);
    else if (choice->op == TRACE_REDUCE_SCATTER)
        CALL(member, ncclReduceScatter, buffer, buffer, count, FLOAT32, SUM, comm, stream);
    else if (choice->op == TRACE_BROADCAST)
        CALL(member, ncclBroadcast, buffer, buffer, count, FLOAT32, 0, comm, stream);
    else if (choice->op == TRACE_REDUCE)
        CALL(member, ncclReduce, buffer, buffer, count, FLOAT32, SUM, 0, comm, stream);
    else
        CALL(member, ncclAllReduce, buffer, buffer, count, FLOAT32, SUM, comm, stream);
}

/* NCCL may make connections for this too, in which every rank must join. */
static double estimate_us(const struct nccl_member *member, const struct nccl_choice *choice)
{
    struct nccl_estimate estimate = {sizeof estimate, ESTIMATE_MAGIC, member->version};
    if (!rank_library_symbol(member->rank, member->library, "ncclGroupSimulateEnd"))
        return 0;
    CALL(member, ncclGroupStart, NULL);
    enqueue(member, choice);
    CALL(member, ncclGroupSimulateEnd, &estimate);
    return estimate.microseconds;
}

static uint64_t log_size(const struct nccl_member *member)
{
    struct stat status;
    return fstat(member->run->logs[0].fd, &status) ? 0 : status.st_size;
}

static void list_new_variables(char *const *before, size_t count, char *list, size_t size)
{
    for (char **variable = environ; *variable; variable++) {
        size_t i = 0, used = strlen(list);
        while (i < count && strcmp(before[i], *variable) != 0)
            i++;
        if (i < count || strncmp(*variable, "NCCL_", 5) != 0 || may_be_secret(*variable))
            continue;
        const char *own = strstr(*variable, "=/proc/self/"); /* would differ from run to run */
        snprintf(list + used, size - used, "%.*s%s\n", own ? (int)(own - *variable) : INT_MAX,
                 *variable, own ? "=(a file that it wrote)" : "");
    }
}

/* Before 2.21, and in 2.27, the variable holds the middle of a file's name, for the dynamic linker
 * to find. */
static void name_plugin_by_suffix(const struct nccl_member *member)
{
    char path[PATH_MAX], suffix[NAME_MAX + 1] = "", folders[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s", getenv("NCCL_NET_PLUGIN") ?: "");
    char *file = basename(path);
    if (fnmatch("libnccl-net-?*.so", file, 0) == 0)
        snprintf(suffix, sizeof suffix, "%.*s", (int)(strlen(file) - strlen("libnccl-net-.so")),
                 file + strlen("libnccl-net-"));
    else if (strcmp(file, "libnccl-net.so") != 0)
        rank_skip(member->rank,
                  "this NCCL loads only a plugin named libnccl-net.so or "
                  "libnccl-net-NAME.so, and not %s",
                  file);
    *file = '\0';
    snprintf(folders, sizeof folders, "%s:%s", path, getenv("LD_LIBRARY_PATH") ?: "");
    setenv("LD_LIBRARY_PATH", folders, true);
    setenv("NCCL_NET_PLUGIN", suffix, true);
}

static void join(struct nccl_member *member)
{
    struct unique_id id = {0};
    if (rank_index(member->rank) == 0)
        CALL(member, ncclGetUniqueId, &id);
    for (int to = 1; rank_index(member->rank) == 0 && to < rank_count(member->rank); to++)
        rank_send(member->rank, to, &id, sizeof id);
    if (rank_index(member->rank) > 0)
        rank_receive(member->rank, 0, &id, sizeof id);
    CALL(member, ncclCommInitRank, &member->comm, rank_count(member->rank), id,
         rank_index(member->rank));
}

/* NCCL logs it nowhere. The plugin is the copy that NCCL has started. */
static double plugin_latency_us(const struct nccl_member *member)
{
    struct error ignored;
    struct plugin_properties properties;
    const char *path = member->run->question->plugin;
    struct plugin *plugin =
        path && !rank_index(member->rank) ? plugin_open(member->rank, path, 0, &ignored) : NULL;
    int devices = 0;
    bool known = plugin && plugin_has(plugin, "devices") && !plugin_devices(plugin, &devices) &&
                 devices && !plugin_properties(plugin, 0, 0, &properties);
    return known ? properties.latency : 0;
}

static void start(struct nccl_member *member)
{
    struct rank *rank = member->rank;
    struct error error;
    setenv("NCCL_DEBUG", rank_node(rank) ? "WARN" : "INFO", true);
    setenv("NCCL_DEBUG_FILE",
           rank_node(rank) ? "/dev/null" : member->run->logs[rank_index(rank)].path, true);
    member->library = rank_library_open(rank, member->run->question->library, &error);
    if (!member->library)
        rank_skip(rank, "%s", error.text);
    CALL(member, ncclGetVersion, &member->version);
    if (member->run->question->plugin && (member->version < 22100 || member->version / 100 == 227))
        name_plugin_by_suffix(member);

    size_t count = 0;
    while (environ[count])
        count++;
    char **before = rank_alloc(rank, RANK_HOST, count * sizeof *before);
    memcpy(before, environ, count * sizeof *before);
    join(member);

    struct nccl_start started = {member->version, plugin_latency_us(member),
                                 .log_size = log_size(member)};
    list_new_variables(before, count, started.variables, sizeof started.variables);
    rank_result(rank, &started, sizeof started);
}

void nccl_rank(struct rank *rank, void *argument)
{
    struct nccl_member member = {rank, argument,
                                 .buffer = rank_alloc(rank, RANK_DEVICE, BUFFER_BYTES)};
    const struct nccl_question *question = member.run->question;
    start(&member);
    for (size_t i = 0; i < question->count; i++) {
        struct nccl_launch launch = {0};
        enqueue(&member, &question->choices[i]);
        rank_counter(rank, "kernel_blocks", &launch.blocks);
        launch.estimate_us = estimate_us(&member, &question->choices[i]);
        launch.log_size = log_size(&member);
        rank_result(rank, &launch, sizeof launch);
    }
    /* NCCL's proxies wait for kernels that never ran, so nothing could be closed in good order. */
    rank_barrier(rank);
    rank_die(rank);
}
