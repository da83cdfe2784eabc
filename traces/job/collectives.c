/* Joins the ranks' lines into operations. Sources lack ranks and ends, so every party to an
 * operation that anybody shows is made to run it. */
#include "traces/job/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Operations that every party runs in one order: a comm's collectives, or one pair's sends. */
struct collective_series {
    uint32_t comm;
    int sender, receiver; /* positions, or -1 */
    uint32_t *operations;
    size_t count;
    uint32_t *entries; /* how many each party has so far */
};

struct draft {
    struct shape shape;
    struct measurement measured;
    int64_t seq;
    int64_t issue_ns; /* on the first rank that tells */
    uint32_t series;
    uint32_t ordinal;
    bool usable;
};

struct collective_loader {
    struct job *job;
    struct collective_series *series;
    size_t series_count;
    struct draft *drafts;
    size_t draft_count;
    struct table series_index, draft_index;
    int64_t *last_group; /* of each rank */
    int64_t first_issue_ns;
    size_t entry_count;
    bool any_single_rank;
};

struct collective_loader *collective_loader_new(struct job *job)
{
    struct collective_loader *loader = store_zeroed(1, sizeof *loader);
    loader->job = job;
    loader->first_issue_ns = INT64_MAX;
    NEW_ARRAY(loader->last_group, job->rank_count);
    for (int i = 0; i < job->rank_count; i++)
        loader->last_group[i] = TRACE_NONE;
    return loader;
}

void collective_loader_free(struct collective_loader *loader)
{
    for (size_t i = 0; i < loader->series_count; i++) {
        free(loader->series[i].operations);
        free(loader->series[i].entries);
    }
    free(loader->series);
    free(loader->drafts);
    free(loader->last_group);
    table_free(&loader->series_index);
    table_free(&loader->draft_index);
    free(loader);
}

static int party_count(const struct job *job, const struct collective_series *series)
{
    return series->sender < 0 ? job->comms[series->comm].size : 2;
}

static int party_rank(const struct job *job, const struct collective_series *series, int party)
{
    int position = series->sender < 0 ? party : party ? series->receiver : series->sender;
    return job->comms[series->comm].members[position];
}

static uint32_t series_for(struct collective_loader *loader, uint32_t comm, int from, int to)
{
    uint32_t *known = index_at(&loader->series_index, KEY(comm, from, to));
    if (*known == NO_INDEX) {
        *known = loader->series_count;
        struct collective_series *series = PUSH(loader->series, loader->series_count);
        *series = (struct collective_series){.comm = comm, .sender = from, .receiver = to};
        NEW_ARRAY(series->entries, party_count(loader->job, series));
    }
    return *known;
}

static struct draft *draft_for(struct collective_loader *loader, uint32_t number, int64_t seq)
{
    uint32_t *known = index_at(&loader->draft_index, KEY(number, seq));
    if (*known == NO_INDEX) {
        struct collective_series *series = &loader->series[number];
        *known = loader->draft_count;
        *PUSH(loader->drafts, loader->draft_count) = (struct draft){
            .seq = seq, .issue_ns = TRACE_NONE, .series = number, .ordinal = series->count};
        *PUSH(series->operations, series->count) = *known;
    }
    return &loader->drafts[*known];
}

/* Until the end, an entry's `operation` holds its series. */
static bool add_entry(struct collective_loader *loader, uint32_t number, int party,
                      const struct trace_event *event, struct error *error)
{
    int64_t group = event->group, time_ns = event->time_ns;
    if (++loader->entry_count > JOB_MAX_ENTRIES)
        return error_set(error, "the ranks run over %d operations in all", JOB_MAX_ENTRIES);
    struct collective_series *series = &loader->series[number];
    int index = party_rank(loader->job, series, party);
    struct job_rank *rank = &loader->job->ranks[index];
    *PUSH(rank->entries, rank->entry_count) = (struct entry){
        .operation = number,
        .next = party,
        .issue_ns = time_ns,
        .start_ns = event->start_ns,
        .duration_ns = event->duration_ns,
        .joins = group != TRACE_NONE && group == loader->last_group[index],
    };
    loader->last_group[index] = group;
    series->entries[party]++;
    if (time_ns != TRACE_NONE)
        loader->first_issue_ns = MIN(loader->first_issue_ns, time_ns);
    return true;
}

