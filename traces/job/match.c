/* On one route and tag, the n-th send fills the n-th receive. */
#include "traces/job/loader.h"

#include "common/random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct match_queue {
    int sender;
    int64_t tag;
    uint32_t *sends;
    size_t count, taken;
};

struct inbox {
    uint32_t *queues; /* of the native sends to one rank */
    size_t count;
};

struct matcher {
    struct job *job;
    struct table index;
    struct match_queue *queues;
    size_t queue_count;
    struct inbox *inboxes;
};

static bool is_message(const struct call *call, enum trace_op op)
{
    return call->kind == CALL_OPERATION && call->op == op && !call->cancelled;
}

#define ROUTE(call, from, to)                                                                      \
    KEY((call)->link, (call)->link == NO_INDEX ? (int64_t)(from) << 32 | (to) : 0, (call)->tag)

static void offer(struct matcher *matcher, int sender, uint32_t position)
{
    struct call *call = &matcher->job->ranks[sender].calls[position];
    uint32_t *number = index_at(&matcher->index, ROUTE(call, sender, call->peer));
    if (*number == NO_INDEX) {
        *number = matcher->queue_count;
        *PUSH(matcher->queues, matcher->queue_count) =
            (struct match_queue){sender, call->tag, NULL, 0, 0};
        if (call->link == NO_INDEX) {
            struct inbox *inbox = &matcher->inboxes[call->peer];
            *PUSH(inbox->queues, inbox->count) = *number;
        }
    }
    struct match_queue *queue = &matcher->queues[*number];
    call->key = random_mix(*number, 0) + queue->count;
    call->left_out = true;
    *PUSH(queue->sends, queue->count) = position;
}

/* A wildcard whose match the trace does not give takes the first sender's oldest send that fits. */
static struct match_queue *queue_for(struct matcher *matcher, int receiver, const struct call *call)
{
    if (call->link != NO_INDEX || (call->peer >= 0 && call->tag >= 0)) {
        uint32_t number = index_find(&matcher->index, ROUTE(call, call->peer, receiver));
        if (number >= matcher->queue_count)
            return NULL;
        struct match_queue *queue = &matcher->queues[number];
        return queue->taken < queue->count ? queue : NULL;
    }
    struct match_queue *best = NULL;
    for (size_t i = 0; i < matcher->inboxes[receiver].count; i++) {
        struct match_queue *queue = &matcher->queues[matcher->inboxes[receiver].queues[i]];
        if (queue->taken == queue->count || (call->peer >= 0 && call->peer != queue->sender) ||
            (call->tag >= 0 && call->tag != queue->tag))
            continue;
        if (!best || (best->sender == queue->sender &&
                      queue->sends[queue->taken] < best->sends[best->taken]))
            best = queue;
    }
    return best;
}

static bool take(struct matcher *matcher, int receiver, struct call *call, struct error *error)
{
    struct match_queue *queue = queue_for(matcher, receiver, call);
    call->left_out = !queue;
    if (!queue)
        return true;
    struct call *send = &matcher->job->ranks[queue->sender].calls[queue->sends[queue->taken++]];
    send->left_out = false;
    call->peer = queue->sender;
    call->tag = send->tag;
    call->key = send->key;
    call->message = send->message = send->bytes;
    if (call->link == NO_INDEX || send->bytes <= call->bytes)
        return true;
    return error_set(error,
                     "send %" PRId64 " of rank %d has %" PRIu64 " bytes, but receive %" PRId64
                     " of rank %d holds %" PRIu64,
                     send->id, queue->sender, send->bytes, call->id, receiver, call->bytes);
}

static void describe_links(struct job *job, const struct job_rank *rank, int64_t *tags)
{
    int group = 0;
    for (size_t i = 0; i < rank->call_count; i++) {
        const struct call *call = &rank->calls[i];
        job->unmatched += call->left_out;
        group = (call->joins ? group : 0) + !call->left_out;
        if (call->link == NO_INDEX || call->op != TRACE_RECV || call->left_out)
            continue;
        struct call_link *link = &job->links[call->link];
        link->several_tags |= link->widest_group && tags[call->link] != call->tag;
        link->widest_group = MAX(link->widest_group, group);
        tags[call->link] = call->tag;
    }
}

void job_describe_links(struct job *job)
{
    int64_t *tags = store_zeroed(job->link_count, sizeof *tags);
    for (int index = 0; index < job->rank_count; index++)
        describe_links(job, &job->ranks[index], tags);
    free(tags);
}

/* Only as many barriers can finish as the rank with the fewest has. */
static void match_barriers(struct job *job)
{
    size_t fewest = SIZE_MAX;
    for (int pass = 0; pass < 2; pass++)
        for (int index = 0; index < job->rank_count; index++) {
            struct job_rank *rank = &job->ranks[index];
            size_t count = 0;
            for (size_t i = 0; i < rank->call_count; i++)
                if (is_message(&rank->calls[i], TRACE_BARRIER))
                    rank->calls[i].left_out = ++count > fewest;
            fewest = MIN(fewest, count);
        }
}

bool job_match_calls(struct job *job, struct error *error)
{
    struct matcher matcher = {.job = job};
    NEW_ARRAY(matcher.queues, 0);
    NEW_ARRAY(matcher.inboxes, job->rank_count);
    for (int index = 0; index < job->rank_count; index++)
        for (size_t i = 0; i < job->ranks[index].call_count; i++)
            if (is_message(&job->ranks[index].calls[i], TRACE_SEND))
                offer(&matcher, index, i);
    bool matched = true;
    for (int index = 0; index < job->rank_count; index++) {
        for (size_t i = 0; matched && i < job->ranks[index].call_count; i++)
            if (is_message(&job->ranks[index].calls[i], TRACE_RECV))
                matched = take(&matcher, index, &job->ranks[index].calls[i], error);
        free(matcher.inboxes[index].queues);
    }
    match_barriers(job);
    job_describe_links(job);
    for (size_t i = 0; i < matcher.queue_count; i++)
        free(matcher.queues[i].sends);
    free(matcher.queues);
    free(matcher.inboxes);
    table_free(&matcher.index);
    return matched;
}
