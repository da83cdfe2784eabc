#include "traces/import/roster.h"

#include "traces/text/spool.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD = 8,
    WORDS = sizeof(struct roster_operation) / WORD
};
_Static_assert(WORDS <= 16 && WORDS * WORD == sizeof(struct roster_operation), "see roster_add");

bool roster_open(struct roster *roster, const char *output, struct error *error)
{
    *roster = (struct roster){.actors = TABLE_OF(struct actor),
                              .groups = TABLE_OF(struct group),
                              .unmatched = TABLE_OF(int64_t)};
    return (roster->spool = spool_open(output, error)) != NULL;
}

void roster_close(struct roster *roster)
{
    for (size_t i = 0; i < table_count(&roster->groups); i++) {
        struct group *group = table_value(&roster->groups, i);
        free(group->seen.items);
        free(group->ranks.items);
        free(group->rings.items);
        free(group->renumbering.items);
    }
    for (size_t i = 0; i < table_count(&roster->actors); i++)
        free(((struct actor *)table_value(&roster->actors, i))->activity.items);
    table_free(&roster->actors);
    table_free(&roster->groups);
    table_free(&roster->texts);
    table_free(&roster->unmatched);
    if (roster->spool)
        fclose(roster->spool);
}

struct actor *roster_actor(struct roster *roster, const void *key, size_t length)
{
    bool added;
    struct actor *actor = table_get(&roster->actors, key, length, &added);
    if (added)
        actor->rank = actor->hint = actor->pid = actor->device = TRACE_NONE;
    return actor;
}

struct group *roster_group(struct roster *roster, const void *key, size_t length)
{
    bool added;
    struct group *group = table_get(&roster->groups, key, length, &added);
    if (added) {
        group->index = table_count(&roster->groups) - 1;
        group->channels = group->iterations = TRACE_NONE;
        group->unfinished_from = INT64_MAX;
    }
    return group;
}

const char *roster_text(struct roster *roster, const char *text)
{
    return text ? table_intern(&roster->texts, text, strlen(text)) : NULL;
}

bool group_set_ranks(struct group *group, const char *text)
{
    if (!text || text[strspn(text, "[], 0123456789")] || !strchr(text, ']'))
        return false;
    if (group->ranks.count)
        return true;
    for (char *at = (char *)text; *at;)
        if (isdigit(*at))
            *vector_push(&group->ranks) = strtoll(at, &at, 10);
        else
            at++;
    return group->ranks.count > 0;
}

int64_t group_rank(const struct group *group, int64_t position)
{
    return (size_t)position < group->ranks.count ? group->ranks.items[position] : TRACE_NONE;
}

struct roster_operation operation_of(struct actor *actor, struct group *group, enum trace_op op)
{
    struct roster_operation operation;
    memset(&operation, 0, sizeof operation);
    operation.actor = actor;
    operation.group = group;
    operation.op = op;
    operation.seq = operation.bytes = operation.batch = operation.time_ns = operation.duration_ns =
        operation.start_ns = operation.root = operation.peer = operation.channels = TRACE_NONE;
    return operation;
}

/* The spool holds only the words that differ from the operation before, after a mask of them. */
void roster_add(struct roster *roster, const struct roster_operation *operation)
{
    uint16_t mask = 0;
    char record[sizeof mask + sizeof *operation], *end = record + sizeof mask;
    for (size_t i = 0; i < WORDS; i++) {
        const char *word = (const char *)operation + i * WORD;
        if (memcmp(word, (char *)&roster->spooled + i * WORD, WORD) != 0) {
            mask |= 1U << i;
            end = mempcpy(end, word, WORD);
        }
    }
    memcpy(record, &mask, sizeof mask);
    fwrite_unlocked(record, end - record, 1, roster->spool);
    memcpy(&roster->spooled, operation, sizeof *operation);
    roster->operations++;
}

static bool read_spooled(FILE *spool, struct roster_operation *operation)
{
    uint16_t mask;
    char words[sizeof *operation], *word = words;
    if (fread_unlocked(&mask, sizeof mask, 1, spool) != 1 ||
        fread_unlocked(words, WORD, __builtin_popcount(mask), spool) !=
            (size_t)__builtin_popcount(mask))
        return false;
    for (; mask; mask &= mask - 1, word += WORD)
        memcpy((char *)operation + __builtin_ctz(mask) * WORD, word, WORD);
    return true;
}

