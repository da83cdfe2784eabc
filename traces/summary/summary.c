#include "traces/summary/summary.h"

#include "common/units.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_FACTS = 1 << 19
};

static void count(struct level *level, enum trace_op op, int64_t bytes)
{
    struct tally *tally = &level->ops[op];
    level->count++;
    tally->count++;
    if (bytes < 0)
        return;
    tally->smallest = !tally->sized++ || bytes < tally->smallest ? bytes : tally->smallest;
    tally->largest = bytes > tally->largest ? bytes : tally->largest;
    tally->bytes += (double)bytes;
    if (op != TRACE_RECV)
        level->sizes[bytes > 1 ? 64 - __builtin_clzll(bytes - 1) : 0]++;
}

static void add_time(struct tally *tally, int64_t duration_ns)
{
    tally->timed += duration_ns >= 0;
    tally->duration_ns += duration_ns >= 0 ? (double)duration_ns : 0;
}

static void add_collective(struct summary *summary, const struct trace_event *event)
{
    if (event->rank < 0 || divergences_add(&summary->divergences, event))
        count(&summary->collectives, event->op, event->bytes);
    add_time(&summary->collectives.ops[event->op], event->duration_ns);
    if (event->rank >= 0)
        summary->ranks[event->rank].collectives++;
    else
        ++*vector_at(&summary->shared, event->comm);
    stall_add(&summary->of_collectives, event);
    timings_add(&summary->timings, event);
}

static void add_fact(struct summary *summary, const struct trace_event *event)
{
    struct trace_event fact = *event;
    const char **texts[] = {&fact.name, &fact.host, &fact.value, &fact.address, &fact.text};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = layout_text(&summary->layout, *texts[i]);
    /* So that sums and differences of them cannot overflow. */
    int64_t *numbers[] = {&fact.seq, &fact.count, &fact.group};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = *numbers[i] < TRACE_MAX_BYTES ? *numbers[i] : TRACE_MAX_BYTES;
    if (summary->facts.count < MAX_FACTS)
        *vector_push(&summary->facts) = fact;
}

static void add_call(struct summary *summary, const struct trace_event *event)
{
    struct rank_summary *rank = &summary->ranks[event->rank];
    /* A receive's size is its buffer's. */
    count(&summary->calls, event->op, event->op == TRACE_RECV ? TRACE_NONE : event->bytes);
    rank->receives += event->op == TRACE_RECV;
    if (event->op == TRACE_SEND || event->op == TRACE_PUT) {
        rank->sends++;
        rank->bytes_sent += event->bytes > 0 ? (double)event->bytes : 0;
    }
}

static void add_end(struct summary *summary, const struct trace_event *event,
                    struct open_call *call)
{
    summary->ended_calls++;
    summary->failed_calls += event->state == TRACE_FAILED;
    summary->cancelled_calls += event->state == TRACE_CANCELLED;
    if (event->state != TRACE_FINISHED)
        return;
    if (call->time_ns >= 0 && event->time_ns >= call->time_ns)
        add_time(&summary->calls.ops[call->op], event->time_ns - call->time_ns);
    call->peer = call->peer < 0 ? event->peer : call->peer;
    stall_add_call(&summary->of_calls, event->rank, call);
    links_add(&summary->links, call, event);
}

void summary_add(struct summary *summary, const struct trace_event *event)
{
    struct open_call call;
    bool is_call = layout_add(&summary->layout, event, &call);
    if (event->type == TRACE_COLLECTIVE)
        add_collective(summary, event);
    else if (event->type == TRACE_PROGRESS)
        stall_add(&summary->of_collectives, event);
    else if (event->type == TRACE_CALL)
        add_call(summary, event);
    else if (event->type == TRACE_FACT)
        add_fact(summary, event);
    else if (is_call)
        add_end(summary, event, &call);
    summary->marks += event->type == TRACE_MARK;
    if (event->time_ns < 0)
        return;
    int64_t end_ns = event->time_ns + (event->duration_ns > 0 ? event->duration_ns : 0);
    if (summary->first_ns < 0 || event->time_ns < summary->first_ns)
        summary->first_ns = event->time_ns;
    summary->last_ns = end_ns > summary->last_ns ? end_ns : summary->last_ns;
}

bool summary_finish(struct summary *summary, struct error *error)
{
    const struct layout *layout = &summary->layout;
    for (size_t i = 0; i < summary->shared.count; i++)
        for (int64_t j = 0; summary->shared.items[i] && j < layout->comms.items[i].size; j++)
            summary->ranks[layout_member(&layout->comms.items[i], j)].collectives +=
                summary->shared.items[i];
    /* A trace that was written, not recorded, may have no times and no ends. */
    bool by_calls = !summary->collectives.count && summary->first_ns >= 0;
    for (int64_t rank = 0; by_calls && rank < layout->rank_count; rank++)
        for (size_t i = 0; i < layout->ranks[rank].calls.count; i++)
            if (!layout->ranks[rank].calls.items[i].ended)
                stall_add_call(&summary->of_calls, rank, &layout->ranks[rank].calls.items[i]);
    summary->stall = by_calls ? &summary->of_calls : &summary->of_collectives;
    divergences_finish(&summary->divergences);
    if (!stall_diagnose(summary->stall))
        return error_set(error, "its unfinished collectives lack more than %d members in all",
                         STALL_MAX_ABSENCES);
    struct rank_list culprits = {0};
    for (size_t i = 0; i < summary->divergences.found.count; i++)
        divergence_culprits(&summary->divergences.found.items[i], &culprits);
    if (summary->divergences.found.count)
        stall_overrule(summary->stall, &culprits);
    free(culprits.items);
    timings_finish(&summary->timings);
    links_finish(&summary->links);
    return true;
}

static const char *kept(struct summary *summary, const char *text)
{
    char *copy = text ? arena_text(&summary->layout.texts.arena, text, strlen(text)) : NULL;
    for (char *at = copy; at && *at; at++)
        *at = (unsigned char)*at < ' ' && *at != '\n' ? '?' : *at;
    return copy;
}

struct summary *summary_create(const struct trace_header *header)
{
    struct summary *summary = must_have(calloc(1, sizeof *summary));
    summary->first_ns = summary->last_ns = TRACE_NONE;
    layout_init(&summary->layout, header->ranks);
    summary->header = (struct trace_header){header->ranks, kept(summary, header->source),
                                            kept(summary, header->note)};
    summary->ranks = must_have(calloc(header->ranks, sizeof *summary->ranks));
    /* A log has no states: it shows a stall only by a rank whose lines stop early. */
    stall_init(&summary->of_collectives, &summary->layout, strcmp(header->source, "nccl-log") != 0);
    stall_init(&summary->of_calls, &summary->layout, true);
    divergences_init(&summary->divergences, &summary->layout, header->source);
    timings_init(&summary->timings, &summary->layout, header->source);
    links_init(&summary->links);
    return summary;
}

void summary_destroy(struct summary *summary)
{
    stall_free(&summary->of_collectives);
    stall_free(&summary->of_calls);
    divergences_free(&summary->divergences);
    timings_free(&summary->timings);
    links_free(&summary->links);
    layout_free(&summary->layout);
    free(summary->facts.items);
    free(summary->shared.items);
    free(summary->ranks);
    free(summary);
}
