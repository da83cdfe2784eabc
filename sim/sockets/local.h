/* Unix datagram sockets, over which the ranks of a host pass descriptors to each other. */
#ifndef RAILYARD_SIM_SOCKETS_LOCAL_H
#define RAILYARD_SIM_SOCKETS_LOCAL_H

#include <stdbool.h>
#include <sys/socket.h>

int local_socket_open(int flags);
bool is_local_socket(int descriptor);
/* As the C library's calls. */
int local_socket_bind(int descriptor, const struct sockaddr *address, socklen_t size);
ssize_t local_socket_send(const struct msghdr *message);
ssize_t local_socket_receive(int descriptor, struct msghdr *message, int flags);

#endif
