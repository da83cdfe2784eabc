/* The receiving half of channel.h. */
#include "core/base/tracepoints.h"
#include "core/fabric/cuda.h"
#include "core/nccl/comm.h"
#include "core/nccl/ordered_copy.h"

enum {
    SMALL_MESSAGES_BEFORE_QUIET = 32,
    CREDIT_BYTES_FOR_A_PEER = 32 * CREDIT_BYTES,
};

/* Many connections to one peer share a budget. Credit is renewed when half is spent, so less than
 * two of the largest messages could leave the sender waiting for ever. */
static uint32_t credit_bytes(const struct comm *comm)
{
    unsigned connections = comm->connection->peer->connection_count;
    if (connections <= CREDIT_BYTES_FOR_A_PEER / CREDIT_BYTES)
        return CREDIT_BYTES;
    return (uint32_t)larger(CREDIT_BYTES_FOR_A_PEER / connections, 2 * comm->endpoint->record_max);
}

static void renew_credit(struct comm *comm, uint32_t bytes_left)
{
    struct receiver *receiver = &comm->receiver;
    uint32_t bytes = credit_bytes(comm);
    receiver->renew_below = bytes / 2;
    receiver->allowed = (struct eager_total){receiver->consumed.messages + CREDIT_MESSAGES,
                                             receiver->consumed.bytes + larger(bytes, bytes_left)};
    connection_send(comm->connection, CHANNEL_CREDIT, &receiver->allowed, sizeof receiver->allowed);
}

/* Eager data would have to be copied into GPU memory, so a comm that has any gets no more credit.
 * NCCL registers before its first receive, and that is when the first credit is decided. */
static inline void give_credit(struct comm *comm)
{
    const struct receiver *receiver = &comm->receiver;
    uint32_t bytes_left = receiver->allowed.bytes - receiver->consumed.bytes;
    if ((receiver->allowed.messages - receiver->consumed.messages <= CREDIT_MESSAGES / 2 ||
         bytes_left <= receiver->renew_below) &&
        !comm->has_device_memory)
        renew_credit(comm, bytes_left);
}

void receiver_init(struct comm *comm)
{
    struct receiver *receiver = &comm->receiver;
    list_init(&receiver->advertised);
    list_init(&receiver->unadvertised);
    list_init(&receiver->unexpected);
    receiver->next_advert = SEQUENCE_START;
    receiver->arrived = receiver->consumed = receiver->allowed =
        (struct eager_total){SEQUENCE_START, SEQUENCE_START};
    if (!comm->endpoint->network->provider.device_memory)
        give_credit(comm);
}

void receiver_destroy(struct comm *comm)
{
    buffer_release_all(&comm->receiver.unexpected);
    list_for_each (request, &comm->requests, struct request, of_comm) {
        for (int i = 0; request->kind == REQUEST_RECEIVE && i < request->count; i++) {
            if (request->slots[i].staged)
                buffer_release(request->slots[i].staged);
        }
    }
}

static void finish_slot(struct slot_to_fill *slot, bool filled, size_t size)
{
    struct request *request = slot->request;
    list_remove(&slot->unfilled);
    slot->size = size;
    request->size += size;
    if (!filled)
        request->state = REQUEST_FAILED;
    if (--request->unfilled > 0)
        return;
    connection_expect(request->comm->connection, -1);
    if (request->state == REQUEST_WAITING)
        request->state = REQUEST_DONE;
}

static void landed(struct landing *landing, int error, size_t size)
{
    struct slot_to_fill *slot = owner_of(landing, struct slot_to_fill, landing);
    slot->landing_open = false;
    slot->request->comm->receiver.small_in_a_row = 0;
    finish_slot(slot, !error, size);
}

static bool advertise(struct comm *comm, struct slot_to_fill *slot)
{
    struct receiver *receiver = &comm->receiver;
    struct advert advert = {.tag = slot->tag, .eager_seen = receiver->arrived.messages};
    if (slot->size > 0) {
        struct span buffer = {slot->data, slot->size, slot->registration->region};
        if (landing_open(&slot->landing, comm->connection, buffer, landed, &advert.ticket) != 0)
            return false;
        slot->landing_open = true;
        advert.on_device = slot->registration->range.on_device;
    }
    slot->advert = receiver->next_advert++;
    list_remove(&slot->unfilled);
    list_append(&receiver->advertised, &slot->unfilled);
    return connection_send(comm->connection, CHANNEL_ADVERT, &advert, sizeof advert);
}

