/* Works out the job's ranks and each communicator's members from whatever the input gave. */
#include "traces/import/roster.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_MEMBERSHIPS = 1 << 25
};

struct settling {
    struct roster *roster;
    VECTOR(struct actor *) actors;
    VECTOR(const void *) owners; /* by rank: its actor, and later the last group to use it */
    VECTOR(int64_t) silent;      /* ranks without an actor */
    size_t next_silent;
};

static bool claim(struct settling *settling, struct actor *actor, int64_t rank)
{
    if (rank < 0 || rank >= TRACE_MAX_RANKS || *vector_at(&settling->owners, rank))
        return false;
    settling->owners.items[rank] = actor;
    actor->rank = rank;
    return true;
}

static const struct group *largest_group(const struct roster *roster)
{
    const struct group *largest = NULL;
    for (size_t i = 0; i < table_count(&roster->groups); i++) {
        const struct group *group = table_value(&roster->groups, i);
        if (!largest || group->size > largest->size ||
            (group->size == largest->size && group->seen.count > largest->seen.count))
            largest = group;
    }
    return largest;
}

/* Where one task starts several processes, the launcher's numbers repeat and are no ranks. */
static bool hints_are_ranks(const struct settling *settling, int64_t ranks)
{
    struct table used = {0};
    bool added = true;
    for (size_t i = 0; added && i < settling->actors.count; i++) {
        int64_t hint = settling->actors.items[i]->hint;
        if (hint >= 0)
            table_get(&used, KEY(hint), &added);
        added &= !ranks || hint < ranks;
    }
    table_free(&used);
    return added;
}

