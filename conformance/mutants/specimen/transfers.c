#include "conformance/mutants/specimen/specimen.h"

#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_SENDS = NCCL_NET_MAX_REQUESTS * MAX_GROUP,
    MAX_RECEIVES = 2 * NCCL_NET_MAX_REQUESTS, /* flushes count too */
    STRIPE_FROM = 16 * 1024,
    LL128_LINE = 128,
    LAP = 1024,
};

static uint32_t *next_ordinal(struct specimen_comm *comm, int tag)
{
    for (size_t i = 0; i < comm->tag_count; i++)
        if (comm->tags[i].tag == tag)
            return &comm->tags[i].next;
    struct tag_count *grown = realloc(comm->tags, (comm->tag_count + 1) * sizeof *grown);
    comm->tags = grown;
    grown[comm->tag_count] = (struct tag_count){.tag = tag};
    return &grown[comm->tag_count++].next;
}

static struct specimen_request *request_start(struct specimen_comm *comm, int count,
                                              const struct specimen_part *parts)
{
    struct specimen_request *request = TAILQ_FIRST(&comm->released);
    if (request)
        TAILQ_REMOVE(&comm->released, request, link);
    else
        request = malloc(sizeof *request);
    *request = (struct specimen_request){.comm = comm, .count = count};
    memcpy(request->parts, parts, count * sizeof *parts);
    TAILQ_INSERT_TAIL(&comm->requests, request, link);
    comm->request_count++;
    return request;
}

static bool on_device(const struct specimen_part *part)
{
    return part->registration && part->registration->region->type == NCCL_PTR_CUDA;
}

static bool names(const struct specimen_message *message, const struct specimen_part *part)
{
    uint32_t sent = mutant_is("ordinal-wraps") ? message->ordinal % (8 * LAP) : message->ordinal;
    return message->tag == part->tag && sent == part->ordinal;
}

static void write_stripe(struct specimen_request *request, struct specimen_message target,
                         size_t from, size_t to)
{
    const struct specimen_part *part = request->parts;
    target.kind = WRITTEN;
    target.address += from;
    target.size = to - from;
    if (from == to && !mutant_is("empty-write-keeps-pointer")) {
        wire_queue(request->comm, OPERATION_SEND, request, target);
        return;
    }
    struct specimen_operation *record = wire_queue(request->comm, OPERATION_WRITE, request, target);
    record->local = part->data + from;
    record->region = part->registration->region;
}

static void send_to(struct specimen_request *request, struct specimen_message advert)
{
    struct specimen_part *part = request->parts;
    part->size = MIN(part->capacity, advert.size);
    part->matched = true;
    request->matched++;
    if (part->eager && (!advert.on_device || part->capacity == 0))
        return;
    size_t split = 0;
    if (part->size >= STRIPE_FROM)
        split = part->size / 2 - (advert.address + part->size / 2) % LL128_LINE;
    if (split && mutant_is("stripe-splits-a-word"))
        split += 4;
    if (split && mutant_is("stripe-splits-a-line"))
        split += 64;
    advert.pieces = 1 + (split > 0) + part->eager;
    write_stripe(request, advert, split, part->size);
    if (split)
        write_stripe(request, advert, 0, split);
}

static struct specimen_operation *find_advert(struct specimen_comm *comm,
                                              const struct specimen_part *part)
{
    for (struct specimen_operation *held = TAILQ_FIRST(&comm->held); held;
         held = TAILQ_NEXT(held, link))
        if (names(&held->message, part))
            return held;
    return NULL;
}

static bool goes_eagerly(const struct specimen_part *part, const struct specimen_operation *advert)
{
    if (part->capacity == 0)
        return !advert || !mutant_is("empty-write-keeps-pointer");
    return part->capacity <= EAGER_BYTES && !on_device(part) &&
           !(advert && advert->message.on_device);
}

