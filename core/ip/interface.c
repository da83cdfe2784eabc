#include "core/ip/interface.h"

#include "core/base/first_line.h"
#include "core/base/numbers.h"
#include "core/ip/netlink.h"

#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PREFERRED_MAX = 32,
    SPARES_OF_A_STANDING_MAX = 4,
    ADDRESS_BITS = 128,
};

struct interface_survey {
    const struct ip_wishes *wishes;
    struct kernel_link *links;
    unsigned link_count;
    struct ip_interface *found;
    unsigned count;
    struct cause names; /* of all that work, each after a space */
};

static const struct kernel_link *link_of(const struct interface_survey *survey, int index)
{
    static const struct kernel_link unknown;
    for (unsigned i = 0; i < survey->link_count; i++)
        if (survey->links[i].index == index)
            return &survey->links[i];
    return &unknown;
}

static bool is_nic(const struct kernel_link *link)
{
    return !*link->kind ||
           name_is_listed("bond,team,vlan,macvlan,ipvlan,ipoib,macsec,openvswitch", link->kind);
}

static enum ip_standing judge_link(const struct interface_survey *survey,
                                   const struct ip_interface *interface)
{
    const struct kernel_link *link = link_of(survey, interface->link);
    if (interface->is_on_no_link)
        return STANDING_VIRTUAL;
    /* NCCL knows these two by name, and a sandbox may tell no more. */
    if (name_fits_nccl_list("docker,virbr", interface->name))
        return STANDING_HOST_BRIDGE;
    if (strcmp(link->kind, "bridge") != 0)
        return is_nic(link) ? STANDING_NIC : STANDING_VIRTUAL;
    for (unsigned i = 0; i < survey->link_count; i++)
        if (survey->links[i].master == link->index && is_nic(&survey->links[i]))
            return STANDING_NIC;
    return STANDING_HOST_BRIDGE;
}

static enum ip_standing judge(const struct interface_survey *survey,
                              const struct ip_interface *interface)
{
    if (ip_is_link_local(&interface->address))
        return interface->address.any.sa_family == AF_INET ? STANDING_LINK_LOCAL_4
                                                           : STANDING_LINK_LOCAL_6;
    if (ip_wishes_are_explicit(survey->wishes))
        return STANDING_WISHED;
    return ip_is_loopback(&interface->address) ? STANDING_LOOPBACK : judge_link(survey, interface);
}

static int read_speed_mbps(const char *name)
{
    char text[32];
    first_line(text, sizeof text, "/sys/class/net/%.*s/speed", (int)strcspn(name, ":"), name);
    long speed = strtol(text, NULL, 10);
    return speed > 0 && speed < INT_MAX / PREFERRED_MAX ? (int)speed : 0;
}

static unsigned prefix_of(const struct ifaddrs *entry)
{
    union ip_address mask;
    if (!ip_address_copy(&mask, entry->ifa_netmask))
        return ADDRESS_BITS;
    struct in6_addr bits = ip_address_bits(&mask);
    unsigned prefix = ADDRESS_BITS;
    for (size_t i = mask.any.sa_family == AF_INET ? 12 : 0; i < sizeof bits; i++)
        prefix -= 8 - __builtin_popcount(bits.s6_addr[i]);
    return prefix;
}

/* An IPv6 address is listed before it has been found unique, and after it has been found not. */
static bool is_tentative(const union ip_address *address)
{
    if (address->any.sa_family != AF_INET6)
        return false;
    int descriptor = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    bool refused = bind(descriptor, &address->any, sizeof address->v6) != 0;
    close(descriptor);
    return refused;
}

