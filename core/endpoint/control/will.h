/* What lets a small send be done before the peer has it. An endpoint that must close with frames
 * unacknowledged sends them once more, as its will, by a way that needs nothing of the peer's
 * process, then or later. So each NIC has one more port, which is used for nothing else.
 *
 * On tcp, bytes in a socket outlive their sender only if nothing ever comes back on that socket:
 * input to a closed one resets it, and the reset takes unsent bytes with it. Our control sockets
 * carry both directions, which makes them quick. The will's port is connected to every peer in
 * advance, and the kernels deliver what it is given whenever the peer reads.
 *
 * On EFA, a send needs a posted receive, and a paused peer's control port soon has none. So with
 * its first small message a sender asks the peer to keep one receive for it, on the will's port. */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_WILL_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_WILL_H

#include "core/endpoint/peer.h"

/* Finds a way for the will, keeps one for the peer's, or posts it. Also for an ended session. */
void will_serve(struct peer *peer);
/* Returns whether it still needs ticks. */
bool will_tick(struct peer *peer);
/* Whether one of its sockets is still connected, which shows that the peer's process exists. */
bool will_finds_socket(struct peer *peer);
bool will_take_record(struct peer *peer, unsigned type, const void *body, size_t size);
/* Makes `peer->will` of the safe frames and our acknowledgement, if there is a way for it, and has
 * it posted. Its `completed` says when it is out of our hands. */
void will_write(struct peer *peer);

static inline bool will_is_under_way(const struct peer *peer)
{
    return peer->will && (peer->will_unposted || peer->will->holders > 1);
}

/* False if it is malformed. */
bool will_read(struct peer *peer, unsigned rail, const char *will, size_t size, link_reader *read);

#endif
