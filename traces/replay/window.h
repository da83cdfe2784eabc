/*
 * The window of a native replay. A trace gives no offsets, so each rank's window has a signal, a
 * part for gets to read, and a part where the puts land one after another. Every byte's value
 * follows from its place, so the puts of a long trace may go round and overlap.
 */
#ifndef RAILYARD_TRACES_REPLAY_WINDOW_H
#define RAILYARD_TRACES_REPLAY_WINDOW_H

#include "traces/job/job.h"

enum {
    WINDOW_SIGNAL_BYTES = 128
};

struct window_layout {
    uint64_t readable; /* from WINDOW_SIGNAL_BYTES on */
    uint64_t writable; /* after that */
    uint64_t written;  /* the start of the writable part that puts cover */
    uint64_t signals;
    uint64_t cursor;
};

struct window_plan {
    bool needed;
    struct window_layout *layouts; /* for each rank */
    uint64_t **offsets;            /* for each rank and call: where its put or get goes */
};

void window_plan_build(struct window_plan *plan, const struct job *job);
void window_plan_free(struct window_plan *plan, const struct job *job);

#endif
