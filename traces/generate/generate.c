#include "traces/generate/generate.h"

#include "common/spelling.h"
#include "common/units.h"
#include "traces/format/trace.h"
#include "traces/job/job.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum {
    BUCKETS = 4,      /* of gradients, in a data-parallel step */
    MICROBATCHES = 4, /* for each stage of a pipeline */
    LAYERS = 2,       /* of experts */
};

struct generator {
    struct trace_writer *writer;
    const struct generate_options *options;
    int64_t group;
};

static const char *pinned(const char *choice)
{
    return choice && strcasecmp(choice, "auto") != 0 ? choice : NULL;
}

static struct trace_event collective(const struct generator *generator, enum trace_op op,
                                     uint64_t bytes)
{
    const struct generate_options *options = generator->options;
    struct trace_event event = trace_event_of(TRACE_COLLECTIVE);
    event.comm = 0;
    event.op = op;
    event.bytes = op == TRACE_BARRIER ? 0 : bytes;
    if (op == TRACE_BROADCAST || op == TRACE_REDUCE || op == TRACE_GATHER || op == TRACE_SCATTER)
        event.root = options->root;
    if (op <= TRACE_REDUCE || op == TRACE_BARRIER) {
        event.algorithm =
            op == TRACE_ALL_REDUCE || op == TRACE_BARRIER ? pinned(options->algorithm) : NULL;
        event.protocol = pinned(options->protocol);
    }
    return event;
}

static void add_collective(const struct generator *generator, enum trace_op op, uint64_t bytes)
{
    struct trace_event event = collective(generator, op, bytes);
    trace_writer_add(generator->writer, &event);
}

static void add_transfer(const struct generator *generator, enum trace_op op, int64_t rank,
                         int64_t peer, uint64_t bytes)
{
    if (peer < 0 || peer >= (int64_t)generator->options->ranks)
        return;
    struct trace_event event = collective(generator, op, bytes);
    event.rank = rank;
    event.peer = peer;
    event.group = generator->group;
    trace_writer_add(generator->writer, &event);
}

/* The gradients in buckets, the first of them small, and then the loss. */
static void add_data_parallel(struct generator *generator, uint64_t bytes)
{
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        add_collective(generator, TRACE_ALL_REDUCE, bucket ? bytes : MIN(bytes, MIB));
    add_collective(generator, TRACE_ALL_REDUCE, sizeof(float));
}

static void add_trade(struct generator *generator, int rank, int peer, bool sends, bool receives,
                      uint64_t bytes)
{
    generator->group++;
    if (sends)
        add_transfer(generator, TRACE_SEND, rank, peer, bytes);
    if (receives)
        add_transfer(generator, TRACE_RECV, rank, peer, bytes);
}

/* One forward, one backward: a stage fills the pipeline, then alternates, then drains it. */
static void add_pipeline(struct generator *generator, uint64_t bytes)
{
    int stages = generator->options->ranks, total = MAX(MICROBATCHES, stages);
    for (int rank = 0; rank < stages; rank++) {
        int filling = stages - 1 - rank, steady = total - filling;
        for (int i = 0; i < filling; i++) {
            add_trade(generator, rank, rank - 1, false, true, bytes);
            add_trade(generator, rank, rank + 1, true, false, bytes);
        }
        add_trade(generator, rank, rank - 1, false, true, bytes);
        for (int i = 0; i < steady; i++) {
            add_trade(generator, rank, rank + 1, true, true, bytes);
            add_trade(generator, rank, rank - 1, true, i + 1 < steady, bytes);
        }
        for (int i = 0; i < filling; i++) {
            add_trade(generator, rank, rank + 1, false, true, bytes);
            add_trade(generator, rank, rank - 1, true, false, bytes);
        }
    }
    add_collective(generator, TRACE_ALL_REDUCE, sizeof(float));
}

/* Tokens favour some experts: the n-th most wanted gets a share of 1/n. */
static uint64_t expert_bytes(uint64_t bytes, int ranks, int layer, int expert)
{
    double weights = 0;
    for (int i = 1; i <= ranks; i++)
        weights += 1.0 / i;
    return (uint64_t)(bytes / weights / (1 + (expert + layer) % ranks)) / 256 * 256;
}

static void add_token_exchange(struct generator *generator, uint64_t bytes, int layer, bool back)
{
    int ranks = generator->options->ranks;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t mine = expert_bytes(bytes, ranks, layer, rank);
        generator->group++;
        for (int round = 1; round < ranks; round++) {
            int peer = (rank + round) % ranks;
            uint64_t theirs = expert_bytes(bytes, ranks, layer, peer);
            add_transfer(generator, TRACE_SEND, rank, peer, back ? mine : theirs);
            add_transfer(generator, TRACE_RECV, rank, peer, back ? theirs : mine);
        }
    }
}

