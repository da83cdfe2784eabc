/* Which ranks' lateness is more than jitter, pauses at random, and GPUs that differ a little. */
#ifndef RAILYARD_TRACES_DIAGNOSE_OUTLIERS_H
#define RAILYARD_TRACES_DIAGNOSE_OUTLIERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct candidate {
    int64_t rank;
    const double *excess_ns; /* by window: its own work, over the median of its peers' */
    bool has_replicas;       /* its peers do the same work */

    /* Set by outliers_find. */
    double typical_ns; /* of the excess, as is the next */
    double steady_ns;  /* what three windows in four reach */
    double deviation_ns;
    int64_t spikes;
};

/* Puts the outliers first, the worst at the front, and returns their number. Needs two candidates
 * and three windows. */
size_t outliers_find(struct candidate *all, size_t count, int64_t windows, double window_ns);

#endif
