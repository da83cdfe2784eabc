/* Lets hosts run ahead of each other, as far as none of them could tell.
 *
 * In the order of time, a thousand hosts take turns, and each turn finds the processor's caches
 * cold. But nothing that a host does reaches another before the network's latency has passed. So a
 * host may run that far past the hosts that it talks to, they may run that far past it, and a few
 * neighbours can take many steps together (Chandy and Misra, 1979). Simulated times stay the same.
 */
#ifndef RAILYARD_SIM_LOOKAHEAD_H
#define RAILYARD_SIM_LOOKAHEAD_H

#include "sim/engine/engine.h"

/* Turns it on, if the run is large and its configuration says who talks to whom. */
void lookahead_start(sim_time latency);
bool lookahead_is_on(void);
/* For the scheduler, when no thread is ready: runs a stretch so, if that is possible and pays. */
void lookahead_try(void);
/* How much of the run's time went so. */
sim_time lookahead_total(void);

/* Whatever may touch another host sooner than the latency holds the order of time while it lasts.
 * That begins after the present timer or turn. */
void sim_hold_order(void);
void sim_release_order(void);
/* Holds it, and waits until no host is behind the calling thread. May switch. */
void sim_await_order(void);

#endif
