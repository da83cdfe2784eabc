/* Many connections at once, each closed the moment that this rank's part of it is done. No rank
 * waits for another, so a sender may have finalised and gone while its receiver has not begun. */
#ifndef RAILYARD_CONFORMANCE_CROWD_H
#define RAILYARD_CONFORMANCE_CROWD_H

#include "conformance/driver/traffic.h"

struct crowd {
    size_t connections;  /* in all, dealt to the pairs of ranks in turn */
    size_t messages;     /* on each */
    size_t least, most;  /* bytes of a message */
    double abort_chance; /* that a connection's sender closes it early */

    /* That rank stops for so long, after so many of its calls have moved something, or else before
     * it finalises. */
    uint64_t pause_ns, pause_after;
    int paused_rank;

    bool one_way;        /* only rank 0 sends */
    bool receives_first; /* no send begins before its first receives are posted */
    bool on_gpu;         /* where the plugin can */
};

struct crowd_result {
    uint64_t received_bytes;
    uint64_t busy_ns; /* from when all were connected until this rank's last request was done */
};

/* Ends with finalize, and frees the driver. An error fails the case, unless the trial may fail:
 * then this rank closes everything and leaves, and the others must find out through the plugin. */
struct crowd_result crowd_run(struct driver *driver, const struct crowd *crowd);

#endif