static int element_bytes(const char *datatype, uint64_t bytes)
{
    long bits = datatype ? strtol(datatype + strcspn(datatype, "123456789"), NULL, 10) : 0;
    int size = bits == 8 || bits == 16 || bits == 64 ? bits / 8 : 4;
    return bytes % size ? 1 : size;
}

static bool has_root(enum trace_op op)
{
    return op == TRACE_BROADCAST || op == TRACE_REDUCE || op == TRACE_GATHER || op == TRACE_SCATTER;
}

static void describe(struct job *job, struct draft *draft, const struct collective_series *series,
                     const struct trace_event *event)
{
    bool sized = event->bytes >= 0 || event->op == TRACE_BARRIER;
    if (draft->usable || !sized || event->op == TRACE_OP_UNKNOWN)
        return;
    draft->usable = true;
    struct shape *shape = &draft->shape;
    shape->comm = series->comm;
    shape->op = event->op == TRACE_RECV ? TRACE_SEND : event->op;
    shape->bytes = MAX(event->bytes, 0);
    shape->element_bytes = element_bytes(event->datatype, shape->bytes);
    shape->channels = MIN(MAX(event->channels, 0), JOB_MAX_CHANNELS);
    shape->algorithm = algorithm_named(event->algorithm);
    shape->protocol = protocol_named(event->protocol);
    if (event->algorithm && shape->algorithm == ALGORITHM_ANY) {
        shape->algorithm = ALGORITHM_RING;
        job->as_ring++;
    }
    if (shape->op == TRACE_SEND) {
        shape->root = series->sender;
        shape->target = series->receiver;
    } else if (has_root(shape->op)) {
        shape->root = MAX(job_position(job, series->comm, event->root), 0);
    }
}

static bool require_member(const struct job *job, uint32_t comm, int64_t rank, struct error *error)
{
    return rank == TRACE_NONE || job_position(job, comm, rank) >= 0 ||
           error_set(error, "rank %" PRId64 " is no member of comm %" PRId64, rank,
                     job->comms[comm].id);
}

bool collective_loader_add(struct collective_loader *loader, uint32_t comm,
                           const struct trace_event *event, struct error *error)
{
    struct job *job = loader->job;
    if (!require_member(job, comm, event->rank, error) ||
        !require_member(job, comm, event->peer, error) ||
        (has_root(event->op) && !require_member(job, comm, event->root, error)))
        return false;
    int party = job_position(job, comm, event->rank);
    int peer = job_position(job, comm, event->peer);
    bool pair = event->op == TRACE_SEND || event->op == TRACE_RECV;
    if (pair && (party < 0 || peer < 0 || party == peer)) {
        job->unsized += party < 0 || peer < 0;
        return true;
    }
    uint32_t number = !pair                     ? series_for(loader, comm, -1, -1)
                      : event->op == TRACE_SEND ? series_for(loader, comm, party, peer)
                                                : series_for(loader, comm, peer, party);
    const struct collective_series *series = &loader->series[number];
    if (pair)
        party = event->op == TRACE_RECV;
    int64_t seq = pair || event->seq == TRACE_NONE ? series->entries[MAX(party, 0)] : event->seq;
    struct draft *draft = draft_for(loader, number, seq);
    describe(job, draft, series, event);
    draft->issue_ns = draft->issue_ns == TRACE_NONE ? event->time_ns : draft->issue_ns;
    job->unfinished += event->state != TRACE_FINISHED;
    /* NCCL returns from an empty operation at once, so its time says nothing of the network. */
    if (event->duration_ns > 0 && (event->bytes || event->op == TRACE_BARRIER)) {
        draft->measured.total_ns += event->duration_ns;
        draft->measured.count++;
    }
    loader->any_single_rank |=
        party >= 0 || event->group != TRACE_NONE || job->comms[comm].size < job->rank_count;
    int last = party < 0 ? job->comms[comm].size - 1 : party;
    for (int each = MAX(party, 0); each <= last; each++)
        if (!add_entry(loader, number, each, event, error))
            return false;
    return true;
}

static bool complete_parties(struct collective_loader *loader, struct error *error)
{
    struct trace_event absent = trace_event_of(TRACE_COLLECTIVE);
    for (size_t i = 0; i < loader->draft_count; i++) {
        const struct draft *draft = &loader->drafts[i];
        const struct collective_series *series = &loader->series[draft->series];
        absent.time_ns = draft->issue_ns;
        for (int party = 0; party < party_count(loader->job, series); party++) {
            if (series->entries[party] > draft->ordinal)
                continue;
            if (!add_entry(loader, draft->series, party, &absent, error))
                return false;
            loader->job->completed += draft->usable;
        }
    }
    return true;
}

