#include "core/endpoint/audit.h"

#include "core/endpoint/bulk/stripe.h"

#define HOLDS(invariant) ((invariant) ? (void)0 : railyard_invariant_broken(#invariant))

static void audit_link(const struct peer *peer)
{
    const struct link *link = &peer->link;
    size_t held = 0, sent_size = 0, safe_size = 0;
    unsigned resends = 0;
    uint32_t sequence = link->first_unacknowledged;
    list_for_each (frame, &link->frames, struct buffer, node) {
        bool sent = sequence_before(sequence, link->first_unsent);
        HOLDS(frame->sequence == sequence && frame->holders > 0);
        HOLDS(frame->size <= frame->kind->capacity && (sent || !frame->resend));
        HOLDS((frame == link->unsent) == (sequence == link->first_unsent));
        HOLDS((frame == link->unsafe) == (sequence == link->first_unsafe));
        HOLDS((frame == link->unarrived) == (sequence == link->first_unarrived));
        held += frame->kind->capacity;
        sent_size += sent ? sizeof(uint64_t) + frame->size : 0;
        if (sequence_before(sequence, link->first_unsafe) &&
            !sequence_before(sequence, link->first_unarrived))
            safe_size += sizeof(uint64_t) + frame->size;
        sequence++;
        resends += frame->resend;
    }
    HOLDS(sequence == link->next_sequence || peer->state == PEER_ENDED);
    HOLDS(held == link->held && resends == link->resends);
    HOLDS(sent_size == link->sent_size && safe_size == link->safe_size);
    unsigned promises = 0;
    for (size_t i = 0; !link->unarrived && i < LINK_SAFE_FRAMES; i++)
        promises += link->promises[i];
    HOLDS(promises == 0 || peer->state == PEER_ENDED);
    HOLDS(safe_size <= peer->endpoint->control.will_room);
    HOLDS(link->first_unsent - link->first_unacknowledged <= LINK_WINDOW);
}

/* Returns its posted stripes. */
static unsigned audit_outlet(const struct outlet *outlet)
{
    size_t backlog = 0;
    unsigned posted = 0;
    list_for_each (stripe, &outlet->queued, struct stripe, of_outlet) {
        HOLDS(stripe->state == STRIPE_QUEUED && stripe_outlet(stripe) == outlet);
        backlog += stripe->size;
    }
    list_for_each (stripe, &outlet->flying, struct stripe, of_outlet) {
        HOLDS(stripe->state != STRIPE_QUEUED && stripe_outlet(stripe) == outlet);
        HOLDS(stripe->state == STRIPE_POSTED || !stripe->transfer->confirmed);
        posted += stripe->state == STRIPE_POSTED;
        backlog += stripe->state == STRIPE_POSTED ? stripe->size : 0;
    }
    HOLDS(posted == outlet->posted && backlog == outlet->backlog);
    HOLDS(posted <= outlet->peer->endpoint->outbound[outlet->rail].posted);
    HOLDS(posted == 0 || list_linked(&outlet->of_lane));
    HOLDS(outlet->state != OUTLET_READY || outlet->receiver || outlet->peer->state == PEER_ENDED);
    HOLDS(outlet->state > OUTLET_OPENING || list_empty(&outlet->flying));
    return posted;
}

static void audit_connections(const struct peer *peer, unsigned posted)
{
    unsigned count = 0, expected = 0;
    list_for_each (connection, &peer->connections, struct connection, of_peer) {
        HOLDS(connection->peer == peer);
        HOLDS(connection->state == CONNECTION_ENDING || !list_linked(&connection->of_endings));
        count++;
        expected += connection->expected;
        posted -= connection->posted;
    }
    HOLDS(count == peer->connection_count && expected == peer->expected && posted == 0);
}

void audit_peer(const struct peer *peer)
{
    enum {
        CONNECTIONS_MAX = 64 /* past which walking them each time would be most of a run */
    };
    if (!railyard_invariant_broken)
        return;
    audit_link(peer);
    unsigned posted = 0, holders = peer->connection_count;
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        posted += audit_outlet(&peer->outlets[rail]);
        holders += peer->paths[rail].sends;
        HOLDS(!peer->inlets[rail].sender == !list_linked(&peer->inlets[rail].of_lane));
    }
    HOLDS(holders == peer->holders);
    HOLDS(!(peer->evidence.blamed & ~peer->evidence.aside));
    HOLDS(peer->state == PEER_ENDED ||
          (peer->usable && peer->usable == (peer_common_rails(peer) & ~peer->evidence.aside)));
    HOLDS(peer->scheduled || !peer->duties);
    if (peer->connection_count <= CONNECTIONS_MAX || peer->connection_count % CONNECTIONS_MAX == 0)
        audit_connections(peer, posted);
}
