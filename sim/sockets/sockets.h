/* TCP between simulated hosts, as the C library offers it. No real socket is ever opened. */
#ifndef RAILYARD_SIM_SOCKETS_SOCKETS_H
#define RAILYARD_SIM_SOCKETS_SOCKETS_H

#include "sim/sim.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/types.h>

/* A host has one interface, eth0, in the range that RFC 2544 sets aside for tests. */
#define SIM_FIRST_ADDRESS 0xc6120001
#define SIM_HOST_NAME "sim-host-%d"

/* Each passes a descriptor that is no simulated socket on to the C library. */
extern const struct sim_symbol socket_symbols[], socket_descriptor_symbols[], socket_name_symbols[];

bool socket_is_simulated(int descriptor);
/* POLLIN and so on. */
unsigned socket_readiness(int descriptor);
/* As epoll_wait without waiting, for the simulated sockets in the set. */
int sockets_epoll(int set, struct epoll_event *events, int most);
ssize_t socket_send(int descriptor, const void *bytes, size_t size, int flags);
ssize_t socket_recv(int descriptor, void *bytes, size_t size, int flags);

/* Until one of the rank's descriptors may have changed: 0, ETIMEDOUT or EINTR. May switch. */
int descriptors_wait(const char *call, sim_time timeout);
void descriptors_changed(int rank);

/* As for a face. */
void sockets_release(int rank);
void sockets_describe(int rank, FILE *out);

#endif
