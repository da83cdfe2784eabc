#include "core/endpoint/peer.h"

#include "core/endpoint/endpoint.h"

#include <search.h>
#include <stdlib.h>

static int compare_identities(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void peers_init(struct peers *peers)
{
    *peers = (struct peers){0};
    list_init(&peers->all);
    list_init(&peers->probed);
}

void peers_destroy(struct peers *peers)
{
    tdestroy(peers->tree, free);
    peers_init(peers);
}

static struct address_book *book_of(struct endpoint *endpoint, unsigned rail)
{
    return &endpoint->control.rails[rail].port.book;
}

void peers_sweep(struct endpoint *endpoint)
{
    list_for_each_safe (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (peer->holders > 0)
            continue;
        if (!peer->aged) {
            peer->aged = true;
            continue;
        }
        for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
            if (peer->rails[rail].destination)
                address_book_release(book_of(endpoint, rail), peer->rails[rail].destination);
        }
        list_remove(&peer->of_endpoint);
        list_remove(&peer->probed);
        tdelete(peer, &endpoint->peers.tree, compare_identities);
        free(peer);
    }
}

struct peer *peer_find(const struct endpoint *endpoint, uint64_t identity)
{
    struct peer **found = tfind(&identity, &endpoint->peers.tree, compare_identities);
    return found ? *found : NULL;
}

static struct peer *peer_create(struct endpoint *endpoint, uint64_t identity)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct peer){.identity = identity, .endpoint = endpoint};
    if (!tsearch(peer, &endpoint->peers.tree, compare_identities)) {
        free(peer);
        return NULL;
    }
    list_init(&peer->connections);
    list_init(&peer->probed);
    list_append(&endpoint->peers.all, &peer->of_endpoint);
    return peer;
}

int peer_learn(struct endpoint *endpoint, uint64_t identity, const struct address *addresses,
               struct peer **learnt, struct cause *cause)
{
    struct peer *peer = peer_find(endpoint, identity);
    if (!peer && !(peer = peer_create(endpoint, identity)))
        return cause_no_memory(cause);

    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        struct destination **destination = &peer->rails[rail].destination;
        if (*destination || addresses[rail].size == 0)
            continue;
        int error =
            address_book_acquire(book_of(endpoint, rail), &addresses[rail], destination, cause);
        if (error)
            return error;
        peer->known |= 1U << rail;
        if (!*peer->name)
            address_book_describe(book_of(endpoint, rail), *destination, peer->name,
                                  sizeof peer->name);
    }
    if (!peer->known)
        return cause_set(cause, -EPROTO, "the peer gave no address");
    *learnt = peer;
    return 0;
}

unsigned peer_choose_rail(const struct peer *peer, unsigned preferred)
{
    unsigned usable = peer_usable_rails(peer), rail = preferred % RAILS_MAX;
    while (!(usable & 1U << rail))
        rail = (rail + 1) % RAILS_MAX;
    return rail;
}
