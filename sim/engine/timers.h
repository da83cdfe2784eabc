/* The scheduler's side of virtual time. */
#ifndef RAILYARD_SIM_TIMERS_H
#define RAILYARD_SIM_TIMERS_H

#include "sim/engine/engine.h"

/* Whose timer or thread is running, or SIM_NO_HOST. */
extern int timers_host;
/* How many have fired. */
extern uint64_t timers_fired;

/* Moves the clock to the earliest timer and fires all that are due. False if none is running. */
bool timers_fire_next(void);
/* Moves the clock on, unless a timer would fire on the way. */
bool timers_skip(sim_time duration);

static inline sim_time timers_due(const struct sim_timer *timer)
{
    return timer->slot ? timer->due : SIM_FOREVER;
}

/* The rest is for lookahead.c. */

/* Timers of one time then fire by the host that started them, which no order of hosts changes. */
void timers_allow_parting(void);
/* Gives each host a queue of its own for what is due before `end`, or before the first timer that
 * has no host. Returns that time. */
sim_time timers_part(sim_time end);
/* Until timers_leave, the first two functions see only the host's timers before `end`. */
void timers_enter(int host, sim_time end);
/* Brings that end forward to the present. */
void timers_cut_short(void);
/* Returns the end, which the host has now reached. */
sim_time timers_leave(void);
/* Back to one queue, at the time of the parting. */
void timers_join(void);
/* The earliest time at which something can still happen on the host. */
sim_time timers_reached(int host);
/* Whether the host's present is the caller's. */
bool timers_in_step_with(int host);

#endif
