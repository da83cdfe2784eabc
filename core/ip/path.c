/* The host's routes rule out most pairs of addresses and order the rest. The best pair is tried
 * alone at first, so a healthy network sees one connection. */
#include "core/ip/path.h"

#include "core/base/clock.h"
#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/ip/machine.h"
#include "core/ip/netlink.h"
#include "core/ip/socket.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEAD_START (100 * MILLISECOND)
/* A better pair is waited for until its SYN, sent again after a second, has had time for an answer.
 */
#define PATIENCE (1500 * MILLISECOND)

enum {
    PAIRS_MAX = 32,
    UNTRIED = 1,
};

struct address_pair {
    unsigned local, remote;
    int descriptor;
    int state; /* UNTRIED, -EINPROGRESS, 0 or an error */
};

struct ip_path_search {
    const struct ip_interfaces *interfaces;
    struct beacon_address peer;
    struct ip_path_wish wish;
    uint64_t started;
    int wished_state; /* by the routes alone: UNTRIED or an error */
    const struct address_pair *found;
    bool ended;
    unsigned count;
    struct address_pair pairs[PAIRS_MAX]; /* best first */
};

static struct kernel_route route_between(const struct ip_interface *from, union ip_address to,
                                         bool with_source)
{
    if (to.any.sa_family == AF_INET6 && ip_is_link_local(&to))
        to.v6.sin6_scope_id = from->link;
    return netlink_find_route(&to, with_source ? &from->address : NULL);
}

/* UNTRIED if the pair could work. A source is natural if packets from it leave by its own link.
 * Others may connect only through address translation, behind which the peer cannot call back. */
static int judge_pair(const struct ip_path_search *search, unsigned local, unsigned remote,
                      bool *natural)
{
    const struct ip_interface *from = &search->interfaces->items[local];
    const union ip_address *to = &search->peer.addresses[remote];
    bool is_v6 = to->any.sa_family == AF_INET6;
    *natural = false;
    if (from->address.any.sa_family != to->any.sa_family)
        return -EAFNOSUPPORT;
    if (ip_is_loopback(&from->address) ||
        (is_v6 && ip_is_link_local(&from->address) != ip_is_link_local(to)))
        return -ENETUNREACH;
    struct kernel_route route = route_between(from, *to, true);
    if (route.kind == ROUTE_LOCAL || ip_same_host(&from->address, to))
        return -EADDRINUSE;
    if (route.kind == ROUTE_NONE)
        return -ENETUNREACH;
    *natural = route.kind == ROUTE_UNKNOWN || route.link == from->link ||
               ip_same_prefix(&from->address, to, from->prefix);
    if (!*natural) {
        route = route_between(from, *to, false);
        *natural = ip_same_host(&route.source, &from->address);
    }
    return UNTRIED;
}

static void add_pair(struct ip_path_search *search, unsigned local, unsigned remote, bool naturally)
{
    bool natural;
    /* An address on no link is there to be reached by routes, though none of them names it. */
    bool eligible =
        naturally || local == search->wish.local || search->interfaces->items[local].is_on_no_link;
    if (eligible && search->count < PAIRS_MAX &&
        judge_pair(search, local, remote, &natural) == UNTRIED && natural == naturally)
        search->pairs[search->count++] = (struct address_pair){local, remote, -1, UNTRIED};
}

static void list_pairs(struct ip_path_search *search, bool naturally)
{
    unsigned wished = search->wish.local;
    bool own_first = search->wish.priority == KEEP_OWN_CHOICE;
    for (unsigned remote = 0; own_first && remote < search->peer.count; remote++)
        add_pair(search, wished, remote, naturally);
    for (unsigned remote = 0; remote < search->peer.count; remote++) {
        if (!own_first)
            add_pair(search, wished, remote, naturally);
        for (unsigned local = 0; local < search->interfaces->count; local++)
            if (local != wished)
                add_pair(search, local, remote, naturally);
    }
}

static void end_search(struct ip_path_search *search, const struct address_pair *found)
{
    for (struct address_pair *pair = search->pairs; pair < search->pairs + search->count; pair++) {
        if (pair->descriptor >= 0)
            close(pair->descriptor);
        pair->descriptor = -1;
    }
    search->found = found;
    search->ended = true;
}

/* Any address of a host reaches any other of its family, but a link-local one only its own link. */
static unsigned source_on_this_host(const struct ip_path_search *search)
{
    const struct ip_interface *items = search->interfaces->items;
    const union ip_address *from = &items[search->wish.local].address, *to = search->peer.addresses;
    if (from->any.sa_family == to->any.sa_family && !ip_is_link_local(to))
        return search->wish.local;
    for (unsigned local = 0; local < search->interfaces->count; local++)
        if (ip_same_host(&items[local].address, to))
            return local;
    return search->wish.local;
}

