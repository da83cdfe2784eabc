/* The ranks that keep the others waiting.
 *
 * Every rank's step is equally long, so the one that spends least of it in operations spends most
 * on its own work. That holds however the waiting is passed on: a rank that is late only because it
 * waited elsewhere has that wait in its own total. A slow network adds to everybody's alike. */
#include "traces/diagnose/checks.h"

#include "common/quantile.h"
#include "traces/diagnose/outliers.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_WINDOWS = 3
};

/* A pipeline's last stage also computes the loss, so it may take this share of a step more. */
static const double LAST_STAGE_ALLOWANCE = 0.2;

struct lateness_comparison {
    struct diagnosis *diagnosis;
    const struct summary *trace;
    const struct timings *timings;
    double **excess_ns;
    VECTOR(struct candidate) candidates;
    double window_ns, occupied_ns; /* the second: of a usual rank */
};

/* Of sorted values without one of them. */
static double median_without(const double *sorted, size_t count, double own)
{
    size_t low = (count - 2) / 2, high = (count - 1) / 2;
    return (sorted[low + (own <= sorted[low])] + sorted[high + (own <= sorted[high])]) / 2;
}

static void compare_peers(struct lateness_comparison *comparison, const struct rank_list *peers,
                          bool are_replicas)
{
    const struct timings *timings = comparison->timings;
    if (peers->count < 2)
        return;
    double *column = must_have(calloc(peers->count, sizeof *column));
    for (size_t i = 0; i < peers->count; i++) {
        comparison->excess_ns[peers->items[i]] =
            must_have(calloc(timings->windows, sizeof(double)));
        *vector_push(&comparison->candidates) = (struct candidate){
            peers->items[i], comparison->excess_ns[peers->items[i]], .has_replicas = are_replicas};
    }
    for (int64_t window = 0; window < timings->windows; window++) {
        for (size_t i = 0; i < peers->count; i++)
            column[i] = timings->ranks[peers->items[i]].occupied_ns[window];
        comparison->occupied_ns +=
            median_of(column, peers->count) * (double)peers->count / (double)timings->windows;
        for (size_t i = 0; i < peers->count; i++) {
            double own = timings->ranks[peers->items[i]].occupied_ns[window];
            comparison->excess_ns[peers->items[i]][window] =
                median_without(column, peers->count, own) - own;
        }
    }
    free(column);
}

/* Stages rightly differ, so a rank is compared with its stage's other ranks. Those that have none
 * are compared with each other, if the time that they spend on sends and receives is known. */
static void compare_ranks(struct lateness_comparison *comparison)
{
    const struct timings *timings = comparison->timings;
    VECTOR(struct rank_list) stages = {0};
    struct rank_list lone = {0};
    for (int64_t rank = 0; rank < timings->layout->rank_count; rank++)
        if (timings->ranks[rank].occupied_ns) {
            struct rank_list *stage = vector_at(&stages, timings->ranks[rank].stage);
            *vector_push(stage) = rank;
        }
    bool complete = 10 * timings->untimed_transfers <= timings->transfers;
    for (size_t i = 0; i < stages.count; i++) {
        if (stages.items[i].count == 1)
            *vector_push(&lone) = stages.items[i].items[0];
        if (complete || stages.count > 1)
            compare_peers(comparison, &stages.items[i], true);
        free(stages.items[i].items);
    }
    if (complete)
        compare_peers(comparison, &lone, false);
    free(stages.items);
    free(lone.items);
}

static bool is_last_stage(const struct lateness_comparison *comparison,
                          const struct candidate *candidate)
{
    const struct rank_timing *ranks = comparison->timings->ranks;
    for (int64_t rank = candidate->rank + 1; rank < comparison->timings->layout->rank_count; rank++)
        if (ranks[rank].stage > ranks[candidate->rank].stage)
            return false;
    return !candidate->has_replicas;
}

/* Where sends do not show the stages, a whole group that works longer may just be a heavier one. */
static bool is_a_stage(const struct lateness_comparison *comparison, const struct rank_list *ranks)
{
    const struct diagnosis *diagnosis = comparison->diagnosis;
    const char *host = diagnosis->hosts[ranks->items[0]];
    bool one_host = host && host == diagnosis->hosts[ranks->items[ranks->count - 1]];
    if (ranks->count > 1 && !comparison->candidates.items[0].has_replicas)
        return true;
    if (2 * ranks->count == comparison->candidates.count && ranks->count > 1 && !one_host &&
        ranks->items[ranks->count - 1] - ranks->items[0] >= (int64_t)ranks->count)
        return true;
    const struct layout *layout = &comparison->trace->layout;
    bool stages_hidden =
        comparison->timings->transfers ? !table_count(&comparison->timings->pairs) : !one_host;
    for (size_t i = 0; stages_hidden && ranks->count > 1 && i < layout->comms.count; i++) {
        const struct layout_comm *comm = &layout->comms.items[i];
        bool same = comm->size == (int64_t)ranks->count;
        for (int64_t j = 0; same && j < comm->size; j++)
            same = rank_list_has(ranks, layout_member(comm, j));
        if (same)
            return true;
    }
    return false;
}

static void cite_culprit(struct lateness_comparison *comparison, struct finding *finding,
                         const struct candidate *culprit)
{
    const struct rank_timing *timing = &comparison->timings->ranks[culprit->rank];
    if (timing->came_last)
        finding_cite(finding,
                     say(comparison->diagnosis,
                         "rank %lld came last to %lld of its %lld operations, by %s on average",
                         (long long)culprit->rank, (long long)timing->came_last,
                         (long long)timing->shared,
                         duration_text(timing->lateness_ns / (double)timing->came_last).text));
}