/* Each layer trades token counts, sends the tokens to their experts, and takes the results back. */
static void add_expert(struct generator *generator, uint64_t bytes)
{
    for (int layer = 0; layer < LAYERS; layer++) {
        add_collective(generator, TRACE_ALL_TO_ALL, sizeof(int64_t) * generator->options->ranks);
        add_token_exchange(generator, bytes, layer, false);
        add_token_exchange(generator, bytes, layer, true);
    }
}

static const struct training_pattern {
    const char *name;
    void (*add)(struct generator *generator, uint64_t bytes);
    uint64_t most_ranks; /* its lines grow with their square */
} patterns[] = {
    {"data_parallel", add_data_parallel, JOB_MAX_RANKS},
    {"pipeline", add_pipeline, 512},
    {"expert", add_expert, 512},
};

/* Takes all_reduce, AllReduce and nccl-tests' alltoall alike. */
static bool same_name(const char *typed, const char *known)
{
    for (;; typed++, known++) {
        typed += strspn(typed, "_-");
        known += strspn(known, "_");
        if (strncasecmp(typed, known, 1) != 0 || !*known)
            return !*typed && !*known;
    }
}

static bool look_up(const char *typed, enum trace_op *op, const struct training_pattern **pattern,
                    struct error *error)
{
    struct spelling spelling = {.typed = typed};
    for (*op = TRACE_ALL_REDUCE; *op <= TRACE_BARRIER; ++*op) {
        if (same_name(typed, trace_op_name(*op)))
            return true;
        spelling_offer(&spelling, trace_op_name(*op));
    }
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        *pattern = &patterns[i];
        if (same_name(typed, patterns[i].name))
            return true;
        spelling_offer(&spelling, patterns[i].name);
    }
    if (spelling.best)
        return error_set(error, "no operation '%s'; did you mean %s?", typed, spelling.best);
    return error_set(error, "no operation '%s'; 'railyard generate --help' lists them", typed);
}

static bool check_options(const struct generate_options *options, enum trace_op op,
                          const struct training_pattern *pattern, struct error *error)
{
    bool reduces_all = op == TRACE_ALL_REDUCE || op == TRACE_BARRIER || pattern;
    if (options->root >= options->ranks)
        return error_set(error, "--root %" PRIu64 " is not one of %" PRIu64 " ranks", options->root,
                         options->ranks);
    if (options->max_bytes && (options->max_bytes < options->bytes || !options->bytes))
        return error_set(error, "--max-bytes needs a --bytes that is above 0 and not above it");
    if (algorithm_named(options->algorithm) == ALGORITHM_TREE && !reduces_all)
        return error_set(error, "NCCL has a tree only for all_reduce, not for %s",
                         trace_op_name(op));
    if (pinned(options->protocol) && protocol_named(options->protocol) != PROTOCOL_SIMPLE &&
        op > TRACE_REDUCE && !reduces_all)
        return error_set(error, "NCCL sends %s with the simple protocol only", trace_op_name(op));
    if (pattern && options->ranks > pattern->most_ranks)
        return error_set(error, "%s takes at most %" PRIu64 " ranks", pattern->name,
                         pattern->most_ranks);
    return true;
}

static void add_declarations(const struct generator *generator)
{
    const struct generate_options *options = generator->options;
    struct trace_event event = trace_event_of(TRACE_RANK);
    for (uint64_t rank = 0; options->ranks_per_node > 1 && rank < options->ranks; rank++) {
        char host[32];
        snprintf(host, sizeof host, "node%" PRIu64, rank / options->ranks_per_node);
        event.rank = rank;
        event.host = host;
        trace_writer_add(generator->writer, &event);
    }
    event = trace_event_of(TRACE_COMM);
    event.comm = 0;
    event.size = options->ranks;
    event.channels = options->channels ? (int64_t)options->channels : TRACE_NONE;
    trace_writer_add(generator->writer, &event);
}

bool generate_trace(const char *path, const struct generate_options *options, struct error *error)
{
    enum trace_op op;
    const struct training_pattern *pattern = NULL;
    if (!look_up(options->operation, &op, &pattern, error) ||
        !check_options(options, op, pattern, error))
        return false;
    struct generator generator = {trace_writer_open(path, error), options, 0};
    if (!generator.writer)
        return false;
    add_declarations(&generator);
    uint64_t bytes = options->bytes;
    do {
        for (uint64_t step = 0; step < options->steps; step++)
            if (pattern)
                pattern->add(&generator, bytes);
            else
                add_collective(&generator, op, bytes);
        bytes *= options->factor;
    } while (bytes && bytes <= options->max_bytes);
    struct trace_header header = {.ranks = options->ranks, .source = "generate"};
    return trace_writer_commit(generator.writer, &header, error);
}
