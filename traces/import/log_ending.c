/* What follows from an NCCL log as a whole. */
#include "traces/import/log_state.h"

#include <stdlib.h>
#include <string.h>

static int64_t largest_size(const struct nccl_log *log)
{
    int64_t largest = 0;
    for (size_t i = 0; i < log->handles.count; i++)
        if (log->handles.items[i]->group->size > largest)
            largest = log->handles.items[i]->group->size;
    return largest;
}

static void judge_numbering(struct nccl_log *log)
{
    static const char *const ways[] = {NULL, "order", "window", "guess"};
    int64_t everybody = largest_size(log), speakers = table_count(&log->speakers);
    everybody = speakers > everybody ? speakers : everybody;
    uint8_t *worst = must_have(calloc(table_count(&log->roster->groups) + 1, 1));
    for (size_t i = 0; i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        struct group *group = handle->group;
        uint8_t way = !handle->has_id && group->size < everybody ? 3
                      : !handle->uncounted                       ? 0
                      : handle->made_in_log                      ? 1
                                                                 : 2;
        worst[group->index] = way > worst[group->index] ? way : worst[group->index];
        group->matched_by = ways[worst[group->index]];
    }
    free(worst);
}

static bool is_guess(const struct group *group)
{
    return group->matched_by && strcmp(group->matched_by, "guess") == 0;
}

/* A log shows only what was issued. But nobody finishes a collective that a member never issued. */
static void find_unfinished(struct nccl_log *log)
{
    struct tally {
        int64_t speaking, silent;
        int64_t known_finished;
    } *tallies = must_have(calloc(table_count(&log->roster->groups) + 1, sizeof *tallies));
    for (size_t i = 0; i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        struct tally *tally = &tallies[handle->group->index];
        ++*(handle->next_seq ? &tally->speaking : &tally->silent);
        if (handle->destroyed && handle->next_seq > tally->known_finished)
            tally->known_finished = handle->next_seq;
    }
    for (size_t i = 0; i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        const struct tally *tally = &tallies[handle->group->index];
        bool logs_collectives = handle->next_seq || tally->speaking > tally->silent;
        if (logs_collectives && !is_guess(handle->group) &&
            handle->next_seq >= tally->known_finished && !handle->speaker->cut_off &&
            handle->next_seq < handle->group->unfinished_from)
            handle->group->unfinished_from = handle->next_seq;
    }
    free(tallies);
}

/* Nor does a send or a receive finish without its other half. */
static void find_unmatched(struct nccl_log *log)
{
    struct table seats = TABLE_OF(const struct logged_handle *);
    for (size_t i = 0; i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        if (handle->made_in_log && !handle->destroyed && !is_guess(handle->group) &&
            handle->speaker->logs_operations && !handle->speaker->cut_off)
            *(const struct logged_handle **)table_get(
                &seats, KEY(handle->group->index, handle->position), NULL) = handle;
    }
    for (size_t i = 0; i < table_count(&log->transfers); i++) {
        struct {
            int64_t group, position, peer, op;
        } key;
        memcpy(&key, table_key(&log->transfers, i), sizeof key);
        const struct logged_handle **own = table_find(&seats, KEY(key.group, key.position));
        const int64_t *other =
            table_find(&log->transfers, KEY(key.group, key.peer, key.position,
                                            key.op == TRACE_SEND ? TRACE_RECV : TRACE_SEND));
        int64_t matched = other ? *other : 0;
        if (own && table_find(&seats, KEY(key.group, key.peer)) &&
            matched < *(int64_t *)table_value(&log->transfers, i))
            *(int64_t *)table_get(
                &log->roster->unmatched,
                KEY(key.group, (intptr_t)(*own)->speaker->actor, key.peer, key.op), NULL) = matched;
    }
    table_free(&seats);
}

/* Making a communicator waits for every member. Most must have begun, or logs are just missing. */
static void find_latecomers(struct nccl_log *log)
{
    if (table_count(&log->roster->groups) != 1)
        return;
    const struct group *group = table_value(&log->roster->groups, 0);
    if (4 * (int64_t)group->seen.count < 3 * group->size)
        return;
    for (size_t i = 0; i < log->handles.count; i++)
        if (!log->handles.items[i]->initialising || log->handles.items[i]->speaker->cut_off)
            return;
    bool *came = must_have(calloc(group->size, sizeof *came));
    for (size_t i = 0; i < log->handles.count; i++)
        came[log->handles.items[i]->position] = true;
    struct trace_event fact = fact_of(FACT_NEVER_JOINED);
    fact.count = group->seen.count;
    fact.size = group->size;
    for (fact.rank = 0; fact.rank < group->size; fact.rank++)
        if (!came[fact.rank])
            facts_add(&log->importer->facts, &fact);
    free(came);
}

/* Communicators that have every process of theirs, where no process is in a larger one. */
static size_t find_worlds(struct nccl_log *log, const struct group **worlds)
{
    struct table largest = TABLE_OF(const struct group *);
    for (size_t i = 0; i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        const struct group **group =
            table_get(&largest, KEY((intptr_t)handle->speaker->actor), NULL);
        if (!*group || handle->group->size > (*group)->size)
            *group = handle->group;
    }
    bool closed = true;
    for (size_t i = 0; closed && i < log->handles.count; i++) {
        const struct logged_handle *handle = log->handles.items[i];
        const struct group *world =
            *(const struct group **)table_find(&largest, KEY((intptr_t)handle->speaker->actor));
        const struct group *first = *(const struct group **)table_find(
            &largest, KEY((intptr_t)handle->group->seen.items[0].actor));
        closed = world == first && (int64_t)world->seen.count == world->size &&
                 (handle->has_id || handle->group->size == 1) && handle->made_in_log;
        worlds[world->index] = world;
    }
    table_free(&largest);
    size_t count = 0;
    for (size_t i = 0; closed && i < table_count(&log->roster->groups); i++)
        if (worlds[i])
            worlds[count++] = worlds[i];
    return count;
}

/* Returns their number. */
static size_t number_separate_jobs(struct nccl_log *log)
{
    const struct group **worlds =
        must_have(calloc(table_count(&log->roster->groups) + 1, sizeof *worlds));
    size_t count = find_worlds(log, worlds);
    int64_t first = 0;
    for (size_t i = 0; count > 1 && i < count; first += worlds[i++]->size)
        for (size_t j = 0; j < worlds[i]->seen.count; j++)
            worlds[i]->seen.items[j].actor->rank = first + worlds[i]->seen.items[j].position;
    free(worlds);
    return count;
}

void log_conclude(struct nccl_log *log)
{
    judge_numbering(log);
    find_unfinished(log);
    find_unmatched(log);
    find_latecomers(log);
    size_t jobs = number_separate_jobs(log);
    /* nccl-tests' own lines tell its runs apart better. */
    if (jobs < 2 || log->importer->has_test_runs)
        return;
    struct error sentence;
    error_set(&sentence,
              "The log holds %zu separate jobs, which share no communicator: several were started, "
              "or one was restarted. Their ranks are numbered on from one job to the next",
              jobs);
    struct trace_event fact = fact_of(FACT_SEPARATE_JOBS);
    fact.value = sentence.text;
    facts_add(&log->importer->facts, &fact);
}
