/* The sending half of channel.h. A send that cannot go now is refused, and NCCL tries again. */
#include "core/base/tracepoints.h"
#include "core/nccl/comm.h"

#include <limits.h>
#include <string.h>

enum {
    NOT_CROSSING = -1
};

struct message {
    struct span data;
    const struct registration *registration;
    int tag;
    bool truncates;
};

void sender_init(struct comm *comm)
{
    struct sender *sender = &comm->sender;
    list_init(&sender->adverts);
    sender->next_advert = SEQUENCE_START;
    sender->sent = sender->allowed = (struct eager_total){SEQUENCE_START, SEQUENCE_START};
    sender->first_tag = NOT_CROSSING;
}

static void drop_advert(struct comm *comm, struct held_advert *held)
{
    list_remove(&held->unanswered);
    comm->sender.advert_count--;
    pool_return(&comm->holding.adapter->adverts, held);
}

void sender_destroy(struct comm *comm)
{
    list_for_each_safe (held, &comm->sender.adverts, struct held_advert, unanswered)
        drop_advert(comm, held);
}

static bool take_advert(struct comm *comm, const struct advert *advert)
{
    struct sender *sender = &comm->sender;
    if (advert->tag < 0 || sender->sent.messages - advert->eager_seen > CREDIT_MESSAGES ||
        sender->advert_count > SENDS_MAX)
        return false;
    uint32_t number = sender->next_advert++;
    for (uint32_t message = advert->eager_seen; message != sender->sent.messages; message++) {
        int32_t *tag = &sender->crossing[message % CREDIT_MESSAGES];
        if (*tag == advert->tag) {
            *tag = NOT_CROSSING;
            return true;
        }
    }

    struct held_advert *held = pool_take(&comm->holding.adapter->adverts);
    if (!held) {
        connection_fail(comm->connection, -ENOMEM, "out of memory");
        return true;
    }
    held->number = number;
    held->advert = *advert;
    list_append(&sender->adverts, &held->unanswered);
    sender->advert_count++;
    return true;
}

static bool take_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    struct comm *comm = connection->client;
    struct sender *sender = &comm->sender;
    switch (type) {
    case CHANNEL_ADVERT:
        return size == sizeof(struct advert) && take_advert(comm, body);
    case CHANNEL_QUIET:
        sender->asked = false;
        return true;
    case CHANNEL_CREDIT:
        if (size != sizeof sender->allowed)
            return false;
        memcpy(&sender->allowed, body, size);
        return sender->allowed.messages - sender->sent.messages <= CREDIT_MESSAGES &&
               sender->allowed.bytes - sender->sent.bytes <= CREDIT_BYTES;
    default:
        return false;
    }
}

static void ended(struct connection *connection)
{
    (void)connection; /* transfers have had their callbacks, and eager sends ask the connection */
}

const struct connection_handlers sender_handlers = {take_record, ended};

static bool fits_record(const struct comm *comm, const struct message *message)
{
    return message->data.size + sizeof(struct message_header) <= comm->endpoint->record_max &&
           !is_on_device(message->registration, message->data.size);
}

static struct request *send_in_record(struct comm *comm, const struct message *message,
                                      unsigned type, uint32_t advert)
{
    struct connection *connection = comm->connection;
    size_t size = message->data.size;
    struct request *request = request_create(comm, REQUEST_EAGER);
    struct message_header *header = connection_append(connection, type, sizeof *header + size);
    if (!request || !header)
        return NULL;
    *header = (struct message_header){message->tag, advert};
    if (size > 0)
        memcpy(header + 1, message->data.start, size);
    request->mark = connection_mark(connection);
    request->size = size;
    TRACE(eager, connection, request, size, connection->peer->link.rail);
    return request;
}

static struct request *send_eagerly(struct comm *comm, const struct message *message)
{
    struct sender *sender = &comm->sender;
    if (sender->first_tag == NOT_CROSSING)
        sender->first_tag = message->tag;
    sender->tags_differ |= message->tag != sender->first_tag;
    sender->crossing[sender->sent.messages++ % CREDIT_MESSAGES] = message->tag;
    sender->sent.bytes += (uint32_t)message->data.size;
    return send_in_record(comm, message, CHANNEL_EAGER, sender->next_advert);
}

static void transferred(struct transfer *transfer, int error)
{
    owner_of(transfer, struct request, transfer)->state = error ? REQUEST_FAILED : REQUEST_DONE;
}

