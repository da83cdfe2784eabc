/* Whatever carries the payload, NCCL's ranks first meet over TCP, on one interface that NCCL
 * chooses by its name. */
#include "doctor/visit.h"

#include "common/units.h"
#include "core/ip/interface.h"

#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CONNECT_SECONDS = 5
};

struct bootstrap {
    char host[HOST_NAME_MAX + 1], interface[IF_NAMESIZE];
    union ip_address address;
};

/* The first in the kernel's order that the wishes allow. */
static bool find_first(const struct ifaddrs *all, const struct ip_wishes *wishes,
                       struct bootstrap *found)
{
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        if (!(at->ifa_flags & IFF_RUNNING) || !ip_address_copy(&found->address, at->ifa_addr))
            continue;
        int family = found->address.any.sa_family;
        if (ip_wishes_allow(wishes, at->ifa_name, family) &&
            (family == AF_INET || !ip_is_loopback(&found->address))) {
            snprintf(found->interface, sizeof found->interface, "%s", at->ifa_name);
            return true;
        }
    }
    return false;
}

static bool choose_as_nccl_does(const struct ip_interfaces *usable, struct ip_wishes wishes,
                                struct bootstrap *found)
{
    const struct ip_interface *best = &usable->items[0];
    /* By NCCL's rules for InfiniBand and NCCL_COMM_ID, which the transport follows too. */
    bool is_hinted = !*wishes.nccl_names && best->standing == STANDING_WISHED;
    const char *const named[] = {wishes.nccl_names, NULL};
    const char *const defaults[] = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr", NULL};
    if (is_hinted && !name_fits_nccl_list("ib", best->name)) {
        memcpy(found->interface, best->name, sizeof best->name);
        found->address = best->address;
        return true;
    }
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return false;
    bool chosen = false;
    for (const char *const *list = *wishes.nccl_names ? named : defaults; *list && !chosen;
         list++) {
        wishes.nccl_names = *list;
        chosen = find_first(all, &wishes, found);
    }
    freeifaddrs(all);
    return chosen;
}

static struct error list_names(const struct ip_interfaces *interfaces, unsigned from, unsigned to)
{
    struct error names = {""};
    for (unsigned i = from; i < to; i++)
        error_set(&names, "%s %s (%s)", names.text, interfaces->items[i].name,
                  ip_address_text(&interfaces->items[i].address).text);
    return names;
}

static enum ip_standing standing_of(const struct ip_interfaces *all,
                                    const union ip_address *address)
{
    for (unsigned i = 0; i < all->count; i++)
        if (ip_same_host(&all->items[i].address, address))
            return all->items[i].standing;
    return ip_is_loopback(address) ? STANDING_LOOPBACK : STANDING_HOST_BRIDGE;
}

/* With no other host to try, only the interface's kind speaks for it. */
static void judge_by_kind(struct visit *visit, const struct ip_interfaces *all,
                          const struct bootstrap *own, const char *fix)
{
    static const char *const kinds[] = {
        [STANDING_LOOPBACK] = "loopback",
        [STANDING_LINK_LOCAL_6] = "link-local",
        [STANDING_LINK_LOCAL_4] = "link-local",
        [STANDING_HOST_BRIDGE] = "a bridge with no NIC",
        [STANDING_VIRTUAL] = "virtual, beside a NIC",
    };
    enum ip_standing standing = standing_of(all, &own->address);
    if (standing < STANDING_VIRTUAL ||
        (standing == STANDING_VIRTUAL && all->items[0].standing == STANDING_NIC))
        state(visit, FINDING_WARNING, "bootstrap", fix,
              "NCCL's ranks would meet on %s (%s), which other hosts may not reach: it is %s",
              own->interface, ip_address_text(&own->address).text, kinds[standing]);
    else
        state(visit, FINDING_OK, "bootstrap", NULL, "on %s (%s); not tried from another host",
              own->interface, ip_address_text(&own->address).text);
}

/* As NCCL does: at any port, whatever range the plugin has been given. */
static int listen_as_nccl_does(struct bootstrap *own)
{
    socklen_t size = ip_address_size(&own->address);
    int listener = socket(own->address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener >= 0 && bind(listener, &own->address.any, size) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        getsockname(listener, &own->address.any, &size);
    return listener;
}

/* NULL, or why not. */
static const char *try_to_reach(const struct bootstrap *peer)
{
    int descriptor = socket(peer->address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return strerror(errno);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = CONNECT_SECONDS},
               sizeof(struct timeval));
    int error =
        connect(descriptor, &peer->address.any, ip_address_size(&peer->address)) ? errno : 0;
    close(descriptor);
    if (!error)
        return NULL;
    return ip_host_has(peer->interface, &peer->address) ? "this host has that address too"
           : error == EINPROGRESS                       ? "no answer"
                                                        : strerror(error);
}

/* NCCL's ranks call the first, and then form a ring. */
static void try_between_hosts(struct visit *visit, struct bootstrap *own, const char *fix)
{
    int listener = *own->interface ? listen_as_nccl_does(own) : -1;
    size_t size = rank_count(visit->rank) * sizeof *own;
    struct bootstrap *all = rank_alloc(visit->rank, RANK_HOST, size);
    gethostname(own->host, sizeof own->host - 1);
    rank_all_gather(visit->rank, own, sizeof *own, all);
    const struct bootstrap *peer = &all[visit->next];
    const char *failure = *peer->interface ? try_to_reach(peer) : NULL;
    if (!failure && *all->interface)
        failure = try_to_reach(peer = all);
    if (failure)
        state(visit, FINDING_FAILURE, "bootstrap", fix,
              "NCCL's ranks would not meet: %s cannot be reached on its %s (%s): %s", peer->host,
              peer->interface, ip_address_text(&peer->address).text, failure);
    else if (*own->interface && *all[visit->next].interface)
        state(visit, FINDING_OK, "bootstrap", NULL, "on %s (%s); reached %s", own->interface,
              ip_address_text(&own->address).text, all[visit->next].host);
    rank_barrier(visit->rank);
    if (listener >= 0)
        close(listener);
    rank_free(visit->rank, RANK_HOST, all, size);
}

void examine_interfaces(struct visit *visit)
{
    struct ip_wishes wishes = ip_wishes_read("", NULL), none = wishes;
    none.nccl_names = "";
    none.family = AF_UNSPEC;
    struct ip_interfaces all, usable;
    struct cause cause;
    ip_interfaces_find(&all, &none, &cause);
    struct error fix;
    error_set(&fix, "set NCCL_SOCKET_IFNAME to the one that the hosts share, of:%s",
              list_names(&all, 0, all.count).text);

    struct bootstrap own = {0};
    if (ip_interfaces_find(&usable, &wishes, &cause) != 0) {
        state(visit, FINDING_FAILURE, "interfaces", fix.text, "%s", cause.text);
    } else {
        state(visit, FINDING_OK, "interfaces", NULL, "%s%s%s",
              list_names(&usable, 0, usable.preferred).text + 1,
              usable.count > usable.preferred ? "; in reserve:" : "",
              list_names(&usable, usable.preferred, usable.count).text);
        if (!choose_as_nccl_does(&usable, wishes, &own))
            state(visit, FINDING_FAILURE, "bootstrap", fix.text, "NCCL would find no interface");
    }
    if (visit->many_hosts)
        try_between_hosts(visit, &own, fix.text);
    else if (*own.interface)
        judge_by_kind(visit, &all, &own, fix.text);
}
