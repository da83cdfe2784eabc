/* NCCL_SOCKET_IFNAME, with which users already name their network. */
#ifndef RAILYARD_COMMON_INTERFACES_H
#define RAILYARD_COMMON_INTERFACES_H

#include <stdbool.h>

/* A list holds prefixes, parted by commas. A leading ^ excludes them; = makes them whole names. */
bool interface_is_selected(const char *list, const char *name);
/* Loopback and the bridges of containers and virtual machines, which other hosts cannot reach. */
bool interface_is_private(const char *name);

#endif
