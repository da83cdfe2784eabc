#include "traces/summary/timings.h"

#include "common/quantile.h"
#include "common/random.h"
#include "traces/import/names.h"
#include "traces/summary/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARTS = 8, /* the windows of a run without steps */
    LEAST_STEPS = 3,
    MAX_TIMES = 256 /* of one speed */
};

/* A comm's collectives, or one rank's sends to another. */
struct timed_series {
    int64_t index, comm, parties, longest;
};

struct timed_party {
    struct timed_series *series;
    int64_t count, end_ns;
};

struct sample {
    struct timed_party *party;
    int64_t seq, start_ns, duration_ns, bytes;
    int32_t rank;
    int16_t window; /* negative if it is left out */
    uint8_t op;
    bool has_kernel_start;
};

void timings_init(struct timings *timings, const struct layout *layout, const char *source)
{
    *timings = (struct timings){
        layout, strcmp(source, "record") == 0, .timed_series = TABLE_OF(struct timed_series),
        .timed_parties = TABLE_OF(struct timed_party), .speeds = TABLE_OF(struct speed)};
}

void timings_free(struct timings *timings)
{
    for (int64_t i = 0; timings->ranks && i < timings->layout->rank_count; i++)
        free(timings->ranks[i].occupied_ns);
    for (size_t i = 0; i < table_count(&timings->speeds); i++)
        free(((struct speed *)table_value(&timings->speeds, i))->times_ns.items);
    free(timings->ranks);
    free(timings->samples.items);
    table_free(&timings->timed_series);
    table_free(&timings->timed_parties);
    table_free(&timings->pairs);
    table_free(&timings->speeds);
}

static void add_speed(struct timings *timings, int64_t comm, enum trace_op op, int64_t bytes,
                      double time_ns)
{
    if (bytes < 0 || !op || time_ns <= 0)
        return;
    op = op == TRACE_RECV ? TRACE_SEND : op;
    struct speed *speed = table_get(&timings->speeds, KEY(comm, op, bytes), NULL);
    speed->comm = comm;
    speed->op = op;
    speed->bytes = bytes;
    speed->members = op == TRACE_SEND ? 2 : timings->layout->comms.items[comm].size;
    if (speed->times_ns.count < MAX_TIMES)
        *vector_push(&speed->times_ns) = time_ns;
}

static struct timed_party *party_for(struct timings *timings, const struct trace_event *event)
{
    int64_t from = TRACE_NONE, to = TRACE_NONE;
    if (op_is_transfer(event->op)) {
        from = event->op == TRACE_SEND ? event->rank : event->peer;
        to = event->op == TRACE_SEND ? event->peer : event->rank;
    }
    bool added;
    struct timed_party *party =
        table_get(&timings->timed_parties, KEY(event->comm, from, to, event->rank), &added);
    if (!added)
        return party;
    party->series = table_get(&timings->timed_series, KEY(event->comm, from, to), &added);
    if (added)
        *party->series =
            (struct timed_series){table_count(&timings->timed_series), .comm = event->comm};
    party->series->parties++;
    return party;
}