static void advertise_all(struct comm *comm)
{
    list_for_each_safe (slot, &comm->receiver.unadvertised, struct slot_to_fill, unfilled) {
        if (comm->connection->state != CONNECTION_OPEN || !advertise(comm, slot))
            return;
    }
}

/* With no more credit to come, the sender needs adverts even for buffers posted earlier. */
void receiver_note_device_memory(struct comm *comm)
{
    comm->has_device_memory = true;
    advertise_all(comm);
}

/* Credit given before the comm had GPU memory can bring an eager message for it. CUDA may wait for
 * a kernel that waits for another comm, so it is never called with the endpoint locked. */
static void stage(struct comm *comm, struct slot_to_fill *slot, const void *payload, size_t size)
{
    slot->staged = buffer_copy(&comm->endpoint->buffers, payload, size);
    if (!slot->staged) {
        connection_fail(comm->connection, -ENOMEM, "%s", comm->endpoint->buffers.failure.text);
        return;
    }
    list_remove(&slot->unfilled);
    slot->request->staged++;
}

void receiver_copy_staged(struct request *request)
{
    struct comm *comm = request->comm;
    for (int i = 0; i < request->count && request->state == REQUEST_WAITING; i++) {
        struct slot_to_fill *slot = &request->slots[i];
        if (!slot->staged)
            continue;
        struct cause cause;
        size_t size = slot->staged->size;
        endpoint_unlock(comm->endpoint);
        int error = cuda_copy(slot->data, slot->staged->data, size, &cause);
        endpoint_lock(comm->endpoint);
        if (error)
            connection_fail(comm->connection, -EIO, "%s", cause.text);
        buffer_release(slot->staged);
        slot->staged = NULL;
        request->staged--;
        finish_slot(slot, !error, size);
    }
}

/* On a mismatch the slot stays as it is, and fails when the connection has ended. */
static bool fill(struct comm *comm, struct slot_to_fill *slot, const void *payload, size_t size)
{
    if (size > slot->size) {
        connection_fail(
            comm->connection, -EMSGSIZE,
            "a send of %zu bytes met a receive of %zu: do all ranks pass the same sizes?", size,
            slot->size);
        return true;
    }
    if (slot->landing_open && !landing_cancel(&slot->landing))
        return false;
    slot->landing_open = false;

    if (is_on_device(slot->registration, size)) {
        stage(comm, slot, payload, size);
        return true;
    }
    ordered_copy(slot->data, payload, size);
    finish_slot(slot, true, size);
    return true;
}

static bool consume_eager(struct comm *comm, struct slot_to_fill *slot,
                          const struct message_header *header, size_t size)
{
    struct receiver *receiver = &comm->receiver;
    receiver->consumed.messages++;
    receiver->consumed.bytes += (uint32_t)size;
    give_credit(comm);
    return fill(comm, slot, header + 1, size);
}

/* An advert that the sender had seen, and did not answer with this message, has gone to another. */
static struct slot_to_fill *find_slot_for_eager(struct receiver *receiver,
                                                const struct message_header *header)
{
    list_for_each (slot, &receiver->advertised, struct slot_to_fill, unfilled) {
        if (slot->tag == header->tag && !sequence_before(slot->advert, header->advert))
            return slot;
    }
    list_for_each (slot, &receiver->unadvertised, struct slot_to_fill, unfilled) {
        if (slot->tag == header->tag)
            return slot;
    }
    return NULL;
}

static bool take_eager(struct comm *comm, const struct message_header *header, size_t size)
{
    struct receiver *receiver = &comm->receiver;
    if (receiver->arrived.messages == receiver->allowed.messages ||
        size > receiver->allowed.bytes - receiver->arrived.bytes)
        return false;
    receiver->arrived.messages++;
    receiver->arrived.bytes += (uint32_t)size;
    struct slot_to_fill *slot = find_slot_for_eager(receiver, header);
    if (slot)
        return consume_eager(comm, slot, header, size);

    struct buffers *buffers = &comm->endpoint->buffers;
    struct buffer *kept = buffer_copy(buffers, header, sizeof *header + size);
    if (kept)
        list_append(&receiver->unexpected, &kept->node);
    else
        connection_fail(comm->connection, -ENOMEM, "%s", buffers->failure.text);
    return true;
}

static bool take_inline(struct comm *comm, const struct message_header *header, size_t size)
{
    list_for_each (slot, &comm->receiver.advertised, struct slot_to_fill, unfilled) {
        if (slot->advert == header->advert)
            return slot->tag == header->tag && fill(comm, slot, header + 1, size);
    }
    return false;
}

