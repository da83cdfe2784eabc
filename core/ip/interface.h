/* The addresses of this host that a job may use, best first. */
#ifndef RAILYARD_CORE_IP_INTERFACE_H
#define RAILYARD_CORE_IP_INTERFACE_H

#include "core/ip/wishes.h"

#include <net/if.h>

enum {
    IP_INTERFACES_MAX = 48
};

/* How likely other hosts are to reach an address, by what this host alone can see. */
enum ip_standing {
    STANDING_LOOPBACK,
    STANDING_LINK_LOCAL_6,
    STANDING_LINK_LOCAL_4,
    STANDING_HOST_BRIDGE, /* with no NIC among its ports */
    STANDING_VIRTUAL,     /* a veth, a tunnel, or an address on no link */
    STANDING_NIC,         /* or what is stacked on one */
    STANDING_WISHED,      /* by the user, or by NCCL's rules */
};

/* One address of one interface. */
struct ip_interface {
    char name[IF_NAMESIZE];
    int link;
    union ip_address address;
    unsigned prefix; /* of its subnet, in the 128 bits of ip_address_bits */
    enum ip_standing standing;
    bool is_on_no_link; /* on loopback or a dummy, as a routed host's own address is */
    int speed_mbps;     /* 0 if unknown */
};

/* The first `preferred` are of one family, each on an interface of its own. The others are spares,
 * for a peer that those do not reach. */
struct ip_interfaces {
    struct ip_interface items[IP_INTERFACES_MAX];
    unsigned count, preferred;
};

/* -ENODEV, naming the settings, if they leave none. */
int ip_interfaces_find(struct ip_interfaces *interfaces, const struct ip_wishes *wishes,
                       struct cause *cause);
/* False if there is only loopback. */
static inline bool ip_interfaces_lead_out(const struct ip_interfaces *interfaces)
{
    return interfaces->count > 1 || !ip_is_loopback(&interfaces->items[0].address);
}

bool ip_host_has(const char *interface, const union ip_address *address);

/* Whether the host's routes send this interface's traffic out by another, and if so what to do. */
bool ip_interface_is_bypassed(const struct ip_interface *interface, struct cause *warning);

#endif