void timings_add(struct timings *timings, const struct trace_event *event)
{
    bool timed = event->duration_ns >= 0 && event->state == TRACE_FINISHED;
    if (event->rank < 0) {
        add_speed(timings, event->comm, event->op, event->bytes, (double)event->duration_ns);
        return;
    }
    bool transfer = op_is_transfer(event->op);
    timings->transfers += transfer;
    timings->untimed_transfers += transfer && !timed;
    if (transfer && event->peer >= 0 && event->peer != event->rank && (timed || timings->ranks))
        table_get(&timings->pairs, KEY(event->rank, event->peer), NULL);
    if (!timed)
        return;
    if (!timings->ranks)
        timings->ranks = must_have(calloc(timings->layout->rank_count, sizeof *timings->ranks));
    if (timings->ranks[event->rank].samples == TIMINGS_MAX_SAMPLES / timings->layout->rank_count) {
        timings->truncated = true;
        return;
    }
    timings->ranks[event->rank].samples++;
    struct timed_party *party = party_for(timings, event);
    struct sample sample = {party,
                            transfer || event->seq < 0 ? party->count : event->seq,
                            event->start_ns < 0 ? event->time_ns : event->start_ns,
                            event->duration_ns,
                            event->bytes,
                            event->rank,
                            .op = event->op,
                            .has_kernel_start = event->start_ns >= 0};
    if (timings->runs_from_issue && event->time_ns >= 0) {
        int64_t end_ns = event->time_ns + event->duration_ns;
        if (party->end_ns > sample.start_ns)
            sample.start_ns = party->end_ns < end_ns ? party->end_ns : end_ns;
        sample.duration_ns = end_ns - sample.start_ns;
        sample.has_kernel_start = true;
        party->end_ns = end_ns;
    }
    if (++party->count > party->series->longest)
        party->series->longest = party->count;
    *vector_push(&timings->samples) = sample;
}

static void count_steps(struct timings *timings)
{
    int64_t busiest = 0;
    for (int64_t rank = 0; rank < timings->layout->rank_count; rank++)
        busiest = timings->ranks[rank].samples > timings->ranks[busiest].samples ? rank : busiest;
    size_t count = 0;
    uint64_t *kinds = must_have(calloc(timings->ranks[busiest].samples, sizeof *kinds));
    for (size_t i = 0; i < timings->samples.count; i++) {
        const struct sample *sample = &timings->samples.items[i];
        bool varies = sample->op == TRACE_ALL_TO_ALL;
        if (sample->rank == busiest)
            kinds[count++] = random_mix(sample->party->series->index << 8 | sample->op,
                                        varies ? 0 : sample->bytes);
    }
    timings->steps = steps_count(kinds, count);
    free(kinds);
    if (timings->steps < LEAST_STEPS)
        timings->windows = count < PARTS ? (int64_t)count : PARTS;
    else
        timings->windows = timings->steps / ((timings->steps - 1) / TIMINGS_MAX_WINDOWS + 1);
}

static int by_operation(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;
    if (a->party->series != b->party->series)
        return a->party->series->index < b->party->series->index ? -1 : 1;
    return a->seq != b->seq ? (a->seq > b->seq) - (a->seq < b->seq) : a->rank - b->rank;
}

/* All end together, so whoever was in it for the shortest time came last. */
static void time_operation(struct timings *timings, const struct sample *members, size_t count,
                           double *durations)
{
    const struct sample *last = members;
    for (size_t i = 0; i < count; i++) {
        durations[i] = (double)members[i].duration_ns;
        last = members[i].duration_ns < last->duration_ns ? &members[i] : last;
    }
    double usual = median_of(durations, count), network = durations[0];
    /* A root or a sender may leave before the data has arrived. */
    if (op_has_root(members->op))
        network = usual;
    add_speed(timings, members->party->series->comm, members->op, members->bytes, network);
    for (size_t i = 0; i < count; i++) {
        timings->ranks[members[i].rank].network_ns += durations[0];
        timings->ranks[members[i].rank].shared += count > 1;
    }
    if (count > 1 && durations[0] < durations[1]) {
        timings->ranks[last->rank].came_last++;
        timings->ranks[last->rank].lateness_ns += durations[count / 2] - durations[0];
    }
}

static size_t members_of(const struct sample *first, const struct sample *end)
{
    const struct sample *at = first;
    while (at < end && at->seq == first->seq)
        at++;
    return at - first;
}

