/* Plain TCP sockets. All are closed on exec, and do not block. */
#ifndef RAILYARD_CORE_IP_SOCKET_H
#define RAILYARD_CORE_IP_SOCKET_H

#include "core/ip/interface.h"

/* Listens at one port on every interface, within the user's port range, and returns that port.
 * Gives a descriptor for each interface: -1 for one whose address an earlier one has. */
int ip_listen(const struct ip_interfaces *interfaces, int *listeners, struct cause *cause);

/* Starts to connect, and returns the descriptor or an error. */
int ip_connect(const struct ip_interface *from, union ip_address to);
/* 0 once it is connected; -EINPROGRESS; or why it failed, which it says only once. */
int ip_connect_state(int descriptor, int wait_ms);

#endif
