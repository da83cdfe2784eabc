#include "conformance/gin/tuning.h"

#include "common/units.h"

#include <float.h>
#include <string.h>

enum {
    TREE,
    RING,
    NVLS = 4,
    NVLS_TREE,
    PAT,
};

enum {
    ALL_GATHER = 2,
    REDUCE_SCATTER,
    ALL_REDUCE,
};

enum {
    SIMPLE = 2,
    ENTRIES = NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS,
    CHANNELS = 8,
    CHUNK_BYTES = 512 * KIB,
};

static const struct limit {
    const char *words;
    bool only_simple, only_ring, nvls;
} limits[] = {
    {"", .nvls = true},
    {", with no NVLS"},
    {", with NCCL_PROTO=Simple", .only_simple = true, .nvls = true},
    {", with NCCL_ALGO=Ring", .only_ring = true},
};

const char *tuning_function_name(int function)
{
    return (const char *[]){"broadcast", "reduce", "all-gather", "reduce-scatter",
                            "all-reduce"}[function];
}

struct phrase tuning_words(const struct tuning *tuning)
{
    struct phrase cluster =
        phrase("%d ranks of %d node%s", tuning->ranks, tuning->nodes, tuning->nodes > 1 ? "s" : "");
    if (!tuning->before)
        return cluster;
    return phrase("%s of %s on %s%s", tuning_function_name(tuning->question.function),
                  size_text(tuning->question.bytes).text, cluster.text, tuning->limit);
}

struct phrase tuning_entry_name(int entry)
{
    static const char *const algorithms[] = {
        "Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"};
    static const char *const protocols[] = {"LL", "LL128", "Simple"};
    return phrase("%s %s", algorithms[entry / NCCL_NUM_PROTOCOLS],
                  protocols[entry % NCCL_NUM_PROTOCOLS]);
}

static bool nccl_can_run(const struct tuning *tuning, const struct limit *limit, int algorithm,
                         int protocol)
{
    int function = tuning->question.function;
    bool scatters = function == ALL_GATHER || function == REDUCE_SCATTER;
    bool nvls = limit->nvls && protocol == SIMPLE && tuning->ranks > 2 * tuning->nodes;
    if ((limit->only_simple && protocol != SIMPLE) || (limit->only_ring && algorithm != RING))
        return false;
    switch (algorithm) {
    case TREE:
        return function == ALL_REDUCE;
    case NVLS:
        return nvls && tuning->nodes == 1 && (scatters || function == ALL_REDUCE);
    case NVLS_TREE:
        return nvls && tuning->nodes > 1 && function == ALL_REDUCE;
    case PAT:
        return scatters && protocol == SIMPLE && tuning->ranks == tuning->nodes;
    default:
        return algorithm == RING;
    }
}

static int cheapest(const float *costs, int entries)
{
    int best = -1;
    for (int entry = 0; entry < entries; entry++)
        if (costs[entry] >= 0 && costs[entry] < (best < 0 ? FLT_MAX : costs[best]))
            best = entry;
    return best;
}

struct sweep {
    struct rank *rank;
    struct tuner tuner;
    float *costs; /* ends at a guard page */
    int algorithms;
    void (*visit)(struct rank *rank, const struct tuning *tuning, void *argument);
    void *argument;
};

