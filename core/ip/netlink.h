/* What the kernel knows of links and routes. No packet leaves the host. */
#ifndef RAILYARD_CORE_IP_NETLINK_H
#define RAILYARD_CORE_IP_NETLINK_H

#include "core/ip/address.h"

struct kernel_link {
    int index;
    int master;    /* the bridge or bond that it is a port of, or 0 */
    char kind[16]; /* as `ip -details link` says; empty for a NIC */
};

/* Returns how many there are in `links`, to be freed: 0 if the kernel will not say. */
unsigned netlink_list_links(struct kernel_link **links);

struct kernel_route {
    enum {
        ROUTE_UNKNOWN, /* the kernel will not say, as in some sandboxes */
        ROUTE_NONE,
        ROUTE_LOCAL, /* the address is this host's */
        ROUTE_OUT,
    } kind;
    int link;                /* by which packets leave */
    union ip_address source; /* that the kernel would choose, if none was given */
};

/* As `ip route get TO from FROM`. `from` may be NULL. */
struct kernel_route netlink_find_route(const union ip_address *to, const union ip_address *from);

#endif
