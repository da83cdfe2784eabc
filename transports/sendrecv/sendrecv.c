/* The sender announces each message in a record, and the receiver then posts a receive for exactly
 * that. So no receive ever has to be cancelled, and no message waits unmatched in the provider,
 * where it would block others, for longer than its announcement takes. */
#include "transports/sendrecv/sendrecv.h"

#include "core/endpoint/landing.h"

#include <stdlib.h>

enum {
    RECORD_ANNOUNCE = RECORD_TRANSPORT
};

struct announcement {
    uint32_t landing;
    uint32_t size;
};

struct sendrecv_endpoint {
    struct endpoint base;
    struct pool receives;
    struct list unposted, posted;
};

struct receive {
    struct operation operation;
    struct list node;
    struct sendrecv_endpoint *sendrecv;
    struct landing *landing;
    size_t size;
};

static struct sendrecv_endpoint *sendrecv_of(struct endpoint *endpoint)
{
    return owner_of(endpoint, struct sendrecv_endpoint, base);
}

/* With the secret part of the receiver's connection id, so that no other peer can match it. */
static uint64_t tag_of(uint64_t receiving_connection, uint32_t landing)
{
    uint64_t secret = receiving_connection >> ID_INDEX_BITS & 0xffffff;
    return secret << (LANDING_INDEX_BITS + LANDING_GENERATION_BITS) | landing;
}

static int sendrecv_open(const struct network *network, unsigned device, struct endpoint **opened,
                         struct cause *cause)
{
    struct sendrecv_endpoint *sendrecv = malloc(sizeof *sendrecv);
    if (!sendrecv)
        return cause_no_memory(cause);
    int error = endpoint_base_init(&sendrecv->base, network, device, cause);
    if (error) {
        free(sendrecv);
        return error;
    }
    pool_init(&sendrecv->receives, sizeof(struct receive));
    list_init(&sendrecv->unposted);
    list_init(&sendrecv->posted);
    *opened = &sendrecv->base;
    return 0;
}

static void sendrecv_close(struct endpoint *endpoint)
{
    struct sendrecv_endpoint *sendrecv = sendrecv_of(endpoint);
    endpoint_base_destroy(endpoint);
    pool_destroy(&sendrecv->receives);
    free(sendrecv);
}

static int sendrecv_post(struct stripe *stripe, struct port *port, const struct destination *to)
{
    struct connection *connection = stripe->transfer->connection;
    struct announcement announcement = {stripe->transfer->ticket.landing, (uint32_t)stripe->size};
    if (!stripe->announced)
        stripe->announced =
            connection_send(connection, RECORD_ANNOUNCE, &announcement, sizeof announcement);
    if (!stripe->announced || !link_submit(connection))
        return -EAGAIN;
    return port_send_tagged(port, to, stripe_data(stripe),
                            tag_of(connection->remote_id, announcement.landing),
                            &stripe->operation);
}

static void release(struct receive *receive)
{
    list_remove(&receive->node);
    pool_return(&receive->sendrecv->receives, receive);
}

static void received(struct operation *operation, int error, size_t size)
{
    struct receive *receive = owner_of(operation, struct receive, operation);
    struct endpoint *endpoint = &receive->sendrecv->base;
    struct landing *landing = receive->landing;
    bool whole = !error && size == receive->size;
    release(receive);
    if (whole)
        landing_take_stripe(landing, 0, 0, 1, size);
    else if (endpoint->inbound[0].port.handle)
        /* The sender may think it delivered. A fence makes it send again. */
        endpoint->inbound[0].fence_due = endpoint->chores = true;
}

static void post_receives(struct endpoint *endpoint)
{
    struct sendrecv_endpoint *sendrecv = sendrecv_of(endpoint);
    list_for_each_safe (receive, &sendrecv->unposted, struct receive, node) {
        const struct landing *landing = receive->landing;
        struct span into = {landing->buffer.start, receive->size, landing->buffer.region};
        int error =
            port_receive_tagged(&endpoint->inbound[0].port, into,
                                tag_of(landing->connection->id, landing->id), &receive->operation);
        if (error == -EAGAIN) {
            endpoint->chores = true;
            return;
        }
        if (error)
            connection_fail(landing->connection, -EIO, "cannot post a receive: %s",
                            nic_error_text(error));
        list_remove(&receive->node);
        list_append(&sendrecv->posted, &receive->node);
    }
}

static bool sendrecv_record(struct connection *connection, unsigned type, const void *body,
                            size_t size)
{
    struct endpoint *endpoint = connection->endpoint;
    const struct announcement *announcement = body;
    if (type != RECORD_ANNOUNCE || size != sizeof *announcement)
        return false;
    /* It crossed a fence, and will come again. */
    if (!connection->inlets[0].sender || !endpoint->inbound[0].port.handle)
        return true;
    struct landing *landing = landing_find(endpoint, announcement->landing);
    if (!landing || landing->connection != connection || landing->claimed ||
        announcement->size == 0 || announcement->size > landing->buffer.size)
        return false;

    struct sendrecv_endpoint *sendrecv = sendrecv_of(endpoint);
    struct receive *receive = pool_take(&sendrecv->receives);
    if (!receive) {
        connection_fail(connection, -ENOMEM, "out of memory");
        return true;
    }
    *receive = (struct receive){.operation.complete = received,
                                .sendrecv = sendrecv,
                                .landing = landing,
                                .size = announcement->size};
    list_append(&sendrecv->unposted, &receive->node);
    landing->claimed = endpoint->chores = true;
    return true;
}

static void sendrecv_lane_closed(struct endpoint *endpoint, unsigned rail)
{
    (void)rail;
    struct sendrecv_endpoint *sendrecv = sendrecv_of(endpoint);
    list_move_all(&sendrecv->posted, &sendrecv->unposted);
    list_for_each_safe (receive, &sendrecv->posted, struct receive, node)
        release(receive);
}

const struct transport sendrecv_transport = {
    .name = "sendrecv",
    .wire_id = 2,
    .feature = FEATURE_TAGS,
    .rails_max = 1,
    .open = sendrecv_open,
    .close = sendrecv_close,
    .post = sendrecv_post,
    .record = sendrecv_record,
    .chore = post_receives,
    .lane_closed = sendrecv_lane_closed,
};
