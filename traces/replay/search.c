#include "traces/replay/search.h"

#include "common/terminal.h"
#include "common/units.h"
#include "harness/stack.h"
#include "traces/format/trace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void spell_faults(struct replay_search *search)
{
    fault_list_print(&search->faults, search->fault_text);
    search->fault_words[0] = search->faults.count ? search->fault_text : NULL;
    search->options.world.faults = search->fault_words;
}

static bool run(struct replay_search *search, char failure[sizeof search->failure],
                enum world_verdict *verdict, struct error *error)
{
    struct replay_result result;
    spell_faults(search);
    search->runs++;
    if (!replay_run(search->job, search->plan, &search->options, &result, error))
        return false;
    const struct world_outcome *outcome = &result.outcome;
    struct code_place place;
    stack_culprit(outcome->stack, &place);
    *verdict = outcome->verdict;
    *failure = '\0';
    if (world_verdict_is_failure(*verdict))
        snprintf(failure, sizeof search->failure, "%s %.120s %s %.*s", world_verdict_name(*verdict),
                 outcome->expected, place.function,
                 *verdict == WORLD_FAILED ? (int)MIN(strcspn(outcome->observed, " "), 16) : 0,
                 outcome->observed);
    bool judged = *failure || *verdict == WORLD_PASSED || error_set(error, "%s", outcome->observed);
    replay_result_free(&result);
    return judged;
}

bool replay_search(struct replay_search *search, uint64_t seeds, const char *otherwise,
                   struct error *error)
{
    struct world_options *world = &search->options.world;
    struct fault_list given = {0};
    char complaint[FAULT_ERROR_MAX];
    bool any = world->faults && *world->faults;
    for (const char *const *spec = any ? world->faults : (const char *[]){otherwise, NULL}; *spec;
         spec++)
        if (!fault_list_parse(&given, *spec, complaint))
            return error_set(error, "%s", complaint);
    const struct platform *platform = search->options.platform;
    bool made = true;
    for (uint64_t i = 0, first = world->seed; made && i < seeds && !*search->failure; i++) {
        progress_show(i, seeds, "seed %lu", first + i);
        world->seed = first + i;
        search->faults = given;
        fault_list_choose(&search->faults, world->seed, search->job->rank_count,
                          fault_rails(platform->nics, platform->gpus));
        made = run(search, search->failure, &search->verdict, error);
    }
    progress_clear();
    return made;
}

struct scenario_shrinker {
    struct replay_search *search;
    uint64_t deadline;
};

static bool still_fails(struct scenario_shrinker *shrinker)
{
    struct replay_search *search = shrinker->search;
    char failure[sizeof search->failure];
    enum world_verdict verdict;
    search->shrunk &= world_effort_ns() < shrinker->deadline;
    progress_show(0, 0, "shrinking, at %zu calls", replay_calls_left(search->job));
    return search->shrunk && run(search, failure, &verdict, &(struct error){0}) &&
           strcmp(failure, search->failure) == 0;
}

static bool drop_faults(struct scenario_shrinker *shrinker)
{
    struct fault_list *faults = &shrinker->search->faults;
    size_t before = faults->count;
    for (size_t i = before; i-- > 0;) {
        struct fault_list kept = *faults;
        fault_list_remove(faults, i);
        if (!still_fails(shrinker))
            *faults = kept;
    }
    return faults->count < before;
}

#define EACH_CALL(call, job)                                                                       \
    for (struct job_rank *rank = (job)->ranks; rank < (job)->ranks + (job)->rank_count; rank++)    \
        for (struct call * (call) = rank->calls; (call) < rank->calls + rank->call_count; (call)++)

static bool is_message(const struct call *call)
{
    return call->op == TRACE_SEND || call->op == TRACE_RECV;
}

/* The same for a message's two halves, for a connection's two connects, and for nothing else. */
static uint32_t *mark_of(struct table *marks, const struct call *call)
{
    return index_at(marks, KEY(call->link, is_message(call) ? call->key : 0,
                               is_message(call) ? call->tag : -1));
}

/* Takes along the other half of each message, and all of a connection. */
static void leave_out(struct job *job, struct call **calls, size_t count)
{
    struct table marks = {0};
    for (size_t i = 0; i < count; i++) {
        calls[i]->left_out = true;
        if (is_message(calls[i]) || calls[i]->op == TRACE_CONNECT)
            *mark_of(&marks, calls[i]) = 0;
    }
    EACH_CALL(call, job)
    if (call->link != NO_INDEX)
        call->left_out |= (is_message(call) && *mark_of(&marks, call) == 0) ||
                          index_find(&marks, KEY(call->link, 0, -1)) == 0;
    table_free(&marks);
}