static void consider(struct interface_survey *survey, const struct ifaddrs *entry)
{
    struct ip_interface interface = {.prefix = prefix_of(entry)};
    if (!ip_address_copy(&interface.address, entry->ifa_addr) || !(entry->ifa_flags & IFF_RUNNING))
        return;
    if (!name_is_listed(survey->names.text, entry->ifa_name))
        cause_write(&survey->names, "%s %s", survey->names.text, entry->ifa_name);
    if (!ip_wishes_allow(survey->wishes, entry->ifa_name, interface.address.any.sa_family))
        return;
    snprintf(interface.name, sizeof interface.name, "%s", entry->ifa_name);
    interface.link = (int)if_nametoindex(interface.name);
    const struct kernel_link *link = link_of(survey, interface.link);
    interface.is_on_no_link = entry->ifa_flags & IFF_LOOPBACK || strcmp(link->kind, "dummy") == 0;
    interface.standing = judge(survey, &interface);
    /* Every link has such an address, but a bridge's port or a dummy is never reached at it. */
    if (interface.standing == STANDING_LINK_LOCAL_6 && (link->master || interface.is_on_no_link))
        return;
    if (is_tentative(&interface.address))
        return;
    interface.speed_mbps = read_speed_mbps(interface.name);
    survey->found[survey->count++] = interface;
}

/* Where the user names nothing, NCCL takes IP over InfiniBand, or else NCCL_COMM_ID's subnet. */
static void follow_nccl_defaults(struct interface_survey *survey)
{
    if (*survey->wishes->own_names || *survey->wishes->nccl_names || *survey->wishes->provider_name)
        return;
    struct ip_interface *end = survey->found + survey->count;
    bool has_infiniband = false;
    for (struct ip_interface *at = survey->found; at < end; at++) {
        if (name_fits_nccl_list("ib", at->name) && !ip_is_link_local(&at->address)) {
            at->standing = STANDING_WISHED;
            has_infiniband = true;
        }
    }
    union ip_address member;
    if (has_infiniband || !ip_wished_subnet(&member))
        return;
    for (struct ip_interface *at = survey->found; at < end; at++) {
        bool scoped = member.any.sa_family == AF_INET6 && member.v6.sin6_scope_id;
        if (ip_same_prefix(&at->address, &member, at->prefix) &&
            (!scoped || member.v6.sin6_scope_id == (unsigned)at->link))
            at->standing = STANDING_WISHED;
    }
}

static bool is_same_interface(const struct ip_interface *a, const struct ip_interface *b)
{
    return strcmp(a->name, b->name) == 0;
}

/* By address at the last, so that alike hosts put the same subnets in the same places. */
static int compare(const void *left, const void *right)
{
    const struct ip_interface *a = left, *b = right;
    if (a->standing != b->standing)
        return a->standing > b->standing ? -1 : 1;
    if (a->address.any.sa_family != b->address.any.sa_family)
        return a->address.any.sa_family == AF_INET ? -1 : 1;
    if (a->speed_mbps != b->speed_mbps)
        return b->speed_mbps - a->speed_mbps;
    if (a->standing == STANDING_LINK_LOCAL_6 || ip_same_host(&a->address, &b->address))
        return strverscmp(a->name, b->name);
    struct in6_addr first = ip_address_bits(&a->address), second = ip_address_bits(&b->address);
    return memcmp(&first, &second, sizeof first);
}

/* The kernel lists an interface's primary address first, and NCCL takes that one. */
static bool is_primary(const struct interface_survey *survey, const struct ip_interface *interface)
{
    for (const struct ip_interface *at = survey->found; at < survey->found + survey->count; at++)
        if (is_same_interface(at, interface) &&
            (at->standing > interface->standing ||
             (at->standing == interface->standing && at < interface)))
            return false;
    return true;
}

static void take_preferred(struct ip_interfaces *chosen, struct interface_survey *survey,
                           bool *taken)
{
    const struct ip_interface *best = survey->found;
    for (unsigned i = 1; i < survey->count; i++)
        if (compare(&survey->found[i], best) < 0)
            best = &survey->found[i];
    for (unsigned i = 0; i < survey->count && chosen->count < PREFERRED_MAX; i++) {
        const struct ip_interface *at = &survey->found[i];
        taken[i] = (at->standing == best->standing || ip_wishes_are_explicit(survey->wishes)) &&
                   at->address.any.sa_family == best->address.any.sa_family &&
                   is_primary(survey, at);
        if (taken[i])
            chosen->items[chosen->count++] = *at;
    }
    chosen->preferred = chosen->count;
    qsort(chosen->items, chosen->count, sizeof *chosen->items, compare);
}

