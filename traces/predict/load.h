/* How an operation's messages fall on proxies, NICs and switches. None of it depends on speeds. */
#ifndef RAILYARD_TRACES_PREDICT_LOAD_H
#define RAILYARD_TRACES_PREDICT_LOAD_H

#include "traces/collective/tuning.h"
#include "traces/predict/site.h"

/* In a round, each connection of the fullest channel carries one message. An exchange's round is
 * one message between each pair. */
struct load {
    /* The messages of a round at the busiest of each. Those of a device count for more if faults
     * slow it, and those of a switch are divided by its uplinks. */
    double proxy, device, uplinks[TIERS];
    double healthy_device; /* the same without faults */
    bool cut;              /* faults leave some message no way */

    double extra_hops; /* switches after the first: the mean of a message, or along a tree's path */
    int local_hops, network_hops; /* of a tree's longest path to its root */
};

struct load load_of(const struct site *site, const struct shape *shape,
                    const struct schedule *schedule);

#endif
