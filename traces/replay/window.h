/*
 * The window of a native replay. A trace gives no offsets, so each rank's window has a signal, a
 * part for gets to read, and a ring for each rank that puts to it. Puts land in their ring one
 * after another. When a ring is full, its target checks that lap before the next one overwrites it.
 */
#ifndef RAILYARD_TRACES_REPLAY_WINDOW_H
#define RAILYARD_TRACES_REPLAY_WINDOW_H

#include "traces/job/job.h"

enum {
    WINDOW_SIGNAL_BYTES = 128
};

/* The puts that fill a ring once. */
struct lap {
    uint64_t offset, bytes; /* in the target's window */
    uint64_t key;           /* of the payload; no two laps in a row share one */
    int32_t origin, target;
    uint64_t checked_before; /* the position of the origin's call that waits for the check */
};

struct window_place {
    uint64_t offset, key;
};

/* One rank's window, and its use of the others'. */
struct window_layout {
    uint64_t readable; /* from WINDOW_SIGNAL_BYTES on */
    uint64_t writable; /* after that */
    uint64_t signals;
    uint64_t checks;              /* that its origins will ask for while they play */
    VECTOR(struct lap) last_laps; /* in this window: checked when all have played */
    VECTOR(struct lap) full_laps; /* of this rank's puts, in order */
    struct window_place *places;  /* for each of this rank's calls */
};

struct window_plan {
    bool needed;
    uint64_t checks;
    struct window_layout *layouts; /* for each rank */
};

void window_plan_build(struct window_plan *plan, const struct job *job);
void window_plan_free(struct window_plan *plan, const struct job *job);

#endif
