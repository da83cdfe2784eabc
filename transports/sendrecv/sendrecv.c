/* The sender announces each stripe in a record, and the receiver then posts a receive for exactly
 * that. So no receive ever has to be cancelled, and no message waits unmatched in the provider,
 * for longer than its announcement takes.
 *
 * On sockets the sender also waits to hear that the receive is posted. There an unmatched message
 * blocks those behind it, and libfabric 2.1 frees it twice if its port closes meanwhile. */
#include "transports/sendrecv/sendrecv.h"

enum {
    RECORD_ANNOUNCE = RECORD_TRANSPORT,
    RECORD_INVITE,        /* repeats the announcement */
    ANNOUNCED_AHEAD = 64, /* stripes that share the wait for their invitations */
};

struct announcement {
    uint32_t landing;
    uint32_t offset, size;
    uint16_t index, count;
};

struct receives {
    struct pool pool;
    struct list unposted, posted;
};

struct receive {
    struct operation operation;
    struct list node;
    struct endpoint *endpoint;
    struct landing *landing;
    struct announcement stripe;
};

static struct receives *receives_of(struct endpoint *endpoint)
{
    return (struct receives *)(void *)endpoint->transport_state;
}

/* With the secret part of the receiver's connection id, so that no other peer can match it. */
static uint64_t tag_of(const struct port *port, uint64_t receiving_connection,
                       const struct announcement *stripe)
{
    uint64_t secret = receiving_connection >> ID_INDEX_BITS & 0xffffff;
    uint64_t landing = secret << (LANDING_INDEX_BITS + LANDING_GENERATION_BITS) | stripe->landing;
    return (landing << STRIPE_INDEX_BITS | stripe->index) & port->nic->provider->tag_mask;
}

static void sendrecv_init(struct endpoint *endpoint)
{
    struct receives *receives = receives_of(endpoint);
    pool_init(&receives->pool, sizeof(struct receive));
    list_init(&receives->unposted);
    list_init(&receives->posted);
}

static void sendrecv_destroy(struct endpoint *endpoint)
{
    pool_destroy(&receives_of(endpoint)->pool);
}

static bool needs_invitation(const struct port *port)
{
    return port->nic->provider->uses_sockets;
}

static struct announcement announcement_of(const struct stripe *stripe)
{
    return (struct announcement){stripe->transfer->ticket.landing, (uint32_t)stripe->offset,
                                 (uint32_t)stripe->size, stripe->index,
                                 (uint16_t)stripe->transfer->stripe_count};
}

/* In the order of sending, since the receiver may have room for only some of their receives. */
static void announce_from(struct stripe *stripe, unsigned most)
{
    for (; stripe && most-- > 0 && stripe->notice == NOTICE_NONE;
         stripe = transport_next_queued(stripe)) {
        struct announcement announcement = announcement_of(stripe);
        if (!connection_send(stripe->transfer->connection, RECORD_ANNOUNCE, &announcement,
                             sizeof announcement))
            return;
        stripe->notice = NOTICE_GIVEN;
    }
}

static int sendrecv_post(struct stripe *stripe, struct port *port, const struct destination *to)
{
    struct connection *connection = stripe->transfer->connection;
    announce_from(stripe, needs_invitation(port) ? ANNOUNCED_AHEAD : 1);
    if (stripe->notice == NOTICE_NONE || !transport_submit(connection))
        return -EAGAIN;
    if (needs_invitation(port) && stripe->notice != NOTICE_ANSWERED)
        return -EINPROGRESS;
    struct announcement announcement = announcement_of(stripe);
    return port_send_tagged(port, to, stripe_data(stripe),
                            tag_of(port, connection->remote_id, &announcement), &stripe->operation);
}

static void release(struct receive *receive)
{
    list_remove(&receive->node);
    pool_return(&receives_of(receive->endpoint)->pool, receive);
}

