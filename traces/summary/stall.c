#include "traces/summary/stall.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_KEPT = 64, /* of a rank's unfinished operations on one comm, or with one peer */
    MAX_ROUNDS = 256
};

/* How far a rank has got on a comm, or with one peer in one direction; or any member has. */
struct position {
    int64_t issued, finished, reported; /* sequence numbers; the last from a progress line */
    int64_t kept;
    int64_t all_came; /* of any member: the last that it finished, of those that need everybody */
};

struct unfinished {
    int64_t seq, bytes;
    int32_t rank, comm, peer;
    enum trace_op op;
    struct wait *wait;
};

void stall_init(struct stall *stall, const struct layout *layout, bool trusts_silence)
{
    *stall = (struct stall){layout,
                            trusts_silence,
                            TABLE_OF(struct position),
                            TABLE_OF(struct position),
                            TABLE_OF(struct position),
                            .waits = TABLE_OF(struct wait)};
}

void stall_free(struct stall *stall)
{
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        struct wait *wait = table_value(&stall->waits, i);
        free(wait->entered.items);
        free(wait->absent.items);
        free(wait->different.items);
    }
    table_free(&stall->positions);
    table_free(&stall->pairs);
    table_free(&stall->fronts);
    table_free(&stall->waits);
    free(stall->unfinished.items);
    free(stall->stalled.items);
    free(stall->held_up.items);
    free(stall->waiting.items);
    free(stall->inside.items);
}

static struct position *position_in(struct table *table, const void *key, size_t length)
{
    bool added;
    struct position *position = table_get(table, key, length, &added);
    if (added)
        position->issued = position->finished = position->reported = position->all_came =
            TRACE_NONE;
    return position;
}

static struct position *position_of(struct stall *stall, const struct unfinished *entry)
{
    if (op_is_transfer(entry->op))
        return position_in(&stall->pairs, KEY(entry->comm, entry->rank, entry->peer, entry->op));
    return position_in(&stall->positions, KEY(entry->comm, entry->rank));
}

static void advance(struct position *position, int64_t seq, bool finished)
{
    position->issued = seq > position->issued ? seq : position->issued;
    if (finished && seq > position->finished)
        position->finished = seq;
}

static void add(struct stall *stall, struct unfinished entry, bool finished, bool numbered_here)
{
    if (op_is_transfer(entry.op) && (entry.peer < 0 || entry.peer == entry.rank))
        return;
    struct position *position = position_of(stall, &entry);
    if (numbered_here)
        entry.seq = position->issued + (position->issued < INT64_MAX);
    advance(position, entry.seq, finished);
    if (!op_is_transfer(entry.op)) {
        struct position *front = position_in(&stall->fronts, KEY(entry.comm));
        advance(front, entry.seq, finished);
        if (finished && entry.op && !op_has_root(entry.op) && entry.seq > front->all_came)
            front->all_came = entry.seq;
    }
    if (finished)
        position->kept = 0;
    else if (position->kept++ < MAX_KEPT)
        *vector_push(&stall->unfinished) = entry;
}

void stall_add(struct stall *stall, const struct trace_event *event)
{
    struct unfinished entry = {event->seq,  event->bytes, event->rank,
                               event->comm, event->peer,  .op = event->op};
    if (event->type == TRACE_PROGRESS)
        position_in(&stall->positions, KEY(event->comm, event->rank))->reported = event->seq;
    else if (event->rank >= 0)
        add(stall, entry, event->state == TRACE_FINISHED || event->state == TRACE_CANCELLED,
            event->seq < 0 && !op_is_transfer(event->op));
}

void stall_add_call(struct stall *stall, int64_t rank, const struct open_call *call)
{
    bool barrier = call->op == TRACE_BARRIER && call->comm >= 0;
    if (barrier || op_is_transfer(call->op))
        add(stall,
            (struct unfinished){.bytes = call->bytes,
                                .rank = rank,
                                .peer = call->peer,
                                .comm = barrier ? call->comm : TRACE_NONE,
                                .op = call->op},
            call->ended, true);
}

