/* What lets a small send on tcp be done before the peer has acknowledged it.
 *
 * Bytes in a socket outlive their sender only if nothing ever comes back on that socket: input to a
 * closed one resets it, and the reset takes unsent and unread bytes with it. Our control sockets
 * carry both directions, which makes them quick. So each NIC has one more port, connected to every
 * peer in advance and otherwise silent. An endpoint that must close with frames unacknowledged
 * writes them there once more, as its will, and the kernels deliver that whenever the peer reads.
 */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_WILL_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_WILL_H

#include "core/endpoint/peer.h"

/* Tries to connect the will's ports to the peer. */
void will_prepare(struct peer *peer);
/* Returns whether some are still to be connected. */
bool will_tick(struct peer *peer);
/* Posts the will. Returns the message that holds the safe frames, which the caller releases, and
 * whose `completed` says when a kernel has it; or NULL if no port took it. */
struct buffer *will_write(struct peer *peer);
/* False if it is malformed. */
bool will_read(struct peer *peer, unsigned rail, const char *will, size_t size, link_reader *read);

#endif