static void take_spares(struct ip_interfaces *chosen, struct interface_survey *survey, bool *taken)
{
    /* Beside any other address of its interface, the automatic one adds nothing. */
    for (unsigned i = 0; i < survey->count; i++)
        taken[i] |= ip_is_loopback(&survey->found[i].address) ||
                    (survey->found[i].standing == STANDING_LINK_LOCAL_6 &&
                     !is_primary(survey, &survey->found[i]));
    unsigned left = 0, of_standing[STANDING_WISHED + 1] = {0};
    for (unsigned i = 0; i < survey->count; i++)
        if (!taken[i])
            survey->found[left++] = survey->found[i];
    qsort(survey->found, left, sizeof *survey->found, compare);
    for (unsigned i = 0; i < left && chosen->count < IP_INTERFACES_MAX; i++)
        if (of_standing[survey->found[i].standing]++ < SPARES_OF_A_STANDING_MAX)
            chosen->items[chosen->count++] = survey->found[i];
}

static int explain_absence(const struct interface_survey *survey, struct cause *cause)
{
    struct cause wishes = ip_wishes_text(survey->wishes);
    if (!*wishes.text)
        return cause_set(cause, -ENODEV, "no interface is up and has an address");
    return cause_set(cause, -ENODEV,
                     "%s selects no interface that is up and has an address; there %s:%s",
                     wishes.text, strchr(survey->names.text + 1, ' ') ? "are" : "is",
                     *survey->names.text ? survey->names.text : " none");
}

int ip_interfaces_find(struct ip_interfaces *interfaces, const struct ip_wishes *wishes,
                       struct cause *cause)
{
    interfaces->count = interfaces->preferred = 0;
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return cause_set(cause, -EIO, "cannot list the host's interfaces: %m");
    size_t room = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        room++;
    struct interface_survey survey = {.wishes = wishes,
                                      .found = calloc(room, sizeof *survey.found)};
    bool *taken = calloc(room, sizeof *taken);
    int error = survey.found && taken ? 0 : cause_no_memory(cause);
    if (!error) {
        survey.link_count = netlink_list_links(&survey.links);
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            consider(&survey, entry);
        error = survey.count ? 0 : explain_absence(&survey, cause);
    }
    if (!error) {
        follow_nccl_defaults(&survey);
        take_preferred(interfaces, &survey, taken);
        take_spares(interfaces, &survey, taken);
    }
    free(taken);
    free(survey.found);
    free(survey.links);
    freeifaddrs(entries);
    return error;
}

bool ip_host_has(const char *interface, const union ip_address *address)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return false;
    bool has = false;
    union ip_address own;
    for (const struct ifaddrs *at = entries; at && !has; at = at->ifa_next)
        has = strcmp(at->ifa_name, interface) == 0 && ip_address_copy(&own, at->ifa_addr) &&
              ip_same_host(&own, address);
    freeifaddrs(entries);
    return has;
}

bool ip_interface_is_bypassed(const struct ip_interface *interface, struct cause *warning)
{
    if (interface->is_on_no_link || ip_is_link_local(&interface->address))
        return false;
    struct kernel_route route = {ROUTE_NONE};
    /* The first neighbour that is neither this host nor the subnet's broadcast address. */
    for (unsigned bit = 0; bit < smaller(ADDRESS_BITS - interface->prefix, 8); bit++) {
        struct in6_addr bits = ip_address_bits(&interface->address);
        bits.s6_addr[sizeof bits - 1] ^= 1U << bit;
        union ip_address neighbour = ip_address_from_bits(bits);
        route = netlink_find_route(&neighbour, &interface->address);
        if (route.kind == ROUTE_OUT)
            break;
    }
    char other[IF_NAMESIZE];
    if (route.kind != ROUTE_OUT || route.link == interface->link ||
        !if_indextoname(route.link, other))
        return false;
    cause_write(warning,
                "%s shares its subnet with %s, and this host routes what is sent from %s out by "
                "%s, so %s carries nothing: give each its own subnet, or add a routing rule for "
                "that source address (docs/networks.md)",
                interface->name, other, ip_address_text(&interface->address).text, other,
                interface->name);
    return true;
}