/* A region goes once nothing that is left lies in it. */
static void leave_out_regions(struct job *job)
{
    EACH_CALL(call, job)
    call->left_out |= call->op == TRACE_REGISTER;
    EACH_CALL(call, job)
    if (is_message(call) && !call->left_out && job->call_steps[call->target].region != NO_INDEX)
        rank->calls[job->call_steps[call->target].region].left_out = false;
    EACH_CALL(call, job)
    if (call->op == TRACE_DEREGISTER)
        call->left_out |= rank->calls[job->call_steps[call->target].region].left_out;
}

/* With no calls, it tries without the regions that are not used. */
static bool try_without(struct scenario_shrinker *shrinker, struct call **calls, size_t count)
{
    struct job *job = shrinker->search->job;
    bool *before = store_zeroed(0, sizeof *before);
    size_t at = 0, left = replay_calls_left(job);
    EACH_CALL(call, job)
    *PUSH(before, at) = call->left_out;
    if (count)
        leave_out(job, calls, count);
    else
        leave_out_regions(job);
    bool fails = replay_calls_left(job) < left && still_fails(shrinker);
    at = 0;
    EACH_CALL(call, job)
    call->left_out = fails ? call->left_out : before[at++];
    free(before);
    return fails;
}

/* Halves, then quarters and so on, from the end: later calls matter least to a failure. */
static bool drop_calls(struct scenario_shrinker *shrinker, unsigned ops)
{
    struct call **calls = NULL;
    size_t count = 0;
    bool dropped = false;
    EACH_CALL(call, shrinker->search->job)
    if (call->kind == CALL_OPERATION && ops >> call->op & 1 && !call->left_out)
        *PUSH(calls, count) = call;
    for (size_t step = count; step > 0; step /= 2)
        for (size_t end = count; end > 0 && shrinker->search->shrunk; end -= MIN(step, end))
            dropped |= try_without(shrinker, calls + end - MIN(step, end), MIN(step, end));
    free(calls);
    return dropped;
}

void replay_shrink(struct replay_search *search, uint64_t budget_ns)
{
    struct scenario_shrinker shrinker = {search, world_effort_ns() + budget_ns};
    const struct job *job = search->job;
    search->shrunk = true;
    for (bool smaller = true; smaller && search->shrunk;) {
        smaller = drop_faults(&shrinker);
        if (search->keeps_calls)
            continue;
        smaller |= drop_calls(&shrinker, 1U << TRACE_CONNECT | 1U << TRACE_FAULT);
        smaller |= drop_calls(&shrinker, 1U << TRACE_SEND | 1U << TRACE_RECV);
        smaller |= job->scenario && try_without(&shrinker, NULL, 0);
        smaller |= drop_calls(&shrinker, 1U << TRACE_CLOSE | 1U << TRACE_DEREGISTER);
    }
    spell_faults(search);
    progress_clear();
}

size_t replay_calls_left(const struct job *job)
{
    size_t count = 0;
    EACH_CALL(call, job)
    count += !call->left_out;
    return count;
}

static bool is_kept(const struct job *job, const struct trace_event *event)
{
    if (event->type != TRACE_CALL && event->type != TRACE_DONE)
        return event->type != TRACE_COLLECTIVE;
    uint32_t position = job_find_call(&job->ranks[event->rank], event->id);
    return position != NO_INDEX && !job->ranks[event->rank].calls[position].left_out;
}

bool replay_save_calls(const struct job *job, const char *from, const char *to, const char *note,
                       struct error *error)
{
    struct trace_reader *reader = trace_reader_open(from, error);
    struct trace_writer *writer = reader ? trace_writer_open(to, error) : NULL;
    struct trace_event event;
    int status = -1;
    while (writer && (status = trace_reader_next(reader, &event, error)) == 1)
        if (is_kept(job, &event))
            trace_writer_add(writer, &event);
    trace_reader_close(reader);
    if (status == 0)
        return trace_writer_commit(writer, &(struct trace_header){job->rank_count, "replay", note},
                                   error);
    trace_writer_discard(writer);
    return false;
}