static bool is_identity(const struct group *group)
{
    for (size_t i = 0; i < group->ranks.count; i++)
        if (group->ranks.items[i] != (int64_t)i)
            return false;
    return true;
}

void roster_write_groups(const struct roster *roster, int64_t nccl_version,
                         struct trace_writer *writer)
{
    for (size_t i = 0; i < table_count(&roster->groups); i++) {
        const struct group *group = table_value(&roster->groups, i);
        struct trace_event event = trace_event_of(TRACE_COMM);
        event.comm = group->index;
        event.size = group->size;
        event.name = group->name;
        event.channels = group->channels;
        event.nccl_version = nccl_version;
        event.matched_by = group->matched_by;
        if (!is_identity(group))
            event.members = (struct trace_list){group->ranks.items, group->ranks.count};
        trace_writer_add(writer, &event);
        event = trace_event_of(TRACE_RING);
        event.comm = group->index;
        for (size_t j = 0; j < group->rings.count; j++) {
            const struct roster_ring *ring = &group->rings.items[j];
            event.channel = ring->channel;
            event.members = (struct trace_list){ring->order, ring->size};
            if (ring->size == group->size)
                trace_writer_add(writer, &event);
        }
    }
}

static struct trace_event event_of(const struct roster *roster,
                                   const struct roster_operation *operation)
{
    const struct group *group = operation->group;
    struct trace_event event =
        trace_event_of(operation->is_progress ? TRACE_PROGRESS : TRACE_COLLECTIVE);
    event.rank = operation->actor ? operation->actor->rank : TRACE_NONE;
    event.comm = group->index;
    event.op = operation->op;
    event.seq = operation->seq_is_own && group->size > 2 ? TRACE_NONE : operation->seq;
    if ((size_t)event.seq < group->renumbering.count)
        event.seq = group->renumbering.items[event.seq];
    event.state = operation->state;
    const int64_t *unmatched =
        event.op < TRACE_SEND
            ? NULL
            : table_find(&roster->unmatched,
                         KEY(group->index, (intptr_t)operation->actor, operation->peer, event.op));
    if (unmatched && event.seq >= *unmatched)
        event.state = TRACE_SCHEDULED;
    if (event.op < TRACE_SEND && event.seq >= group->unfinished_from)
        event.state = TRACE_SCHEDULED;
    event.bytes = operation->bytes;
    event.root = group_rank(group, operation->root);
    event.peer = group_rank(group, operation->peer);
    event.group = operation->batch;
    event.datatype = operation->datatype;
    event.algorithm = operation->algorithm;
    event.protocol = operation->protocol;
    event.channels = operation->channels;
    event.time_ns = operation->time_ns;
    event.duration_ns = operation->duration_ns;
    event.start_ns = operation->start_ns;
    event.iterations = group->iterations;
    event.timed_rank = group->timed_on_first ? group_rank(group, 0) : TRACE_NONE;
    return event;
}

static void write_activity(const struct actor *actor, struct trace_writer *writer)
{
    struct trace_event event = trace_event_of(TRACE_MARK);
    event.rank = actor->rank;
    for (size_t i = 0; !actor->dropped && actor->rank >= 0 && i < actor->activity.count; i++) {
        const struct activity *activity = &actor->activity.items[i];
        event.name = activity->is_step ? "step" : "compute";
        event.time_ns = activity->time_ns;
        event.start_ns = activity->is_step ? TRACE_NONE : activity->start_ns;
        event.duration_ns = activity->duration_ns;
        trace_writer_add(writer, &event);
    }
}

bool roster_write_operations(struct roster *roster, struct trace_writer *writer, int64_t *count,
                             struct error *error)
{
    if (!spool_rewind(roster->spool, error))
        return false;
    struct roster_operation operation;
    memset(&operation, 0, sizeof operation);
    while (read_spooled(roster->spool, &operation)) {
        if (!operation.group || (operation.actor && operation.actor->dropped))
            continue;
        struct trace_event event = event_of(roster, &operation);
        trace_writer_add(writer, &event);
        *count += !operation.is_progress;
    }
    for (size_t i = 0; i < table_count(&roster->actors); i++)
        write_activity(table_value(&roster->actors, i), writer);
    return !ferror(roster->spool) || error_set(error, "cannot read a temporary file: %m");
}
