/* Makes connections: a listener yields a handle, which any process can connect to. Nothing here
 * waits; the caller makes progress until a connection leaves CONNECTION_CONNECTING. */
#ifndef RAILYARD_CORE_ENDPOINT_HANDSHAKE_H
#define RAILYARD_CORE_ENDPOINT_HANDSHAKE_H

#include "core/endpoint/connection.h"

enum {
    HANDLE_SIZE_MIN = 64,   /* holds the address of at least one EFA rail */
    HANDLE_SIZE_FULL = 256, /* holds every rail's */
};

struct listener;

/* Fills all `handle_size` bytes. A listener takes any number of connections. */
int listener_open(struct endpoint *endpoint, void *handle, size_t handle_size,
                  struct listener **listener, struct cause *cause);
/* Has a function called, as a handler is, whenever a connection starts to wait. */
void listener_notify(struct listener *listener, void (*called)(void *), void *argument);
/* The oldest waiting connection, or NULL. It is open, or ending if the peer has left already. */
struct connection *listener_accept(struct listener *listener,
                                   const struct connection_handlers *handlers, void *client);
/* Refuses the connections that still wait. */
void listener_close(struct listener *listener);

/* -EINVAL for bytes that are no handle; -EPROTO if the two ends are set up differently. Append
 * nothing until the connection is open. */
int handshake_connect(struct endpoint *endpoint, const void *handle, size_t handle_size,
                      const struct connection_handlers *handlers, void *client,
                      struct connection **connection, struct cause *cause);

/* For core/endpoint. */
bool handshake_take_request(struct peer *peer, const void *body, size_t size);
/* `connection` is NULL if it has been closed meanwhile. */
bool handshake_take_accept(struct peer *peer, struct connection *connection, const void *body,
                           size_t size);

#endif