static struct request *send_by_transfer(struct comm *comm, const struct message *message,
                                        const struct ticket *ticket)
{
    struct request *request = request_create(comm, REQUEST_TRANSFER);
    if (!request)
        return NULL;
    request->size = message->data.size;
    request->registration = message->registration;
    if (transfer_start(&request->transfer, comm->connection, ticket, message->data, transferred)) {
        request_destroy(request);
        return NULL;
    }
    endpoint_submit(comm->endpoint);
    return request;
}

static struct request *answer(struct comm *comm, struct message message, struct held_advert *held)
{
    struct advert advert = held->advert;
    uint32_t number = held->number;
    if (message.data.size > advert.ticket.size && !message.truncates) {
        connection_fail(
            comm->connection, -EMSGSIZE,
            "a send of %zu bytes met a receive of %u: do all ranks pass the same sizes?",
            message.data.size, advert.ticket.size);
        return NULL;
    }
    message.data.size = smaller(message.data.size, advert.ticket.size);
    drop_advert(comm, held);
    /* LL's buffers are that small, and only a record's bytes are placed in order. */
    bool small_buffer =
        advert.ticket.size + sizeof(struct message_header) <= comm->endpoint->record_max;
    if (message.data.size == 0 || (fits_record(comm, &message) && !advert.on_device &&
                                   (small_buffer || !suits_workers(comm, message.data.size))))
        return send_in_record(comm, &message, CHANNEL_INLINE, number);
    return send_by_transfer(comm, &message, &advert.ticket);
}

static bool may_be_eager(const struct comm *comm, const struct message *message)
{
    return fits_record(comm, message) && !message->truncates &&
           !suits_workers(comm, message->data.size);
}

static struct request *try_send(struct comm *comm, const struct message *message)
{
    struct sender *sender = &comm->sender;
    if (comm->connection->state != CONNECTION_OPEN || connection_backlogged(comm->connection) ||
        comm->request_count >= SENDS_MAX)
        return NULL;
    list_for_each (held, &sender->adverts, struct held_advert, unanswered) {
        if (held->advert.tag == message->tag)
            return answer(comm, *message, held);
    }
    bool has_credit = sender->sent.messages != sender->allowed.messages &&
                      message->data.size <= sender->allowed.bytes - sender->sent.bytes;
    return has_credit && may_be_eager(comm, message) ? send_eagerly(comm, message) : NULL;
}

/* With one tag, credit comes back before a buffer is free for this message. With several, messages
 * for later receives may be holding it all. */
static void ask_if_needed(struct comm *comm, const struct message *message)
{
    struct sender *sender = &comm->sender;
    bool credit_will_do = may_be_eager(comm, message) && !sender->tags_differ &&
                          (sender->first_tag == message->tag || sender->first_tag == NOT_CROSSING);
    if (!sender->asked && !credit_will_do && comm->connection->state == CONNECTION_OPEN)
        sender->asked = connection_send(comm->connection, CHANNEL_ASK, NULL, 0);
}

static struct request *send_or_wait(struct comm *comm, const struct message *message)
{
    struct request *request = try_send(comm, message);
    if (!request) {
        /* This may be the only call that NCCL makes. */
        ask_if_needed(comm, message);
        endpoint_progress(comm->endpoint);
        request = try_send(comm, message);
    }
    if (comm->sender.refused != !request) {
        comm->sender.refused = !request;
        connection_expect(comm->connection, request ? -1 : 1);
    }
    return request;
}

ncclResult_t net_send(void *send_comm, void *data, size_t size, int tag, void *mhandle,
                      enum net_oversize oversize, void **posted)
{
    struct comm *comm = send_comm;
    const struct registration *registration = mhandle;
    *posted = NULL;
    if (!comm || !comm->sends || tag < 0 || size > INT_MAX)
        return net_misuse("isend of %zu bytes with tag %d: needs a send comm, less than 2 GiB and "
                          "no negative tag",
                          size, tag);
    if (!registration_covers(registration, data, size))
        return net_misuse("isend of %zu bytes lies outside its registration", size);
    struct message message = {
        .data = {data, size, size ? registration->region : NULL},
        .registration = registration,
        .tag = tag,
        .truncates = oversize == OVERSIZE_TRUNCATES_WITH_GPUS &&
                     comm->endpoint->network->provider.device_memory,
    };

    endpoint_lock(comm->endpoint);
    struct request *request = send_or_wait(comm, &message);
    ncclResult_t result = ncclSuccess;
    if (request)
        TRACE(post_send, comm->connection, request, request->size, tag);
    else if (comm->connection->state >= CONNECTION_ENDING)
        result = comm_failure(comm);
    endpoint_unlock(comm->endpoint);
    *posted = request;
    return result;
}
