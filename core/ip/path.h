/* Finds a local interface and an address of a peer between which TCP connects. */
#ifndef RAILYARD_CORE_IP_PATH_H
#define RAILYARD_CORE_IP_PATH_H

#include "core/ip/beacon.h"

struct ip_path {
    unsigned local;  /* an index of the interfaces */
    unsigned remote; /* an index of the beacon's addresses */
    bool avoids_failure;
};

/* Where both cannot be had. */
enum ip_path_priority {
    KEEP_PEERS_CHOICE,
    KEEP_OWN_CHOICE,
};

struct ip_path_wish {
    unsigned local;
    enum ip_path_priority priority;
    unsigned timeout_ms; /* 0 waits for as long as the kernel does */
};

struct ip_path_search;

/* NULL if out of memory. `interfaces` must outlive the search. */
struct ip_path_search *ip_path_search_start(const struct ip_interfaces *interfaces,
                                            const struct beacon_address *peer,
                                            struct ip_path_wish wish);
/* -EINPROGRESS, or the outcome, which stays. -EHOSTUNREACH names what was tried. With a path that
 * avoids a failure, the cause describes that failure. */
int ip_path_search_poll(struct ip_path_search *search, struct ip_path *path, struct cause *cause);
void ip_path_search_free(struct ip_path_search *search);

/* The three in one, for a caller that may wait. */
int ip_path_find(const struct ip_interfaces *interfaces, const struct beacon_address *peer,
                 struct ip_path_wish wish, struct ip_path *path, struct cause *cause);
/* Waits as long as a search would for a better path. */
bool ip_path_connects(const struct ip_interface *from, union ip_address to, unsigned timeout_ms);

#endif
