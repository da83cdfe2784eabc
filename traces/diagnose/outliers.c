#include "traces/diagnose/outliers.h"

#include "common/quantile.h"
#include "traces/summary/timings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_WINDOW = 1 /* ranks start at different times, so the one before it shows only that */
};

static const double LEAST_SPIKE = 0.08; /* of a window */
static const double CHANCE = 0.002;     /* that pauses at random fall so on one rank */

static void weigh(struct candidate *candidate, int64_t windows)
{
    size_t count = windows - FIRST_WINDOW;
    double sorted[TIMINGS_MAX_WINDOWS], squares = 0;
    memcpy(sorted, candidate->excess_ns + FIRST_WINDOW, count * sizeof *sorted);
    double median = median_of(sorted, count);
    /* An eighth at each end counts as the nearest value within, so that a pause is no jitter. */
    size_t end = (count + 2) / 8;
    for (size_t i = 0; i < count; i++)
        squares += pow(fmin(fmax(sorted[i], sorted[end]), sorted[count - 1 - end]) - median, 2);
    candidate->typical_ns = fmax(median, 0);
    candidate->steady_ns = sorted[count / 4];
    candidate->deviation_ns = sqrt(squares / (double)(count - 1)) * (end ? 1.3 : 1);
}

static double usual_deviation(const struct candidate *all, size_t count)
{
    double *deviations = must_have(calloc(count + 1, sizeof *deviations));
    for (size_t i = 0; i < count; i++)
        deviations[i] = all[i].deviation_ns;
    double usual = quantile_of(deviations, count, 0.6);
    free(deviations);
    return usual;
}

static int by_typical(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->typical_ns != b->typical_ns)
        return a->typical_ns < b->typical_ns ? 1 : -1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* GPUs differ by a few per cent. So the smaller a lead is, the more ranks it takes, and the closer
 * together, to show that it is not just that. */
static bool stands_out(double share, double lead_ns, double spread_ns, size_t others)
{
    return (share >= 0.06 && lead_ns >= 1.5 * spread_ns) ||
           (share >= 0.04 && others >= 3 && lead_ns >= 5 * spread_ns) ||
           (share >= 0.015 && others >= 7 && lead_ns >= 10 * spread_ns);
}

/* Those above the widest gap, if each is late in most windows, and by more than jitter explains.
 * The fewer the figures, the less sure the jitter is, as in Student's test. */
static size_t count_steady(struct candidate *all, size_t total, int64_t windows, double window_ns,
                           double deviation_ns)
{
    qsort(all, total, sizeof *all, by_typical);
    size_t count = 1;
    for (size_t i = 2; 2 * i <= total; i++)
        if (all[i - 1].typical_ns - all[i].typical_ns >
            all[count - 1].typical_ns - all[count].typical_ns)
            count = i;
    size_t others = total - count;
    double used = (double)(windows - FIRST_WINDOW), freedom = (used - 1) * (double)(total - 1);
    double error = 1.2 * deviation_ns / sqrt(used);
    double lead = all[count - 1].typical_ns - all[count].typical_ns;
    double spread = all[count].typical_ns - all[count + others / 2].typical_ns;
    for (size_t i = 0; i < count; i++)
        if (all[i].steady_ns <
            all[count].typical_ns + (all[i].typical_ns - all[count].typical_ns) / 2)
            return 0;
    bool significant = lead > 2 * error && lead + spread > (4 + 16 / freedom) * error;
    return significant && stands_out(lead / window_ns, lead, spread, others) ? count : 0;
}

static int by_spikes(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->spikes != b->spikes ? (a->spikes < b->spikes) - (a->spikes > b->spikes)
                                  : by_typical(a, b);
}

/* That some one of the ranks has at least so many of the spikes, if each falls on any alike. */
static double chance_of(int64_t own, int64_t spikes, size_t ranks)
{
    double each = 1 / (double)ranks, chance = 0, n = (double)spikes;
    for (int64_t i = own; i <= spikes && i < own + TIMINGS_MAX_WINDOWS; i++) {
        double k = (double)i;
        chance += exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(each) +
                      (n - k) * log1p(-each));
    }
    return chance * (double)ranks;
}

/* One that is far later than the rest now and then, and far more often than they are. */
static bool has_intermittent(struct candidate *all, size_t total, int64_t windows, double window_ns)
{
    double *sizes = must_have(calloc(total * windows + 1, sizeof *sizes));
    for (size_t i = 0; i < total * windows; i++)
        sizes[i] = fabs(all[i / windows].excess_ns[i % windows]);
    /* A quarter of normal values are within a third of a deviation. */
    double least = fmax(LEAST_SPIKE * window_ns, 4 * 3 * quantile_of(sizes, total * windows, 0.25));
    free(sizes);
    int64_t spikes = 0;
    for (size_t i = 0; i < total; i++) {
        for (int64_t window = FIRST_WINDOW; window < windows; window++)
            all[i].spikes += all[i].excess_ns[window] >= least;
        spikes += all[i].spikes;
    }
    qsort(all, total, sizeof *all, by_spikes);
    int64_t own = all[0].spikes;
    return own >= 3 && own > 2 * all[1].spikes &&
           ((own >= 4 && own == spikes) || chance_of(own, spikes, total) < CHANCE);
}

size_t outliers_find(struct candidate *all, size_t count, int64_t windows, double window_ns)
{
    for (size_t i = 0; i < count; i++)
        weigh(&all[i], windows);
    return count_steady(all, count, windows, window_ns, usual_deviation(all, count))
               ?: has_intermittent(all, count, windows, window_ns);
}
