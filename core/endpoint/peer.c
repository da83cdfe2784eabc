#include "core/endpoint/peer.h"

#include "core/base/secret.h"
#include "core/endpoint/transport.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static int compare_identities(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void peers_init(struct peers *peers)
{
    *peers = (struct peers){0};
    slots_init(&peers->by_id, 1U << ID_INDEX_BITS);
    list_init(&peers->all);
    list_init(&peers->pending);
    list_init(&peers->unhurried);
    list_init(&peers->watched);
    list_init(&peers->awaiting_ack);
}

void peers_destroy(struct peers *peers)
{
    list_for_each_safe (peer, &peers->all, struct peer, of_endpoint) {
        peer_retire(peer);
        free(peer);
    }
    slots_destroy(&peers->by_id);
}

struct peer *peer_by_identity(const struct endpoint *endpoint, uint64_t identity)
{
    struct peer **found = tfind(&identity, &endpoint->peers.by_identity, compare_identities);
    return found ? *found : NULL;
}

void peer_retire(struct peer *peer)
{
    if (peer_by_identity(peer->endpoint, peer->identity) == peer)
        tdelete(peer, &peer->endpoint->peers.by_identity, compare_identities);
}

struct peer *peer_create(struct endpoint *endpoint, uint64_t identity)
{
    struct peers *peers = &endpoint->peers;
    struct peer *peer = calloc(1, sizeof *peer + endpoint->transport->peer_state_size);
    int index = peer ? slots_add(&peers->by_id, peer) : -ENOMEM;
    if (index < 0) {
        free(peer);
        return NULL;
    }
    peer->identity = identity;
    struct peer **place = tsearch(peer, &peers->by_identity, compare_identities);
    if (!place) {
        slots_remove(&peers->by_id, (uint32_t)index);
        free(peer);
        return NULL;
    }
    *place = peer;

    peer->endpoint = endpoint;
    peer->id = wire_id(secret_draw(), (uint32_t)index);
    peer->serial = ++peers->sessions_made;
    peer->heard_at = peer->moved_at = endpoint->now;
    list_init(&peer->pending);
    list_init(&peer->watched);
    list_init(&peer->awaiting_ack);
    list_init(&peer->connections);
    list_init(&peer->endings);
    list_append(&peers->all, &peer->of_endpoint);
    return peer;
}

int peer_set_address(struct peer *peer, unsigned rail, const struct address *address,
                     struct cause *cause)
{
    struct control_rail *control = &peer->endpoint->control.rails[rail];
    struct path *path = &peer->paths[rail];
    if (path->destination)
        address_vector_release(&control->main.rx.port.vector, path->destination);
    if (path->heir)
        address_vector_release(&control->will.rx.port.vector, path->heir);
    path->destination = path->heir = NULL;
    path->error = 0;
    path->has_carried = path->cut_off = false;
    path->refusals = 0;
    path->will_address.size = 0;
    peer->willing &= ~(1U << rail);
    peer->will_asked &= ~(1U << rail);
    peer->dropped &= ~(1U << rail);
    path->address = *address;
    if (address->size == 0 || !(peer->endpoint->rails_up & 1U << rail))
        return 0;
    return address_vector_acquire(&control->main.rx.port.vector, address, &path->destination,
                                  cause);
}

void peer_destroy(struct peer *peer)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        peer_set_address(peer, rail, &(struct address){0}, NULL);
    peer->endpoint->control.testators -= peer->is_testator;
    if (peer->will)
        buffer_release(peer->will);
    if (peer->codicil)
        buffer_release(peer->codicil);
    slots_remove(&peer->endpoint->peers.by_id, wire_id_index(peer->id));
    list_remove(&peer->of_endpoint);
    list_remove(&peer->pending);
    list_remove(&peer->watched);
    list_remove(&peer->awaiting_ack);
    free(peer);
}

void peer_end(struct peer *peer, int error, const char *format, ...)
{
    if (peer->state == PEER_ENDED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->reason, sizeof peer->reason, format, arguments);
    va_end(arguments);
    peer->error = error;
    peer->state = PEER_ENDED;
    peer->link.safe_room = 0;
    peer_retire(peer);
    peer_assign(peer, DUTY_END_SESSION);
}

unsigned peer_common_rails(const struct peer *peer)
{
    unsigned rails = 0;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++)
        rails |= peer->paths[rail].destination ? 1U << rail : 0;
    return rails;
}
