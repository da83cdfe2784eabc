/* Which rails to a peer are in use. A rail is judged only in rounds that another rail has answered,
 * so a paused peer accuses none, and a slow network makes the rounds slow too. It is *set aside* if
 * nothing of ours arrives by it for longer than its backlog explains, which costs little if that
 * was wrong. It is *blamed*, with a warning, after errors or when the silence goes on. */
#ifndef RAILYARD_CORE_ENDPOINT_LIVENESS_RAILS_H
#define RAILYARD_CORE_ENDPOINT_LIVENESS_RAILS_H

#include "core/endpoint/peer.h"

/* Between tries of a rail that has been blamed. */
#define REVIVAL_PERIOD (5 * SECOND)

/* After a rail has got or lost an address. Forgets what was held against those in `renewed`. */
void rails_refresh(struct peer *peer, unsigned renewed);
/* Sets aside the rails on which a send has failed, until they answer a ping. */
void rails_take_errors(struct peer *peer);
/* Our ping of that round has arrived by that rail. */
void rails_take_answer(struct peer *peer, unsigned rail, uint32_t round);
/* At the end of a round. Returns whether some rail is still in doubt. */
bool rails_judge(struct peer *peer);
/* For a rail that answers pings and cannot carry data. If the fault is known to lie with the peer,
 * which warns by itself, pass `warn` false. False for the last rail, which stays in use. */
bool rail_blame(struct peer *peer, unsigned rail, const char *reason, bool warn);

/* Whether this rail's NIC has lately delivered, to anybody, what was posted before `since`. What
 * was posted afterwards may then only be waiting its turn. */
bool rail_is_draining(const struct endpoint *endpoint, unsigned rail, uint64_t since,
                      uint64_t lately);

#endif