static void note_message_in_record(struct comm *comm, size_t size)
{
    struct receiver *receiver = &comm->receiver;
    if (!receiver->asked)
        return;
    if (suits_workers(comm, size)) {
        receiver->small_in_a_row = 0;
    } else if (++receiver->small_in_a_row >= SMALL_MESSAGES_BEFORE_QUIET) {
        receiver->asked = false;
        connection_send(comm->connection, CHANNEL_QUIET, NULL, 0);
    }
}

static bool take_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    struct comm *comm = connection->client;
    if (type == CHANNEL_ASK) {
        comm->receiver.asked = true;
        comm->receiver.small_in_a_row = 0;
        advertise_all(comm);
        return true;
    }
    if ((type != CHANNEL_EAGER && type != CHANNEL_INLINE) || size < sizeof(struct message_header))
        return false;
    size -= sizeof(struct message_header);
    note_message_in_record(comm, size);
    return type == CHANNEL_EAGER ? take_eager(comm, body, size) : take_inline(comm, body, size);
}

static void ended(struct connection *connection)
{
    struct comm *comm = connection->client;
    list_move_all(&comm->receiver.advertised, &comm->receiver.unadvertised);
    list_for_each_safe (slot, &comm->receiver.advertised, struct slot_to_fill, unfilled)
        finish_slot(slot, false, 0);
}

const struct connection_handlers receiver_handlers = {take_record, ended};

static void post_slot(struct comm *comm, struct slot_to_fill *slot)
{
    struct receiver *receiver = &comm->receiver;
    list_append(&receiver->unadvertised, &slot->unfilled);
    list_for_each (kept, &receiver->unexpected, struct buffer, node) {
        const struct message_header *header = (const void *)kept->data;
        if (header->tag != slot->tag)
            continue;
        list_remove(&kept->node);
        consume_eager(comm, slot, header, kept->size - sizeof *header);
        buffer_release(kept);
        return;
    }
}

static ncclResult_t check_receive(const struct comm *comm, int count, void **data,
                                  const size_t *sizes, const int *tags, void **mhandles)
{
    if (!comm || comm->sends || count < 1 || count > NET_GROUP_MAX)
        return net_misuse("irecv of %d buffers: needs a receive comm and 1 to %d buffers", count,
                          NET_GROUP_MAX);
    for (int i = 0; i < count; i++) {
        if (tags[i] < 0)
            return net_misuse("irecv with the negative tag %d", tags[i]);
        if (!registration_covers(mhandles[i], data[i], sizes[i]))
            return net_misuse("irecv of %zu bytes lies outside its registration", sizes[i]);
    }
    return ncclSuccess;
}

static void post(struct request *request, int count, void **data, const size_t *sizes,
                 const int *tags, void **mhandles)
{
    struct comm *comm = request->comm;
    request->count = request->unfilled = count;
    request->staged = 0;
    connection_expect(comm->connection, 1);
    for (int i = 0; i < count; i++) {
        struct slot_to_fill *slot = &request->slots[i];
        slot->request = request;
        slot->registration = mhandles[i];
        slot->data = data[i];
        slot->size = sizes[i];
        slot->tag = tags[i];
        slot->landing_open = false;
        slot->staged = NULL;
        TRACE(post_recv, comm->connection, request, sizes[i], tags[i]);
        post_slot(comm, slot);
    }
    give_credit(comm);
    /* Messages that came before the sender closed can still be received, and no others. */
    if (comm->connection->state == CONNECTION_ENDED)
        ended(comm->connection);
    else if (comm->receiver.asked || comm->has_device_memory)
        advertise_all(comm);
}

ncclResult_t net_receive(void *receive_comm, int count, void **data, const size_t *sizes,
                         const int *tags, void **mhandles, void **posted)
{
    struct comm *comm = receive_comm;
    *posted = NULL;
    ncclResult_t result = check_receive(comm, count, data, sizes, tags, mhandles);
    if (result != ncclSuccess)
        return result;

    endpoint_lock(comm->endpoint);
    struct request *request = NULL;
    if (comm->request_count >= RECEIVES_MAX)
        endpoint_progress(comm->endpoint);
    else if ((request = request_create(comm, REQUEST_RECEIVE)))
        post(request, count, data, sizes, tags, mhandles);
    else
        result = comm_failure(comm);
    endpoint_unlock(comm->endpoint);
    *posted = request;
    return result;
}
