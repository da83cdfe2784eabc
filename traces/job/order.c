/* A trace does not say which stream an operation ran on. Each rank runs its batches in turn, and
 * where that would deadlock, as it does for a job with several streams, the next starts early. */
#include "traces/job/loader.h"

#include <stdlib.h>

struct walker {
    size_t end;     /* its entries before this have started */
    size_t waiting; /* those of them that some party has not reached */
};

struct walk {
    struct job *job;
    struct walker *walkers;
    uint32_t *arrived; /* for each operation */
    int *free_ranks;
    size_t free_count;
};

static void release(struct walk *walk, int rank)
{
    if (--walk->walkers[rank].waiting == 0)
        walk->free_ranks[walk->free_count++] = rank;
}

static void arrive(struct walk *walk, uint32_t operation)
{
    const struct shape *shape = &walk->job->shapes[walk->job->operations[operation]];
    const struct job_comm *comm = &walk->job->comms[shape->comm];
    bool pair = shape->op == TRACE_SEND;
    if (++walk->arrived[operation] < (pair ? 2u : (uint32_t)comm->size))
        return;
    if (pair) {
        release(walk, comm->members[shape->root]);
        release(walk, comm->members[shape->target]);
    } else {
        for (int i = 0; i < comm->size; i++)
            release(walk, comm->members[i]);
    }
}

static void start_batch(struct walk *walk, int index)
{
    const struct job_rank *rank = &walk->job->ranks[index];
    struct walker *walker = &walk->walkers[index];
    size_t first = walker->end;
    if (first == rank->entry_count)
        return;
    size_t length = job_batch_length(rank, first);
    walker->end += length;
    walker->waiting += length;
    for (size_t i = first; i < first + length; i++)
        arrive(walk, rank->entries[i].operation);
}

static bool look_ahead(struct walk *walk)
{
    bool moved = false;
    for (int i = 0; i < walk->job->rank_count && !walk->free_count; i++) {
        struct job_rank *rank = &walk->job->ranks[i];
        size_t next = walk->walkers[i].end;
        if (next == rank->entry_count)
            continue;
        start_batch(walk, i);
        rank->entries[next].joins = true;
        walk->job->overlapped++;
        moved = true;
    }
    return moved;
}

static void join_deadlocked_batches(struct job *job)
{
    struct walk walk = {.job = job};
    NEW_ARRAY(walk.walkers, job->rank_count);
    NEW_ARRAY(walk.arrived, job->operation_count);
    NEW_ARRAY(walk.free_ranks, job->rank_count);
    for (int i = 0; i < job->rank_count; i++)
        walk.free_ranks[walk.free_count++] = i;
    do {
        while (walk.free_count)
            start_batch(&walk, walk.free_ranks[--walk.free_count]);
    } while (look_ahead(&walk));
    free(walk.walkers);
    free(walk.arrived);
    free(walk.free_ranks);
}

/* Entries that would use the same connections run one after another. */
static void chain_entries(const struct job *job, struct job_rank *rank)
{
    struct table latest = {0};
    size_t batch = 0;
    for (size_t i = 0; i < rank->entry_count; i++) {
        struct entry *entry = &rank->entries[i];
        const struct shape *shape = job_shape_of(job, entry);
        bool pair = shape->op == TRACE_SEND;
        uint32_t *before =
            index_at(&latest, KEY(shape->comm, pair ? shape->root : -1, shape->target));
        if (!entry->joins)
            batch = i;
        if (*before != NO_INDEX && *before >= batch) {
            rank->entries[*before].next = i;
            entry->follows = true;
        }
        *before = i;
    }
    table_free(&latest);
}

void job_order_batches(struct job *job)
{
    join_deadlocked_batches(job);
    for (int i = 0; i < job->rank_count; i++)
        chain_entries(job, &job->ranks[i]);
}