static void ask(const struct sweep *sweep, struct tuning tuning, const struct limit *limit)
{
    float before[ENTRIES];
    int entries = sweep->algorithms * NCCL_NUM_PROTOCOLS;
    /* Only their order matters: each protocol starts later than the last, and then runs faster. */
    for (int entry = 0; entry < entries; entry++) {
        int algorithm = entry / NCCL_NUM_PROTOCOLS, protocol = entry % NCCL_NUM_PROTOCOLS;
        before[entry] = nccl_can_run(&tuning, limit, algorithm, protocol)
                            ? (float)(20 + 15 * protocol + algorithm) +
                                  (float)tuning.question.bytes / (float)(1e4 * (1 + protocol))
                            : NCCL_ALGO_PROTO_IGNORE;
    }
    tuning.limit = limit->words;
    tuning.before = before;
    tuning.after = memcpy(sweep->costs, before, entries * sizeof *before);
    tuning.call = "getCollInfo";
    tuning.result = tuner_ask(&sweep->tuner, &tuning.question, sweep->costs, &tuning.channels);
    tuning.choice = cheapest(sweep->costs, entries);
    tuning.chunk_bytes = CHUNK_BYTES;
    if (tuning.result == ncclSuccess && tuning.choice >= 0) {
        tuning.call = "getChunkSize";
        tuning.result = tuner_ask_chunk(
            &sweep->tuner, &tuning.question, tuning.choice / NCCL_NUM_PROTOCOLS,
            tuning.choice % NCCL_NUM_PROTOCOLS, tuning.channels ?: CHANNELS, &tuning.chunk_bytes);
    }
    sweep->visit(sweep->rank, &tuning, sweep->argument);
}

static void visit_cluster(struct sweep *sweep, int ranks, int nodes)
{
    ncclTunerConstants_v5_t *constants = rank_alloc(sweep->rank, RANK_GUARDED, sizeof *constants);
    for (size_t i = 0; i < sizeof *constants / sizeof(double); i++)
        ((double *)constants)[i] = 10;
    struct tuning tuning = {ranks, nodes, .call = "init"};
    tuning.result = tuner_init(&sweep->tuner, 1, ranks, nodes, constants);
    for (size_t i = 0; tuning.result == ncclSuccess && i < COUNT_OF(limits); i++)
        for (int function = 0; function < NCCL_NUM_FUNCTIONS; function++)
            for (int power = 3; power <= 34; power++) {
                tuning.question = (struct tuner_question){function, (size_t)1 << power,
                                                          1 + power % 2, i == 1, sweep->algorithms};
                ask(sweep, tuning, &limits[i]);
            }
    if (tuning.result == ncclSuccess) {
        tuning.call = "finalize";
        tuning.result = tuner_finalize(&sweep->tuner);
    }
    if (tuning.result != ncclSuccess)
        sweep->visit(sweep->rank, &tuning, sweep->argument);
    rank_free(sweep->rank, RANK_GUARDED, constants, sizeof *constants);
    rank_advanced(sweep->rank);
}

void tuning_sweep(struct rank *rank, struct plugin *plugin, int version,
                  void (*visit)(struct rank *rank, const struct tuning *tuning, void *argument),
                  void *argument)
{
    static const struct {
        int ranks, nodes;
    } clusters[] = {{8, 1}, {2, 2}, {16, 2}, {16, 16}, {32, 16}, {128, 16}, {4096, 512}};
    /* Releases up to 2.22, which had no PAT, load v2 and v3. Later ones load v3 too. */
    struct sweep sweep = {rank,  tuner_of(plugin, version),
                          NULL,  version <= 3 ? PAT : NCCL_NUM_ALGORITHMS,
                          visit, argument};
    if (!sweep.tuner.slots)
        rank_skip(rank, "the plugin exports no such table");
    /* A tuner that shares a library with a net plugin may count on its start. */
    void *net = NULL;
    bool net_runs = plugin_table(plugin) &&
                    plugin_init(plugin, &net, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF) == ncclSuccess;
    size_t bytes = sizeof(float) * sweep.algorithms * NCCL_NUM_PROTOCOLS;
    sweep.costs = rank_alloc(rank, RANK_GUARDED, bytes);
    for (size_t i = 0; i < COUNT_OF(clusters); i++)
        visit_cluster(&sweep, clusters[i].ranks, clusters[i].nodes);
    rank_free(rank, RANK_GUARDED, sweep.costs, bytes);
    if (net_runs)
        plugin_finalize(plugin, net);
}
