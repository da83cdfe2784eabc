/* How two endpoints come to share a link, and part.
 *
 * Either end greets the other, or both at once. A greeting gives the sender's addresses and its id
 * for the session. An end sends frames once the other has shown that it knows that id. The session
 * ends with a goodbye, when it has been idle or an endpoint closes, or when the peer is lost. An
 * end that has given a session up says so to any ping, so nobody waits for it in vain. Connections
 * that were not yet accepted then start again in a new one. */
#ifndef RAILYARD_CORE_ENDPOINT_SESSION_H
#define RAILYARD_CORE_ENDPOINT_SESSION_H

#include "core/endpoint/connection.h"

/* `addresses`, by rail, are used only for a new session, and may lack some. */
int session_find_or_start(struct endpoint *endpoint, uint64_t identity,
                          const struct address *addresses, struct peer **peer, struct cause *cause);
/* Asks the peer's listener to take this connection. */
void session_request_connection(struct connection *connection);

void session_write_greeting(const struct peer *peer, struct greeting_frame *greeting);
/* The session that a first greeting belongs to or starts. NULL if it is stale or unusable. */
struct peer *session_take_greeting(struct endpoint *endpoint, unsigned rail,
                                   const struct greeting_frame *greeting);
/* Learns the peer's name, addresses and id for the session. */
void session_take_introduction(struct peer *peer, const struct greeting_frame *greeting);
/* The peer has used our id, on that rail. */
void session_open(struct peer *peer, unsigned rail);

/* Our NIC of these rails has failed, or is back with new addresses. */
void session_announce_rails(struct peer *peer, unsigned rails);
bool session_take_record(struct peer *peer, unsigned type, const void *body, size_t size);
void session_say_goodbye(struct peer *peer);
/* Does what peer_end has left to do. */
void session_finish(struct peer *peer);
/* Warns, and has endpoint_shut_down fail, if messages reported done are still unacknowledged. */
void session_break_promises(struct peer *peer, const char *reason);
/* Ends the sessions that have been idle since the sweep before, and frees those that have ended. */
void sessions_sweep(struct endpoint *endpoint);

#endif
