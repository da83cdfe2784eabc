/* The variables by which users choose addresses and ports, read as their owners read them. */
#ifndef RAILYARD_CORE_IP_WISHES_H
#define RAILYARD_CORE_IP_WISHES_H

#include "core/base/cause.h"
#include "core/ip/address.h"

/* A text is empty where its variable is unset. */
struct ip_wishes {
    const char *own_names;         /* RAILYARD_INTERFACES */
    const char *nccl_names;        /* NCCL_SOCKET_IFNAME, unless there are own names */
    const char *provider_variable; /* FI_TCP_IFACE, or its like */
    const char *provider_name;     /* its value */
    int family;                    /* NCCL_SOCKET_FAMILY, or AF_UNSPEC */
};

struct ip_wishes ip_wishes_read(const char *own_names, const char *provider_variable);
/* Whether the user has listed interfaces to use, as against only some to avoid. */
bool ip_wishes_are_explicit(const struct ip_wishes *wishes);
bool ip_wishes_allow(const struct ip_wishes *wishes, const char *interface, int family);
/* Such as "NCCL_SOCKET_IFNAME='eth' and NCCL_SOCKET_FAMILY=AF_INET6"; empty if nothing is set. */
struct cause ip_wishes_text(const struct ip_wishes *wishes);
/* The host in NCCL_COMM_ID, whose subnet NCCL prefers. False if there is none. */
bool ip_wished_subnet(union ip_address *member);

/* Whole names, as in RAILYARD_INTERFACES. A first '^' negates the list. */
bool name_is_listed(const char *list, const char *name);
/* As in NCCL_SOCKET_IFNAME: prefixes, or whole names after '=', negated by a first '^'. */
bool name_fits_nccl_list(const char *list, const char *name);

/* Both 0 for any port. */
struct port_range {
    unsigned low, high;
};

/* From FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE. */
int port_range_read(struct port_range *range, struct cause *cause);

#endif
