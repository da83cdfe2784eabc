#ifndef RAILYARD_CORE_FABRIC_TCP_HANG_UP_H
#define RAILYARD_CORE_FABRIC_TCP_HANG_UP_H

#include "core/fabric/port.h"

/* libfabric's tcp provider (1.17 to 2.6) keeps a socket that it has accepted, and not yet heard
 * from, past the close of its endpoint, and then uses freed memory at the next poll. Call this
 * before closing a port that peers connect to, on a NIC that stays in use. It drains the NIC. */
void tcp_hang_up(struct port *port);

#endif