/* Without the first window, which shows how the ranks started. */
static double mean_excess(const struct timings *timings, const struct candidate *candidate)
{
    double sum = 0;
    for (int64_t i = 1; i < timings->windows; i++)
        sum += candidate->excess_ns[i];
    return fmax(sum / (double)(timings->windows - 1), 0);
}

static void report_culprits(struct lateness_comparison *comparison, const struct rank_list *ranks)
{
    struct diagnosis *diagnosis = comparison->diagnosis;
    const struct timings *timings = comparison->timings;
    const struct candidate *worst = comparison->candidates.items, *next = worst + ranks->count;
    bool has_steps = timings->steps >= LEAST_WINDOWS;
    double per_window = has_steps ? (double)timings->steps / (double)timings->windows
                                  : 1 / (double)timings->windows;
    double mean = mean_excess(timings, worst);
    int64_t late = 0;
    for (int64_t i = 0; i < timings->windows; i++)
        late += worst->excess_ns[i] > fmax(worst->typical_ns / 2, mean * (worst->spikes ? 1 : 0.5));
    double share = mean / comparison->window_ns;
    bool sure = timings->windows >= 8 && has_steps && worst->has_replicas && share >= 0.06;
    struct finding *finding = finding_add(
        diagnosis, FINDING_STRAGGLER, sure ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY, DEPTH_APART);
    finding_blame_ranks(diagnosis, finding, ranks);
    for (const struct candidate *other = next; other < worst + comparison->candidates.count;
         other++)
        *vector_push(&finding->waiting) = other->rank;
    rank_list_sort(&finding->waiting);
    const char *unit = has_steps ? "a step" : "in all";
    finding->text =
        say(diagnosis, "%s %s late in %lld of %lld %s, and the others wait %s %s for it%s.",
            say_ranks(diagnosis, ranks, true), ranks->count == 1 ? "comes" : "come",
            (long long)late, (long long)timings->windows,
            timings->steps == timings->windows ? "steps" : "parts of the run",
            duration_text(mean / per_window).text, unit,
            timings->window_ns > 0 ? say(diagnosis, ": %.0f%% of %s", 100 * fmin(share, 1),
                                         duration_text(timings->window_ns / per_window).text)
                                   : "");
    for (size_t i = 0; i < ranks->count && i < 4; i++)
        cite_culprit(comparison, finding, &worst[i]);
    finding_cite(finding,
                 say(diagnosis, "apart from waiting, its operations spend %s %s in the network",
                     duration_text(timings->ranks[worst->rank].network_ns /
                                   (double)timings->windows / per_window)
                         .text,
                     unit));
    finding_cite(finding,
                 say(diagnosis, "the next latest, rank %lld, costs %s %s", (long long)next->rank,
                     duration_text(mean_excess(timings, next) / per_window).text, unit));
    finding->advice =
        "The delay is in its own work, not in the network. Compare its GPU's clocks and "
        "temperature (nvidia-smi -q -d PERFORMANCE), its data loading, and its share of the work.";
    finding->to_settle =
        sure ? NULL
        : worst->has_replicas
            ? "Times of more steps, and a run with that rank on another host."
            : "A run with that stage on another host: it may just hold more of the model.";
}

static void judge(struct lateness_comparison *comparison)
{
    const struct candidate *all = comparison->candidates.items;
    struct rank_list ranks = {0};
    for (size_t i = outliers_find(comparison->candidates.items, comparison->candidates.count,
                                  comparison->timings->windows, comparison->window_ns);
         i-- > 0;)
        *vector_push(&ranks) = all[i].rank;
    rank_list_sort(&ranks);
    if (!ranks.count)
        return;
    if (is_a_stage(comparison, &ranks) ||
        (is_last_stage(comparison, all) &&
         mean_excess(comparison->timings, all) < LAST_STAGE_ALLOWANCE * comparison->window_ns))
        text_list_add(&comparison->diagnosis->notes,
                      say(comparison->diagnosis,
                          "%s: %.0f%% of the time more on own work than the rest, as a heavier "
                          "stage would take.",
                          say_ranks(comparison->diagnosis, &ranks, true),
                          100 * mean_excess(comparison->timings, all) / comparison->window_ns));
    else
        report_culprits(comparison, &ranks);
    free(ranks.items);
}

bool diagnose_stragglers(struct diagnosis *diagnosis, const struct summary *trace)
{
    const struct timings *timings = &trace->timings;
    if (!timings->ranks || timings->windows < LEAST_WINDOWS || trace->divergences.found.count)
        return false;
    struct lateness_comparison comparison = {
        diagnosis, trace, timings,
        .excess_ns = must_have(calloc(trace->header.ranks, sizeof(double *)))};
    compare_ranks(&comparison);
    size_t count = comparison.candidates.count;
    if (!count) {
        free(comparison.excess_ns);
        return false;
    }
    diagnosis->lateness = (struct lateness){timings, comparison.excess_ns};
    comparison.occupied_ns /= (double)count;
    comparison.window_ns =
        fmax(timings->window_ns > 0 ? timings->window_ns : 2 * comparison.occupied_ns, 1);
    judge(&comparison);
    if (timings->truncated)
        text_list_add(&diagnosis->notes,
                      "The run is long: only each rank's first operations were timed.");
    free(comparison.candidates.items);
    return true;
}