static int by_seq(const void *left, const void *right, void *drafts)
{
    int64_t a = ((struct draft *)drafts)[*(const uint32_t *)left].seq;
    int64_t b = ((struct draft *)drafts)[*(const uint32_t *)right].seq;
    return (a > b) - (a < b);
}

static void shift_spans(struct job_span *spans, size_t count, int64_t origin_ns)
{
    for (size_t i = 0; origin_ns != INT64_MAX && i < count; i++) {
        spans[i].start_ns -= origin_ns;
        spans[i].issue_ns -= origin_ns;
        spans[i].end_ns -= origin_ns;
    }
}

/* A rank's n-th entry in a series is the series' n-th operation, so all parties agree. */
static void resolve_entries(struct collective_loader *loader, struct job_rank *rank)
{
    size_t kept = 0;
    bool joins = true;
    for (size_t i = 0; i < rank->entry_count; i++) {
        struct entry entry = rank->entries[i];
        struct collective_series *series = &loader->series[entry.operation];
        uint32_t ordinal = series->entries[entry.next]++;
        joins &= entry.joins;
        if (ordinal >= series->count || !loader->drafts[series->operations[ordinal]].usable)
            continue;
        entry.operation = loader->drafts[series->operations[ordinal]].ordinal;
        entry.next = NO_INDEX;
        entry.joins = joins && kept > 0;
        if (entry.issue_ns != TRACE_NONE)
            entry.issue_ns -= loader->first_issue_ns;
        bool started = entry.issue_ns != TRACE_NONE && entry.start_ns != TRACE_NONE;
        entry.start_ns =
            started ? MAX(entry.start_ns - loader->first_issue_ns, entry.issue_ns) : entry.issue_ns;
        rank->entries[kept++] = entry;
        joins = true;
    }
    rank->entry_count = kept;
    shift_spans(rank->steps, rank->step_count, loader->first_issue_ns);
    shift_spans(rank->computation, rank->computation_count, loader->first_issue_ns);
}

static uint32_t intern_shape(struct job *job, struct table *known, const struct shape *shape)
{
    int64_t parties = (int64_t)shape->comm << 40 | (int64_t)shape->root << 20 | shape->target;
    int64_t manner = shape->op << 24 | shape->channels << 16 | shape->element_bytes << 8 |
                     shape->algorithm << 4 | shape->protocol;
    uint32_t *number = index_at(known, KEY(shape->bytes, parties, manner));
    if (*number == NO_INDEX) {
        size_t count = *number = job->shape_count;
        *PUSH(job->measured, count) = (struct measurement){0};
        *PUSH(job->shapes, job->shape_count) = *shape;
    }
    return *number;
}

/* From here on, a draft's `ordinal` is its operation's number in the job. */
static void publish_operations(struct collective_loader *loader)
{
    struct job *job = loader->job;
    struct table known = {0};
    for (size_t i = 0; i < loader->draft_count; i++) {
        struct draft *draft = &loader->drafts[i];
        job->unsized += !draft->usable;
        if (!draft->usable)
            continue;
        uint32_t shape = intern_shape(job, &known, &draft->shape);
        job->measured[shape].total_ns += draft->measured.total_ns;
        job->measured[shape].count += draft->measured.count;
        draft->ordinal = job->operation_count;
        *PUSH(job->operations, job->operation_count) = shape;
    }
    table_free(&known);
}

static bool is_benchmark(const struct collective_loader *loader)
{
    const struct job_rank *first = &loader->job->ranks[0];
    bool plain = !loader->any_single_rank && loader->first_issue_ns == INT64_MAX;
    for (size_t i = 0; plain && i < first->entry_count; i++)
        plain = first->entries[i].operation == i;
    return plain;
}

bool collective_loader_finish(struct collective_loader *loader, struct error *error)
{
    struct job *job = loader->job;
    if (!complete_parties(loader, error))
        return false;
    publish_operations(loader);
    for (size_t i = 0; i < loader->series_count; i++) {
        struct collective_series *series = &loader->series[i];
        qsort_r(series->operations, series->count, sizeof *series->operations, by_seq,
                loader->drafts);
        memset(series->entries, 0, party_count(job, series) * sizeof *series->entries);
    }
    for (int i = 0; i < job->rank_count; i++)
        resolve_entries(loader, &job->ranks[i]);
    job->benchmark = is_benchmark(loader);
    return true;
}