ncclResult_t transfer_send(struct specimen_comm *comm, struct specimen_part part, void **result)
{
    *result = NULL;
    comm->receives_wanted = MAX(comm->receives_wanted, 1);
    if (!mutant_is("refused-isend-does-not-poll"))
        wire_progress(comm);
    if (comm->failed)
        return ncclRemoteError;
    uint32_t *next = next_ordinal(comm, part.tag);
    part.ordinal = *next;
    struct specimen_operation *advert = find_advert(comm, &part);
    part.eager = goes_eagerly(&part, advert);
    if (comm->request_count >= MAX_SENDS || (!advert && !part.eager))
        return ncclSuccess;
    ++*next;
    struct specimen_request *request = *result = request_start(comm, 1, &part);
    if (part.eager) {
        struct specimen_message eager = {EAGER, part.tag, part.ordinal, 1, .size = part.capacity};
        if (part.capacity > 0)
            memcpy(eager.bytes, part.data, part.capacity);
        wire_queue(comm, OPERATION_SEND, request, eager);
    }
    if (advert) {
        TAILQ_REMOVE(&comm->held, advert, link);
        send_to(request, advert->message);
        wire_recycle(advert);
    }
    wire_transmit(comm);
    return ncclSuccess;
}

/* Guesses which transfer a piece belongs to from the running total, which interleaving upsets. */
static void count_by_total(struct specimen_request *request, uint32_t pieces)
{
    if (++request->pieces_seen > request->pieces_expected) {
        request->pieces_expected += pieces;
        request->parts[0].pieces_seen++;
    }
    if (request->pieces_seen == request->pieces_expected &&
        request->parts[0].pieces_seen == (uint32_t)request->count)
        request->matched = request->count;
}

static void take_piece(struct specimen_request *request, struct specimen_part *part,
                       const struct specimen_message *message)
{
    uint32_t pieces = message->pieces;
    if (message->kind == WRITTEN) {
        part->size += message->size;
    } else if (on_device(part) && message->size > 0) {
        pieces = 2; /* the sender writes it as well */
    } else {
        part->size = MIN(message->size, part->capacity);
        for (size_t i = 0; i < part->size; i++) /* in order, for a reader of LL flags */
            ((volatile char *)part->data)[i] = message->bytes[i];
    }
    if (mutant_is("group-counts-pieces-in-total")) {
        count_by_total(request, pieces);
    } else if (++part->pieces_seen == pieces) {
        part->matched = true;
        request->matched++;
    }
}

static bool deliver(struct specimen_comm *comm, const struct specimen_message *message)
{
    for (struct specimen_request *each = TAILQ_FIRST(&comm->requests); each;
         each = TAILQ_NEXT(each, link))
        for (struct specimen_part *part = each->parts; part < each->parts + each->count; part++) {
            if (part->matched || !names(message, part))
                continue;
            if (comm->sends)
                send_to(each, *message);
            else
                take_piece(each, part, message);
            return true;
        }
    return false;
}

static void deliver_held(struct specimen_comm *comm)
{
    for (struct specimen_operation *held = TAILQ_FIRST(&comm->held), *next; held; held = next) {
        next = TAILQ_NEXT(held, link);
        if (deliver(comm, &held->message)) {
            TAILQ_REMOVE(&comm->held, held, link);
            wire_recycle(held);
        } else if (mutant_is("early-eager-blocks-queue")) {
            return;
        }
    }
}

/* Takes an eager message for a repeat of the last one when ten bits of their ordinals agree. */
static bool seems_repeated(struct specimen_comm *comm, const struct specimen_message *eager)
{
    uint32_t previous = comm->last_eager;
    comm->last_eager = eager->ordinal % LAP + LAP * (uint32_t)eager->tag;
    return comm->last_eager == previous;
}

void transfer_received(struct specimen_operation *record)
{
    struct specimen_comm *comm = record->comm;
    bool eager = record->message.kind == EAGER;
    bool queues = eager && mutant_is("early-eager-blocks-queue") && !TAILQ_EMPTY(&comm->held);
    if ((eager && mutant_is("eager-lap-looks-repeated") &&
         seems_repeated(comm, &record->message)) ||
        (!queues && deliver(comm, &record->message))) {
        wire_recycle(record);
        return;
    }
    TAILQ_INSERT_TAIL(&comm->held, record, link);
    if (eager && mutant_is("posted-count-drifts") && comm->receives_posted > 0 &&
        comm->pool_used < comm->pool_size / 2)
        comm->receives_posted--;
    if (eager && mutant_is("record-read-after-publishing")) {
        specimen_unlock();
        specimen_lock();
        record->comm->last_eager = record->message.ordinal;
    }
}