/* Only what every party shows is used. Its time is scaled up for what some left out in between. */
static void time_series(struct timings *timings, struct sample *first, struct sample *end)
{
    size_t parties = first->party->series->parties, whole = 0, spanned = 0, seen = 0;
    for (struct sample *at = first; at < end; at += members_of(at, end)) {
        bool is_whole = members_of(at, end) == parties;
        seen += whole || is_whole;
        whole += is_whole;
        spanned = is_whole ? seen : spanned;
    }
    double *durations = must_have(calloc(parties, sizeof *durations));
    /* Steps are counted from the end, so that what comes before the first is left out. */
    double each = (double)spanned / (double)timings->windows;
    if (timings->steps == timings->windows && each >= 1 && fabs(each - round(each)) < each / 4)
        each = round(each);
    size_t index = 0;
    for (struct sample *at = first; at < end;) {
        size_t count = members_of(at, end);
        index += index || count == parties;
        int64_t window = count != parties
                             ? -1
                             : timings->windows - 1 - (int64_t)((double)(spanned - index) / each);
        if (window >= 0)
            time_operation(timings, at, count, durations);
        for (; count; count--, at++) {
            at->window = window < 0 ? -1 : window;
            if (window >= 0 && !at->has_kernel_start)
                at->duration_ns =
                    fmin((double)at->duration_ns * (double)spanned / (double)whole, TRACE_MAX_TIME);
        }
    }
    free(durations);
}

static int by_rank_and_start(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank
                              : (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Kernels that overlap count once. Returns the usual length of a window on this rank, or NAN. */
static double add_up(struct timings *timings, const struct sample *first, const struct sample *end)
{
    int64_t starts[TIMINGS_MAX_WINDOWS] = {0}, covered = 0, earliest = -1, latest = 0;
    double *occupied = must_have(calloc(timings->windows, sizeof *occupied));
    for (const struct sample *at = first; at < end; at++) {
        if (at->window < 0)
            continue;
        int64_t from = at->start_ns, to = from + at->duration_ns;
        if (at->has_kernel_start) {
            from = from > covered ? from : to > covered ? covered : to;
            covered = to > covered ? to : covered;
        }
        occupied[at->window] += (double)(to - from);
        starts[at->window] = starts[at->window] > 0 ? starts[at->window] : at->start_ns + 1;
        earliest = earliest < 0 ? at->start_ns : earliest;
        latest = to;
    }
    timings->ranks[first->rank].occupied_ns = occupied;
    if (timings->steps < LEAST_STEPS)
        return earliest < 0 ? NAN : (double)(latest - earliest) / (double)timings->windows;
    double lengths[TIMINGS_MAX_WINDOWS];
    size_t count = 0;
    for (int64_t i = 1; i < timings->windows; i++)
        if (starts[i - 1] > 0 && starts[i] > starts[i - 1])
            lengths[count++] = (double)(starts[i] - starts[i - 1]);
    return median_of(lengths, count);
}

static void time_ranks(struct timings *timings)
{
    struct sample *first = timings->samples.items, *end = first + timings->samples.count;
    /* Dumps hold each rank's latest operations, so sends and receives pair up from the end. */
    for (struct sample *at = first; at < end; at++)
        if (op_is_transfer(at->op))
            at->seq += at->party->series->longest - at->party->count;
    qsort(first, end - first, sizeof *first, by_operation);
    for (struct sample *start = first, *at = first; start < end; start = at) {
        while (at < end && at->party->series == start->party->series)
            at++;
        time_series(timings, start, at);
    }
    qsort(first, end - first, sizeof *first, by_rank_and_start);
    VECTOR(double) lengths = {0};
    for (struct sample *start = first, *at = first; start < end; start = at) {
        while (at < end && at->rank == start->rank)
            at++;
        double length = add_up(timings, start, at);
        if (length > 0)
            *vector_push(&lengths) = length;
    }
    timings->window_ns = lengths.count ? median_of(lengths.items, lengths.count) : 0;
    free(lengths.items);
}

void timings_finish(struct timings *timings)
{
    if (timings->samples.count) {
        count_steps(timings);
        time_ranks(timings);
        steps_find_stages(timings);
    }
    free(timings->samples.items);
    timings->samples = (__typeof__(timings->samples)){0};
    for (size_t i = 0; i < table_count(&timings->speeds); i++) {
        struct speed *speed = table_value(&timings->speeds, i);
        speed->time_ns = median_of(speed->times_ns.items, speed->times_ns.count);
    }
}
