#include "traces/replay/window.h"

#include "common/units.h"

#include <stdlib.h>
#include <sys/param.h>

/* The rings of one window share this much, unless a put or a group of them needs more. */
#define USUAL_MOST_WRITABLE (256 * MIB)

struct put_ring {
    uint64_t total;  /* of all its puts */
    uint64_t widest; /* the most that one burst puts */
    uint64_t burst;  /* what the burst at hand puts */
    uint64_t size;
    struct lap lap;
};

struct planner {
    struct window_plan *plan;
    const struct job_rank *part;
    int origin;
    struct table rings; /* by target */
};

static bool is_access(const struct call *call, enum trace_op op)
{
    return call->kind == CALL_OPERATION && call->op == op && !call->cancelled;
}

/* A burst is one call, or a whole group: its puts are held, so no check can come between them. */
static size_t burst_end(const struct job_rank *part, size_t at)
{
    int depth = 0;
    do {
        enum call_kind kind = part->calls[at++].kind;
        depth += (kind == CALL_GROUP_START) - (kind == CALL_GROUP_END);
    } while (depth > 0 && at < part->call_count);
    return at;
}

static struct put_ring *ring_of(struct planner *planner, size_t position)
{
    const struct call *call = &planner->part->calls[position];
    return is_access(call, TRACE_PUT) ? table_get(&planner->rings, KEY(call->peer), NULL) : NULL;
}

static void for_each_burst(struct planner *planner,
                           void (*visit)(struct planner *, struct put_ring *, size_t start,
                                         size_t at))
{
    struct put_ring *ring;
    for (size_t start = 0, end; start < planner->part->call_count; start = end) {
        end = burst_end(planner->part, start);
        for (size_t at = start; at < end; at++)
            if ((ring = ring_of(planner, at)))
                ring->burst += planner->part->calls[at].bytes;
        for (size_t at = start; at < end; at++)
            if ((ring = ring_of(planner, at))) {
                visit(planner, ring, start, at);
                ring->burst = 0;
            }
    }
}

static void measure(struct planner *planner, struct put_ring *ring, size_t start, size_t at)
{
    (void)start;
    ring->total += ring->burst;
    ring->widest = MAX(ring->widest, ring->burst);
    ring->lap.origin = planner->origin;
    ring->lap.key = ring->lap.target = planner->part->calls[at].peer;
}

static void place(struct planner *planner, struct put_ring *ring, size_t start, size_t at)
{
    struct window_layout *own = &planner->plan->layouts[planner->origin];
    if (ring->lap.bytes + ring->burst > ring->size) {
        ring->lap.checked_before = start;
        *vector_push(&own->full_laps) = ring->lap;
        planner->plan->layouts[ring->lap.target].checks++;
        planner->plan->checks++;
        ring->lap.bytes = 0;
        ring->lap.key++;
    }
    own->places[at] = (struct window_place){ring->lap.offset + ring->lap.bytes, ring->lap.key};
    ring->lap.bytes += planner->part->calls[at].bytes;
}

/* `arriving` is what each rank receives in puts. */
static void lay_out_puts(struct planner *planner, const double *arriving)
{
    struct window_layout *layouts = planner->plan->layouts;
    NEW_ARRAY(layouts[planner->origin].places, planner->part->call_count);
    for_each_burst(planner, measure);
    for (size_t i = 0; i < table_count(&planner->rings); i++) {
        struct put_ring *ring = table_value(&planner->rings, i);
        struct window_layout *target = &layouts[ring->lap.target];
        double share = USUAL_MOST_WRITABLE / MAX(arriving[ring->lap.target], USUAL_MOST_WRITABLE);
        ring->size = MAX(ring->widest, (uint64_t)(share * (double)ring->total));
        ring->lap.offset = WINDOW_SIGNAL_BYTES + target->readable + target->writable;
        target->writable += ring->size;
    }
    for_each_burst(planner, place);
    for (size_t i = 0; i < table_count(&planner->rings); i++) {
        const struct put_ring *ring = table_value(&planner->rings, i);
        *vector_push(&layouts[ring->lap.target].last_laps) = ring->lap;
    }
    table_free(&planner->rings);
}

static void count_access(struct window_plan *plan, const struct call *call, double *arriving)
{
    if (is_access(call, TRACE_GET))
        plan->layouts[call->peer].readable = MAX(plan->layouts[call->peer].readable, call->bytes);
    else if (is_access(call, TRACE_PUT))
        arriving[call->peer] += (double)call->bytes;
    else if (is_access(call, TRACE_SIGNAL))
        plan->layouts[call->peer].signals++;
    else
        return;
    plan->needed = true;
}

void window_plan_build(struct window_plan *plan, const struct job *job)
{
    double *arriving;
    *plan = (struct window_plan){0};
    NEW_ARRAY(plan->layouts, job->rank_count);
    NEW_ARRAY(arriving, job->rank_count);
    for (int rank = 0; rank < job->rank_count; rank++)
        for (size_t i = 0; i < job->ranks[rank].call_count; i++)
            count_access(plan, &job->ranks[rank].calls[i], arriving);
    for (int rank = 0; plan->needed && rank < job->rank_count; rank++)
        lay_out_puts(&(struct planner){plan, &job->ranks[rank], rank, TABLE_OF(struct put_ring)},
                     arriving);
    free(arriving);
}

void window_plan_free(struct window_plan *plan, const struct job *job)
{
    for (int rank = 0; plan->layouts && rank < job->rank_count; rank++) {
        free(plan->layouts[rank].last_laps.items);
        free(plan->layouts[rank].full_laps.items);
        free(plan->layouts[rank].places);
    }
    free(plan->layouts);
}
