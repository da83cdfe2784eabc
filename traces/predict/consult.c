#include "traces/predict/consult.h"

#include "common/units.h"
#include "traces/collective/tuning.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool ask(const struct consultation *consultation, struct nccl_question question,
                struct nccl_answer *answer, struct error *error)
{
    question.library = consultation->library;
    question.plugin = consultation->plugin;
    bool answered = nccl_ask(consultation->world, &question, answer, error) == NCCL_ANSWERED;
    free(answer->log);
    return answered && nccl_took_plugin(&question, answer, error);
}

/* The user's, or else the plugin's. Ends at a newline or with the text. */
static const char *variable(const struct nccl_answer *answer, const char *name)
{
    const char *line = strstr(answer->variables, name);
    return line && line[strlen(name)] == '=' ? line + strlen(name) + 1 : getenv(name) ?: "";
}

static int kibibytes(const struct nccl_answer *answer, const char *name)
{
    return (int)MIN(strtoull(variable(answer, name), NULL, 0) / KIB, 64 * KIB);
}

bool consult_platform(const struct consultation *consultation, struct platform *platform,
                      struct error *error)
{
    /* Between them these take every protocol that NCCL may use. */
    struct nccl_choice choices[] = {
        {TRACE_ALL_REDUCE, 8}, {TRACE_ALL_REDUCE, 256 * KIB}, {TRACE_ALL_GATHER, 8 * MIB}};
    struct nccl_question question = {.nodes = 2, platform->gpus, choices, COUNT_OF(choices)};
    struct nccl_answer answer;
    if (!ask(consultation, question, &answer, error))
        return false;
    unsigned used = 0;
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        used |= 1u << protocol_named(choices[i].protocol);
    platform->nccl_version = answer.version;
    platform->nccl_latency_us = answer.latency_us;
    platform->nccl_nvls &= answer.setup.nvls_channels > 0;
    platform->nccl_ll128 &= nccl_setup_is_direct(&answer.setup);
    if (used == 1u << PROTOCOL_SIMPLE)
        snprintf(platform->nccl_protocol, sizeof platform->nccl_protocol, "Simple");
    platform->nccl_buffer_kib = kibibytes(&answer, "NCCL_BUFFSIZE");
    platform->nccl_p2p_chunk_kib = kibibytes(&answer, "NCCL_P2P_NET_CHUNKSIZE");
    platform->nccl_nvls_chunk_kib = kibibytes(&answer, "NCCL_NVLSTREE_MAX_CHUNKSIZE");
    return true;
}

static uint32_t *place_of(struct consultation *consultation, const struct graph *graph,
                          enum trace_op op, uint64_t bytes)
{
    return index_at(&consultation->known, KEY(graph->node_count, graph->width, op, bytes));
}

static bool is_asked(const struct shape *shape)
{
    return nccl_can_choose(shape->op) && shape->bytes;
}

/* The comm's own channels are kept as a choice for no operation. */
static bool learn(struct consultation *consultation, const struct graph *graph,
                  const struct shape *shapes, size_t count, struct error *error)
{
    size_t first = consultation->count;
    for (const struct shape *shape = shapes; shape < shapes + count; shape++) {
        uint32_t *place = place_of(consultation, graph, shape->op, shape->bytes);
        if (*place != NO_INDEX || !is_asked(shape))
            continue;
        *place = consultation->count;
        *PUSH(consultation->choices, consultation->count) =
            (struct nccl_choice){shape->op, shape->bytes};
    }
    if (consultation->count == first)
        return true;
    struct nccl_answer answer;
    struct nccl_question question = {.nodes = graph->node_count,
                                     graph->width,
                                     consultation->choices + first,
                                     consultation->count - first};
    if (!ask(consultation, question, &answer, error))
        return false;
    *place_of(consultation, graph, TRACE_OP_UNKNOWN, 0) = consultation->count;
    *PUSH(consultation->choices, consultation->count) =
        (struct nccl_choice){.channels = answer.setup.channels};
    return true;
}

bool consult_site(struct consultation *consultation, struct site *site, struct shape *shapes,
                  size_t count, struct error *error)
{
    const struct graph *graph = &site->graph;
    bool can_start = graph->width && graph->size > 1 && graph->size <= NCCL_MOST_RANKS;
    if (can_start && !learn(consultation, graph, shapes, count, error))
        return false;
    int channels = 0;
    for (struct shape *shape = shapes; shape < shapes + count; shape++) {
        struct nccl_choice choice = {0};
        if (can_start && is_asked(shape)) {
            choice = consultation->choices[*place_of(consultation, graph, shape->op, shape->bytes)];
            channels =
                consultation->choices[*place_of(consultation, graph, TRACE_OP_UNKNOWN, 0)].channels;
        }
        shape->algorithm = algorithm_named(choice.algorithm);
        shape->protocol = protocol_named(choice.protocol);
        shape->channels = choice.channels;
        consultation->modelled |=
            is_asked(shape) && graph->size > 1 && shape->algorithm == ALGORITHM_ANY;
    }
    site_choose_anew(site, MIN(channels, JOB_MAX_CHANNELS));
    return true;
}

void consultation_free(struct consultation *consultation)
{
    table_free(&consultation->known);
    free(consultation->choices);
}