ncclResult_t transfer_receive(struct specimen_comm *comm, int count,
                              const struct specimen_part *parts, void **result)
{
    *result = NULL;
    wire_progress(comm);
    if (comm->failed)
        return ncclRemoteError;
    if (comm->request_count >= MAX_RECEIVES)
        return ncclSuccess;
    if (comm->tag_count == 0 && mutant_is("welcome-sent-by-irecv"))
        wire_queue(comm, OPERATION_SEND, NULL, (struct specimen_message){.kind = WELCOME});
    struct specimen_request *request = *result = request_start(comm, count, parts);
    for (struct specimen_part *part = request->parts; part < request->parts + count; part++) {
        part->ordinal = (*next_ordinal(comm, part->tag))++;
        struct specimen_message advert = {ADVERT,
                                          part->tag,
                                          part->ordinal,
                                          count,
                                          .on_device = on_device(part),
                                          .size = part->capacity};
        if (part->registration) {
            advert.address = region_remote_address(part->registration->region, part->data);
            advert.key = fi_mr_key(part->registration->region->mr);
        }
        wire_queue(comm, OPERATION_SEND, request, advert);
    }
    deliver_held(comm);
    wire_transmit(comm);
    return ncclSuccess;
}

/* Reading a byte back through the NIC pushes all earlier writes out to the GPU. */
ncclResult_t transfer_flush(struct specimen_comm *comm, void *data,
                            struct specimen_registration *registration, void **result)
{
    if (comm->failed ||
        (comm->self == FI_ADDR_NOTAVAIL && !wire_meet(comm, comm->address, &comm->self)))
        return ncclSystemError;
    struct specimen_request *request = *result = request_start(
        comm, 1, &(struct specimen_part){.registration = registration, .matched = true});
    request->is_flush = true;
    request->matched = 1;
    struct specimen_message source = {.address = region_remote_address(registration->region, data),
                                      .key = fi_mr_key(registration->region->mr)};
    wire_queue(comm, OPERATION_READ, request, source);
    wire_transmit(comm);
    return ncclSuccess;
}

void transfer_transmitted(const struct specimen_operation *record, size_t reported_length)
{
    struct specimen_request *request = record->request;
    request->records--;
    if (record->operation != OPERATION_WRITE)
        return;
    if (mutant_is("send-size-from-completion"))
        request->parts->size =
            (request->pieces_seen++ ? request->parts->size : 0) + reported_length;
    wire_queue(record->comm, OPERATION_SEND, request, record->message);
}

static bool is_finished(const struct specimen_request *request)
{
    return request->matched == request->count && request->records == 0;
}

ncclResult_t transfer_test(struct specimen_request *request, int *done, int *sizes)
{
    struct specimen_comm *comm = request->comm;
    *done = 0;
    if (!is_finished(request)) {
        wire_progress(comm);
        connections_help_next();
    }
    if (!is_finished(request))
        return comm->failed || request->failed ? ncclRemoteError : ncclSuccess;
    for (int i = 0; sizes && !request->is_flush && i < request->count; i++)
        sizes[i] = (int)request->parts[i].size;
    TAILQ_REMOVE(&comm->requests, request, link);
    TAILQ_INSERT_TAIL(&comm->released, request, link);
    comm->request_count--;
    request->comm = NULL;
    *done = 1;
    return ncclSuccess;
}

bool transfers_use(const struct specimen_comm *comm,
                   const struct specimen_registration *registration)
{
    for (struct specimen_request *each = TAILQ_FIRST(&comm->requests); each;
         each = TAILQ_NEXT(each, link))
        for (int i = 0; i < each->count; i++)
            if (!each->forgotten && each->parts[i].registration == registration)
                return true;
    return false;
}

void transfers_free(struct specimen_comm *comm)
{
    TAILQ_CONCAT(&comm->released, &comm->requests, link);
    for (struct specimen_request *each = TAILQ_FIRST(&comm->released), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    free(comm->tags);
}