struct ip_path_search *ip_path_search_start(const struct ip_interfaces *interfaces,
                                            const struct beacon_address *peer,
                                            struct ip_path_wish wish)
{
    struct ip_path_search *search = malloc(sizeof *search);
    if (!search)
        return NULL;
    *search = (struct ip_path_search){interfaces, *peer, wish, clock_now(), UNTRIED};
    if (peer->network == hash_fold(machine_network_id())) {
        search->pairs[search->count++] =
            (struct address_pair){source_on_this_host(search), 0, -1, 0};
        return search;
    }
    bool natural;
    search->wished_state = judge_pair(search, wish.local, 0, &natural);
    list_pairs(search, true);
    list_pairs(search, false);
    /* With no other choice there is nothing to find out. */
    if (search->count == 1 && search->wished_state == UNTRIED)
        search->pairs[0].state = 0;
    return search;
}

static void advance(const struct ip_path_search *search, struct address_pair *pair, bool may_start)
{
    if (pair->state == UNTRIED && may_start) {
        int result = ip_connect(&search->interfaces->items[pair->local],
                                search->peer.addresses[pair->remote]);
        pair->descriptor = result < 0 ? -1 : result;
        pair->state = result < 0 ? result : -EINPROGRESS;
    }
    if (pair->state == -EINPROGRESS)
        pair->state = ip_connect_state(pair->descriptor, 0);
}

static void take_step(struct ip_path_search *search)
{
    uint64_t elapsed = clock_now() - search->started;
    uint64_t timeout = search->wish.timeout_ms ? search->wish.timeout_ms * MILLISECOND : UINT64_MAX;
    bool better_may_come = false, just_started = false;
    for (struct address_pair *pair = search->pairs; pair < search->pairs + search->count; pair++) {
        just_started |= pair->state == UNTRIED;
        advance(search, pair, !better_may_come || elapsed >= smaller(HEAD_START, timeout / 4));
        if (pair->state == 0 && (!better_may_come || elapsed >= smaller(PATIENCE, timeout / 2))) {
            end_search(search, pair);
            return;
        }
        better_may_come |= pair->state == -EINPROGRESS;
    }
    if (!better_may_come || (elapsed >= timeout && !just_started))
        end_search(search, NULL);
}

static const char *words_for(int state)
{
    switch (-state) {
    case EINPROGRESS:
        return "no answer";
    case EADDRINUSE:
        return "this host has that address too";
    case EAFNOSUPPORT:
        return "another IP version";
    case ENETUNREACH:
        return "no route";
    default:
        return strerror(-state);
    }
}

static void add_failure(const struct ip_path_search *search, const struct address_pair *pair,
                        struct cause *cause)
{
    const struct ip_interface *from = &search->interfaces->items[pair->local];
    const union ip_address *to = &search->peer.addresses[pair->remote];
    cause_write(cause, "%s%sfrom %s (%s) to %s port %u: %s", cause->text, *cause->text ? "; " : "",
                from->name, ip_address_text(&from->address).text, ip_address_text(to).text,
                ip_address_port(to), words_for(pair->state));
}

/* Of the pairs that would have been better than the one found. */
static void list_failures(const struct ip_path_search *search, struct cause *cause)
{
    const struct address_pair *end = search->found ? search->found : search->pairs + search->count;
    bool kept_choice = search->found && (search->wish.priority == KEEP_OWN_CHOICE
                                             ? search->found->local == search->wish.local
                                             : search->found->remote == 0);
    cause->text[0] = '\0';
    if (search->wished_state != UNTRIED && !kept_choice)
        add_failure(search, &(struct address_pair){search->wish.local, 0, -1, search->wished_state},
                    cause);
    for (const struct address_pair *pair = search->pairs; !kept_choice && pair < end; pair++)
        add_failure(search, pair, cause);
}

int ip_path_search_poll(struct ip_path_search *search, struct ip_path *path, struct cause *cause)
{
    if (!search->ended)
        take_step(search);
    if (!search->ended)
        return -EINPROGRESS;
    list_failures(search, cause);
    if (!search->found)
        return cause_set(cause, -EHOSTUNREACH,
                         "the peer could not be reached: set NCCL_SOCKET_IFNAME to an interface "
                         "that the hosts share, and let TCP through. Tried %s",
                         cause->text);
    *path = (struct ip_path){search->found->local, search->found->remote, *cause->text != '\0'};
    return 0;
}

void ip_path_search_free(struct ip_path_search *search)
{
    if (search)
        end_search(search, NULL);
    free(search);
}

int ip_path_find(const struct ip_interfaces *interfaces, const struct beacon_address *peer,
                 struct ip_path_wish wish, struct ip_path *path, struct cause *cause)
{
    struct ip_path_search *search = ip_path_search_start(interfaces, peer, wish);
    if (!search)
        return cause_no_memory(cause);
    int error;
    while ((error = ip_path_search_poll(search, path, cause)) == -EINPROGRESS)
        clock_sleep(MILLISECOND);
    ip_path_search_free(search);
    return error;
}

bool ip_path_connects(const struct ip_interface *from, union ip_address to, unsigned timeout_ms)
{
    int descriptor = ip_connect(from, to);
    if (descriptor < 0)
        return false;
    int state = ip_connect_state(descriptor, (int)smaller(PATIENCE / MILLISECOND, timeout_ms / 2));
    close(descriptor);
    return state == 0;
}