static int by_place(const void *left, const void *right)
{
    const struct actor *a = *(struct actor *const *)left, *b = *(struct actor *const *)right;
    int order = strverscmp(a->host ? a->host : "", b->host ? b->host : "");
    if (!order && a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return order ? order : (a->pid > b->pid) - (a->pid < b->pid);
}

static void number_actors(struct settling *settling)
{
    const struct group *world = largest_group(settling->roster);
    if (world && world->size < (int64_t)settling->actors.count)
        world = NULL;
    for (size_t i = 0; world && i < world->seen.count; i++)
        if (world->seen.items[i].actor->rank < 0)
            claim(settling, world->seen.items[i].actor, world->seen.items[i].position);
    if (hints_are_ranks(settling, settling->roster->ranks))
        for (size_t i = 0; i < settling->actors.count; i++)
            if (settling->actors.items[i]->rank < 0)
                claim(settling, settling->actors.items[i], settling->actors.items[i]->hint);
    if (settling->actors.count)
        qsort(settling->actors.items, settling->actors.count, sizeof(struct actor *), by_place);
    int64_t next = 0;
    for (size_t i = 0; i < settling->actors.count; i++)
        while (settling->actors.items[i]->rank < 0 && next < TRACE_MAX_RANKS)
            settling->roster->guessed |= claim(settling, settling->actors.items[i], next++);
}

static int64_t at_least(int64_t value, int64_t least)
{
    return value < least ? least : value;
}

static int64_t ranks_needed(const struct settling *settling)
{
    int64_t needed = at_least(settling->owners.count, settling->actors.count);
    for (size_t i = 0; i < table_count(&settling->roster->groups); i++) {
        const struct group *group = table_value(&settling->roster->groups, i);
        needed = at_least(needed, group->size);
        for (size_t j = 0; j < group->ranks.count; j++)
            needed = at_least(needed - 1, group->ranks.items[j] & INT64_MAX >> 1) + 1;
    }
    return at_least(needed, settling->roster->ranks);
}

static bool seat(struct settling *settling, struct group *group, int64_t position, int64_t rank)
{
    if (rank < 0 || (size_t)position >= group->ranks.count || group->ranks.items[position] >= 0 ||
        settling->owners.items[rank] == group)
        return false;
    settling->owners.items[rank] = group;
    group->ranks.items[position] = rank;
    return true;
}

static int by_rank(const void *left, const void *right)
{
    int64_t a = ((const struct member *)left)->actor->rank;
    int64_t b = ((const struct member *)right)->actor->rank;
    return (a > b) - (a < b);
}

/* Members that left no word are most likely ranks that left none at all. */
static void seat_the_unseen(struct settling *settling, struct group *group)
{
    int64_t any = 0;
    size_t tried = 0;
    for (int64_t position = 0; position < group->size; position++) {
        if (group->size == settling->roster->ranks || !group->seen.count)
            seat(settling, group, position, position);
        while (group->ranks.items[position] < 0 && tried++ < settling->silent.count)
            seat(settling, group, position,
                 settling->silent.items[settling->next_silent++ % settling->silent.count]);
        while (group->ranks.items[position] < 0)
            seat(settling, group, position, any++);
    }
}

static void seat_members(struct settling *settling, struct group *group)
{
    const int64_t ranks = settling->roster->ranks;
    if (group->size < 1)
        group->size = group->is_subgroup && group->seen.count ? (int64_t)group->seen.count : ranks;
    vector_at(&group->ranks, group->size - 1);
    memset(group->ranks.items, 0xff, group->size * sizeof(int64_t));
    struct member *seen = group->seen.items;
    if (seen)
        qsort(seen, group->seen.count, sizeof *seen, by_rank);
    for (size_t i = 0; seen && i < group->seen.count; i++)
        seat(settling, group,
             seen[i].position < 0 && group->size == ranks ? seen[i].actor->rank : seen[i].position,
             seen[i].actor->rank);
    int64_t position = 0;
    for (size_t i = 0; seen && i < group->seen.count; i++) {
        while (position < group->size && group->ranks.items[position] >= 0)
            position++;
        seat(settling, group, position, seen[i].actor->rank);
    }
    seat_the_unseen(settling, group);
}

static bool check_stated_members(struct settling *settling, struct group *group,
                                 struct error *error)
{
    group->size = group->ranks.count;
    for (size_t i = 0; i < group->ranks.count; i++) {
        int64_t rank = group->ranks.items[i];
        if (rank < 0 || rank >= settling->roster->ranks || settling->owners.items[rank] == group)
            return error_set(error, "process group %s lists rank %lld twice or out of range",
                             group->name ? group->name : "without a name", (long long)rank);
        settling->owners.items[rank] = group;
    }
    return true;
}

static bool settle_groups(struct settling *settling, struct error *error)
{
    struct roster *roster = settling->roster;
    for (int64_t rank = 0; rank < roster->ranks; rank++)
        if (!*vector_at(&settling->owners, rank))
            *vector_push(&settling->silent) = rank;
    int64_t memberships = 0;
    for (size_t i = 0; i < table_count(&roster->groups); i++) {
        struct group *group = table_value(&roster->groups, i);
        if (i >= TRACE_MAX_COMMS || memberships > MAX_MEMBERSHIPS)
            return error_set(error, "more than %d communicators, or %d members of them in all",
                             TRACE_MAX_COMMS, MAX_MEMBERSHIPS);
        if (!group->ranks.count)
            seat_members(settling, group);
        else if (!check_stated_members(settling, group, error))
            return false;
        memberships += group->size;
    }
    return true;
}

static bool settle(struct settling *settling, int64_t wanted, struct error *error)
{
    struct roster *roster = settling->roster;
    for (size_t i = 0; i < table_count(&roster->actors); i++) {
        struct actor *actor = table_value(&roster->actors, i);
        *vector_push(&settling->actors) = actor;
        if (actor->rank >= 0 && !claim(settling, actor, actor->rank))
            actor->rank = TRACE_NONE;
    }
    number_actors(settling);
    int64_t needed = at_least(ranks_needed(settling), 1);
    if (needed > TRACE_MAX_RANKS)
        return error_set(error, "the input has more than %d ranks", TRACE_MAX_RANKS);
    if (wanted && wanted < needed)
        return error_set(error, "--ranks is %lld, but the input shows %lld ranks",
                         (long long)wanted, (long long)needed);
    roster->ranks = at_least(needed, wanted);
    return settle_groups(settling, error);
}

bool roster_settle(struct roster *roster, int64_t wanted, struct error *error)
{
    struct settling settling = {.roster = roster};
    bool settled = settle(&settling, wanted, error);
    free(settling.actors.items);
    free(settling.owners.items);
    free(settling.silent.items);
    return settled;
}
