#include "traces/predict/steps.h"

#include "traces/predict/waits.h"

#include <stdlib.h>
#include <sys/param.h>

struct runner {
    const struct job_rank *rank;
    struct waits waits;
    size_t issued, settled; /* entries that it has begun, and whose results it has */
    double delay_ns;        /* of the real clock over the work's */
};

struct rendezvous {
    int missing;            /* ranks that have yet to begin it */
    uint32_t before, after; /* on its stream, or NO_INDEX */
    bool ended;
    double time_ns; /* of its latest rank so far, and then of its end */
};

struct step_replay {
    const struct job *job;
    const double *shape_ns;
    struct runner *runners;
    size_t runner_count;
    struct rendezvous *operations;
};

/* 0 if the trace has no times of the rank, 1 with those of issue, and 2 with durations too. */
static int detail_of(const struct job_rank *rank)
{
    int detail = 0;
    for (const struct entry *entry = rank->entries; entry < rank->entries + rank->entry_count;
         entry++)
        if (entry->issue_ns != TRACE_NONE)
            detail = MAX(detail, 1 + (entry->duration_ns != TRACE_NONE));
    return detail;
}

/* A comm's collectives run in turn, and so do one pair's sends. */
static void link_streams(struct step_replay *run, const struct job_rank *rank)
{
    struct table latest = {0};
    for (size_t i = 0; i < rank->entry_count; i++) {
        const struct shape *shape = job_shape_of(run->job, &rank->entries[i]);
        uint32_t number = rank->entries[i].operation;
        uint32_t *before = index_at(
            &latest, KEY(shape->comm, shape->op == TRACE_SEND ? shape->root : -1, shape->target));
        run->operations[number].missing++;
        if (*before != NO_INDEX) {
            run->operations[number].before = *before;
            run->operations[*before].after = number;
        }
        *before = number;
    }
    table_free(&latest);
}

/* Ranks of which the trace tells less are taken to keep step with the others. */
static void find_runners(struct step_replay *run)
{
    const struct job *job = run->job;
    int detail = 0;
    for (int i = 0; i < job->rank_count; i++)
        detail = MAX(detail, detail_of(&job->ranks[i]));
    NEW_ARRAY(run->runners, job->rank_count);
    NEW_ARRAY(run->operations, job->operation_count);
    for (size_t i = 0; i < job->operation_count; i++)
        run->operations[i].before = run->operations[i].after = NO_INDEX;
    for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        if (!rank->entry_count || detail_of(rank) < detail)
            continue;
        run->runners[run->runner_count++] = (struct runner){rank, waits_of(rank)};
        link_streams(run, rank);
    }
}

static void end_what_can(struct step_replay *run, uint32_t number)
{
    for (; number != NO_INDEX; number = run->operations[number].after) {
        struct rendezvous *own = &run->operations[number];
        const struct rendezvous *before =
            own->before == NO_INDEX ? NULL : &run->operations[own->before];
        if (own->ended || own->missing || (before && !before->ended))
            return;
        own->time_ns = MAX(own->time_ns, before ? before->time_ns : 0) +
                       run->shape_ns[run->job->operations[number]];
        own->ended = true;
    }
}

static void issue(struct step_replay *run, struct runner *runner)
{
    uint32_t number = runner->rank->entries[runner->issued].operation;
    struct rendezvous *operation = &run->operations[number];
    double ready_ns = runner->waits.of[runner->issued++].ready_ns + runner->delay_ns;
    operation->time_ns = MAX(operation->time_ns, ready_ns);
    operation->missing--;
    end_what_can(run, number);
}

static bool issues_next(const struct runner *runner)
{
    if (runner->issued == runner->rank->entry_count)
        return false;
    return runner->issued == runner->settled || runner->rank->entries[runner->issued].joins ||
           runner->waits.of[runner->issued].ready_ns < runner->waits.of[runner->settled].needed_ns;
}

static bool advance(struct step_replay *run, struct runner *runner)
{
    size_t before = runner->issued + runner->settled;
    while (runner->settled < runner->rank->entry_count) {
        const struct rendezvous *oldest =
            &run->operations[runner->rank->entries[runner->settled].operation];
        if (issues_next(runner)) {
            issue(run, runner);
        } else if (oldest->ended) {
            double needed_ns = runner->waits.of[runner->settled++].needed_ns;
            runner->delay_ns = MAX(runner->delay_ns, oldest->time_ns - needed_ns);
        } else {
            break;
        }
    }
    return runner->issued + runner->settled > before;
}

/* Where the waits that were read from the trace would deadlock, one of them was not real. */
static void play(struct step_replay *run)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < run->runner_count; i++)
            moved |= advance(run, &run->runners[i]);
        for (size_t i = 0; !moved && i < run->runner_count; i++)
            if ((moved = run->runners[i].issued < run->runners[i].rank->entry_count))
                issue(run, &run->runners[i]);
    }
}

struct step_time step_time_of(const struct job *job, const double *shape_ns)
{
    struct step_replay run = {job, shape_ns};
    struct step_time time = {0};
    double work_ns = 0, delay_ns = 0;
    find_runners(&run);
    play(&run);
    for (struct runner *runner = run.runners; runner < run.runners + run.runner_count; runner++) {
        double steps = MAX(runner->rank->step_count, 1);
        time.ns = MAX(time.ns, (runner->waits.work_ns + runner->delay_ns) / steps);
        time.recorded_ns = MAX(time.recorded_ns, runner->waits.recorded_ns / steps);
        time.steps = MAX(time.steps, runner->rank->step_count);
        time.sees_computation |= runner->rank->computation_count > 0;
        work_ns += runner->waits.work_ns;
        delay_ns += runner->delay_ns;
        free(runner->waits.of);
    }
    time.exposed = delay_ns > 0 ? delay_ns / (work_ns + delay_ns) : 0;
    free(run.runners);
    free(run.operations);
    return time;
}
