/* The scheduler's side of virtual time. */
#ifndef RAILYARD_SIM_TIMERS_H
#define RAILYARD_SIM_TIMERS_H

#include "sim/engine/engine.h"

/* Moves the clock to the earliest timer and fires all that are due. False if none is running. */
bool timers_fire_next(void);
/* Moves the clock on, unless a timer would fire on the way. */
bool timers_skip(sim_time duration);

static inline sim_time timers_due(const struct sim_timer *timer)
{
    return timer->slot ? timer->due : SIM_FOREVER;
}

#endif
