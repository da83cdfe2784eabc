/* What a transport adds to an endpoint: how the stripes of a transfer reach their landing.
 * A transport needs no other header of core/endpoint, and touches no lane, outlet or peer. */
#ifndef RAILYARD_CORE_ENDPOINT_TRANSPORT_H
#define RAILYARD_CORE_ENDPOINT_TRANSPORT_H

#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/bulk/stripe.h"

struct transport {
    const char *name;
    uint8_t wire_id;
    enum provider_feature feature;
    unsigned rails_max;
    size_t state_size;      /* of the endpoint's `transport_state` */
    size_t peer_state_size; /* of `peer_state`, which is zeroed at first */

    /* Posts a stripe on its rail's outbound port. -EINPROGRESS has it wait, with those behind it,
     * until transport_resume. */
    int (*post)(struct stripe *stripe, struct port *port, const struct destination *to);

    /* The others may be NULL. */

    /* Set up the endpoint's `transport_state`; and release it, once the ports have closed. */
    void (*init)(struct endpoint *endpoint);
    void (*destroy)(struct endpoint *endpoint);
    /* Shares `size` bytes among the `usable` rails. Without it, one rail takes all. */
    void (*divide)(struct endpoint *endpoint, void *peer_state, size_t size, unsigned usable,
                   const size_t backlog[RAILS_MAX], size_t shares[RAILS_MAX]);
    /* A rail that was idle is about to get this stripe; and the provider has finished one. */
    void (*starting)(void *peer_state, const struct stripe *stripe);
    void (*sent)(void *peer_state, const struct stripe *stripe);
    /* Gets the endpoint as its context. */
    nic_write_handler *written;
    /* A record from RECORD_TRANSPORT up; false if it is malformed. */
    bool (*record)(struct connection *connection, unsigned type, const void *body, size_t size);
    /* Runs soon after transport_want_chore, outside any handler. */
    void (*chore)(struct endpoint *endpoint);
    /* An inbound port has closed, with whatever was posted on it. */
    void (*inbound_closed)(struct endpoint *endpoint);
};

/* Linked in from transports/. Best first; ends with NULL. */
extern const struct transport *const transport_table[];

static inline void transport_want_chore(struct endpoint *endpoint)
{
    endpoint->chores = true;
}

static inline void transport_resume(struct connection *connection)
{
    peer_assign(connection->peer, DUTY_LANES);
}

/* The stripe that is to be posted after this queued one, or NULL. */
static inline struct stripe *transport_next_queued(const struct stripe *stripe)
{
    struct list *next = stripe->of_outlet.next;
    return next == &stripe_outlet(stripe)->queued ? NULL : owner_of(next, struct stripe, of_outlet);
}

/* Hands the connection's queued records to the provider now. False if it refused. */
static inline bool transport_submit(struct connection *connection)
{
    return link_submit(connection->peer);
}

/* Where the peer's stripes come in on that rail. NULL while it has none, and will resend them. */
static inline struct port *transport_inbound_port(const struct connection *connection,
                                                  unsigned rail)
{
    struct lane *lane = &connection->endpoint->inbound[rail];
    return connection->peer->inlets[rail].sender && !lane->reset_due ? &lane->rx.port : NULL;
}

/* Has every sender repeat its unconfirmed stripes of that rail. */
static inline void transport_reset_inbound(struct endpoint *endpoint, unsigned rail)
{
    endpoint->inbound[rail].reset_due = endpoint->chores = true;
}

#endif