static void received(struct operation *operation, int error, size_t size)
{
    struct receive *receive = owner_of(operation, struct receive, operation);
    struct endpoint *endpoint = receive->endpoint;
    struct landing *landing = receive->landing;
    struct announcement stripe = receive->stripe;
    release(receive);
    if (!error && size == stripe.size)
        landing_take_stripe(landing, 0, stripe.count, size);
    else
        transport_reset_inbound(endpoint, 0); /* the sender may think it delivered */
}

static void post_receives(struct endpoint *endpoint)
{
    struct receives *receives = receives_of(endpoint);
    list_for_each_safe (receive, &receives->unposted, struct receive, node) {
        const struct landing *landing = receive->landing;
        struct port *port = transport_inbound_port(landing->connection, 0);
        struct span into = {(char *)landing->buffer.start + receive->stripe.offset,
                            receive->stripe.size, landing->buffer.region};
        uint64_t tag = port ? tag_of(port, landing->connection->id, &receive->stripe) : 0;
        int error = port ? port_receive_tagged(port, into, tag, &receive->operation) : -EAGAIN;
        if (error == -EAGAIN) {
            transport_want_chore(endpoint);
            return;
        }
        if (error)
            connection_fail(landing->connection, -EIO, "cannot post a receive: %s",
                            nic_error_text(error));
        else if (needs_invitation(port))
            connection_send(landing->connection, RECORD_INVITE, &receive->stripe,
                            sizeof receive->stripe);
        list_remove(&receive->node);
        list_append(&receives->posted, &receive->node);
    }
}

static bool take_announcement(struct connection *connection,
                              const struct announcement *announcement)
{
    struct endpoint *endpoint = connection->endpoint;
    /* It crossed a reset, and will come again. */
    if (!transport_inbound_port(connection, 0))
        return true;
    struct landing *landing = landing_find(endpoint, announcement->landing);
    if (!landing || landing->connection != connection || announcement->size == 0 ||
        (size_t)announcement->offset + announcement->size > landing->buffer.size ||
        !landing_claim(landing, announcement->index, announcement->count))
        return false;

    struct receives *receives = receives_of(endpoint);
    struct receive *receive = pool_take(&receives->pool);
    if (!receive) {
        connection_fail(connection, -ENOMEM, "out of memory");
        return true;
    }
    *receive = (struct receive){.operation.complete = received,
                                .endpoint = endpoint,
                                .landing = landing,
                                .stripe = *announcement};
    list_append(&receives->unposted, &receive->node);
    transport_want_chore(endpoint);
    return true;
}

static bool take_invitation(struct connection *connection, const struct announcement *invited)
{
    struct transfer *transfer = transfer_find(connection, invited->landing);
    for (struct stripe *stripe = transfer ? transfer->stripes : NULL; stripe;
         stripe = stripe->next) {
        if (stripe->index != invited->index)
            continue;
        if (stripe->notice == NOTICE_GIVEN)
            stripe->notice = NOTICE_ANSWERED;
        transport_resume(connection);
        return true;
    }
    return false;
}

static bool sendrecv_record(struct connection *connection, unsigned type, const void *body,
                            size_t size)
{
    if (size != sizeof(struct announcement))
        return false;
    return type == RECORD_ANNOUNCE ? take_announcement(connection, body)
                                   : type == RECORD_INVITE && take_invitation(connection, body);
}

static void sendrecv_inbound_closed(struct endpoint *endpoint)
{
    struct receives *receives = receives_of(endpoint);
    list_move_all(&receives->posted, &receives->unposted);
    list_for_each_safe (receive, &receives->posted, struct receive, node)
        release(receive);
}

const struct transport sendrecv_transport = {
    .name = "sendrecv",
    .wire_id = 2,
    .feature = FEATURE_TAGS,
    .rails_max = 1,
    .state_size = sizeof(struct receives),
    .init = sendrecv_init,
    .destroy = sendrecv_destroy,
    .post = sendrecv_post,
    .record = sendrecv_record,
    .chore = post_receives,
    .inbound_closed = sendrecv_inbound_closed,
};
