/* libfabric's tcp provider (1.17 to 2.6) keeps a socket that it has accepted, and not yet heard
 * from, past the close of its endpoint, and then uses freed memory at the next poll. It offers no
 * way to its sockets, so we find them by their address. Once shut down, it drops them itself. */
#ifndef RAILYARD_CORE_FABRIC_TCP_HANG_UP_H
#define RAILYARD_CORE_FABRIC_TCP_HANG_UP_H

#include <stdbool.h>
#include <sys/types.h>

struct port;

struct port_sockets {
    /* Connections that had the port's address before it listened: the application's, left from a
     * listener of its own. While the port listens, no other socket can get that address. */
    ino_t *foreign;
    size_t foreign_count;
    size_t receive_buffer; /* that its connections start with; 0 if that is not known */
};

/* For port_open, before the NIC is polled; false without memory. */
bool tcp_note_sockets(struct port *port);
void tcp_forget_sockets(struct port *port);

/* Call this before closing a port on a NIC that stays in use. It drains the NIC. */
void tcp_hang_up(struct port *port);

#endif