/* Sizes may differ between the members of the other collectives. */
static bool agrees(const struct wait *wait, const struct unfinished *entry)
{
    bool sized =
        wait->op == TRACE_ALL_REDUCE || wait->op == TRACE_BROADCAST || wait->op == TRACE_REDUCE;
    return wait->op == entry->op &&
           (!sized || wait->bytes == entry->bytes || wait->bytes < 0 || entry->bytes < 0);
}

/* Groups the entries into waits, each named for what most of its members issued (Boyer-Moore). */
static void gather_waits(struct stall *stall)
{
    struct unfinished *entries = stall->unfinished.items;
    for (size_t i = 0; i < stall->unfinished.count; i++) {
        struct unfinished *entry = &entries[i];
        /* One stream runs in order, so what precedes a finished operation has finished. */
        const struct position *own = position_of(stall, entry);
        if (!own->kept || (entry->seq >= 0 && entry->seq <= own->finished) ||
            (entry->comm >= 0 && stall->layout->comms.items[entry->comm].out_of_step))
            continue;
        struct wait *wait = entry->wait = table_get(
            &stall->waits,
            KEY(entry->comm, entry->seq, op_is_transfer(entry->op) ? (int64_t)i : -1), NULL);
        if (!wait->lead)
            *wait = (struct wait){entry->comm, entry->seq, entry->bytes, .op = entry->op};
        wait->lead += agrees(wait, entry) ? 1 : -1;
    }
    for (size_t i = 0; i < stall->unfinished.count; i++) {
        struct wait *wait = entries[i].wait;
        if (!wait)
            continue;
        bool agreeing = agrees(wait, &entries[i]);
        *vector_push(agreeing ? &wait->entered : &wait->different) = entries[i].rank;
    }
}

static bool may_be_absent(const struct stall *stall, int64_t rank)
{
    return stall->trusts_silence || !stall->layout->ranks[rank].missing;
}

static void find_absent_members(struct stall *stall, struct wait *wait)
{
    const struct position *front = position_in(&stall->fronts, KEY(wait->comm));
    if (!op_has_root(wait->op) && front->finished >= wait->seq)
        return;
    const struct layout_comm *comm = &stall->layout->comms.items[wait->comm];
    for (int64_t i = 0; i < comm->size && stall->absences <= STALL_MAX_ABSENCES; i++) {
        int64_t rank = layout_member(comm, i);
        const struct position *at = table_find(&stall->positions, KEY(wait->comm, rank));
        /* PyTorch reports the number of a send or receive if that came last; those are no guide. */
        bool came = at && (at->issued >= wait->seq ||
                           (at->reported >= wait->seq && at->reported <= front->issued));
        /* Its lines end before a collective that it must have entered, so they are out of date. */
        came |= at && at->issued >= 0 && at->issued < front->all_came;
        stall->absences += !came;
        if (!came && may_be_absent(stall, rank))
            *vector_push(&wait->absent) = rank;
    }
}

static void find_absent_peer(struct stall *stall, const struct unfinished *entry)
{
    enum trace_op counterpart = entry->op == TRACE_SEND ? TRACE_RECV : TRACE_SEND;
    const struct position *at =
        table_find(&stall->pairs, KEY(entry->comm, entry->peer, entry->rank, counterpart));
    bool came = at && (at->kept || (entry->seq >= 0 && at->issued >= entry->seq));
    if (!came && may_be_absent(stall, entry->peer))
        *vector_push(&entry->wait->absent) = entry->peer;
}

static void find_absentees(struct stall *stall)
{
    for (size_t i = 0; i < stall->unfinished.count; i++)
        if (stall->unfinished.items[i].wait && op_is_transfer(stall->unfinished.items[i].op))
            find_absent_peer(stall, &stall->unfinished.items[i]);
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        struct wait *wait = table_value(&stall->waits, i);
        if (!op_is_transfer(wait->op))
            find_absent_members(stall, wait);
        for (size_t j = 0; wait->different.count < wait->entered.count && j < wait->different.count;
             j++)
            *vector_push(&wait->absent) = wait->different.items[j];
    }
}

static void sort_ranks(struct stall *stall)
{
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        struct wait *wait = table_value(&stall->waits, i);
        rank_list_sort(&wait->entered);
        rank_list_sort(&wait->absent);
        rank_list_sort(&wait->different);
    }
}

/* For each rank, the entry that blocks it, or NULL. */
static const struct unfinished **find_blockers(struct stall *stall)
{
    const struct unfinished **blockers =
        must_have(calloc(stall->layout->rank_count, sizeof *blockers));
    const struct unfinished *first = stall->unfinished.items;
    size_t count = stall->unfinished.count;
    for (size_t i = 0; i < count; i++) {
        struct wait *wait = first[i].wait;
        if (wait && wait->absent.count && !blockers[first[i].rank]) {
            blockers[first[i].rank] = &first[i];
            wait->blocks = true;
        }
    }
    /* A collective that all have issued still waits for a member that is blocked before it. */
    bool changed = true;
    for (int round = 0; changed && round < MAX_ROUNDS; round++) {
        changed = false;
        for (size_t i = 0; i < count; i++) {
            struct wait *wait = first[i].wait;
            const struct unfinished **blocker = &blockers[first[i].rank];
            if (!wait || (wait->is_delayed ? *blocker != NULL : !*blocker || *blocker >= &first[i]))
                continue;
            *blocker = *blocker ? *blocker : &first[i];
            changed = wait->is_delayed = true;
        }
    }
    /* A rank that issued the wrong thing is no victim of those that did not. */
    for (size_t i = 0; i < count; i++)
        if (blockers[first[i].rank] == &first[i] && !agrees(first[i].wait, &first[i]))
            blockers[first[i].rank] = NULL;
    return blockers;
}

static int64_t majority_of(const struct wait *wait)
{
    return wait->blocks ? (int64_t)wait->entered.count - (int64_t)wait->absent.count : INT64_MIN;
}

static bool accuse(struct stall *stall, const struct unfinished *const *blockers, bool *stalled)
{
    int64_t strongest = INT64_MIN;
    bool any = false;
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        int64_t majority = majority_of(table_value(&stall->waits, i));
        strongest = majority > strongest ? majority : strongest;
    }
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        struct wait *wait = table_value(&stall->waits, i);
        for (size_t j = 0; wait->blocks && j < wait->absent.count; j++)
            if (stall->is_deadlock ? majority_of(wait) == strongest
                                   : !blockers[wait->absent.items[j]])
                any = wait->is_cause = stalled[wait->absent.items[j]] = true;
    }
    stall->majority = strongest;
    return any;
}

bool stall_diagnose(struct stall *stall)
{
    gather_waits(stall);
    find_absentees(stall);
    if (stall->absences > STALL_MAX_ABSENCES)
        return false;
    sort_ranks(stall);
    const struct unfinished **blockers = find_blockers(stall);
    bool *stalled = must_have(calloc(stall->layout->rank_count, sizeof *stalled));
    if (!accuse(stall, blockers, stalled)) {
        stall->is_deadlock = true;
        stall->is_deadlock = accuse(stall, blockers, stalled);
    }
    for (int64_t rank = 0; rank < stall->layout->rank_count; rank++) {
        if (stalled[rank])
            *vector_push(&stall->stalled) = rank;
        else if (blockers[rank] && !blockers[rank]->wait->is_cause)
            *vector_push(&stall->held_up) = rank;
        if (blockers[rank] && !stalled[rank])
            *vector_push(&stall->waiting) = rank;
    }
    for (size_t i = 0; !stall->is_deadlock && i < stall->unfinished.count; i++) {
        const struct unfinished *entry = &stall->unfinished.items[i];
        if (entry->wait && stalled[entry->rank] && !op_is_transfer(entry->op))
            *vector_push(&stall->inside) = entry->rank;
    }
    rank_list_sort(&stall->inside);
    free(blockers);
    free(stalled);
    return true;
}

void stall_overrule(struct stall *stall, const struct rank_list *culprits)
{
    stall->stalled.count = stall->held_up.count = stall->inside.count = 0;
    stall->is_deadlock = false;
    rank_list_extend(&stall->stalled, culprits);
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        struct wait *wait = table_value(&stall->waits, i);
        wait->is_cause = wait->different.count > 0;
    }
}
