#include "sim/provider/transfers/receive.h"

#include "sim/provider/objects/av.h"
#include "sim/provider/transfers/packet.h"

#include <stdlib.h>
#include <sys/param.h>

static const struct failure cancelled = {FI_ECANCELED, "the receive was cancelled"};
static const struct failure injected = {FI_EIO, "the receive failed, by an injected fault"};
static const struct failure unregistered = {FI_EINVAL, "the receive's registration was closed"};

static size_t queue_of(uint64_t flags)
{
    return (flags & FI_TAGGED) != 0;
}

static bool fits(const struct fake_receive *receive, const struct fake_operation *operation)
{
    return (!receive->source || receive->source == operation->link->from) &&
           !((receive->tag ^ operation->tag) & ~receive->ignore);
}

static void list(struct fake_endpoint *endpoint, size_t queue, struct fake_receive *receive)
{
    struct nic_counters *counters = counters_of(endpoint->object.site.rank);
    TAILQ_INSERT_TAIL(&endpoint->posted[queue], receive, entry);
    endpoint->receive_used++;
    counters->posted_receives++;
    counters->peak_posted_receives = MAX(counters->peak_posted_receives, counters->posted_receives);
}

static void unlist(struct fake_endpoint *endpoint, size_t queue, struct fake_receive *receive)
{
    TAILQ_REMOVE(&endpoint->posted[queue], receive, entry);
    endpoint->receive_used--;
    counters_of(endpoint->object.site.rank)->posted_receives--;
}

void receive_free(struct fake_receive *receive)
{
    struct fake_receive *whole = receive ? receive->whole : NULL;
    free(receive);
    if (whole && !--whole->parts_out && whole->is_used_up)
        free(whole);
}

/* Takes it off its queue for good. */
static void retire(struct fake_endpoint *endpoint, size_t queue, struct fake_receive *receive)
{
    unlist(endpoint, queue, receive);
    receive->is_used_up = true;
    if (!receive->parts_out)
        free(receive);
}

/* Returns whether the receive is still posted. */
static bool assign(struct fake_receive *receive, struct fake_operation *operation)
{
    struct fake_endpoint *endpoint = operation->link->to;
    size_t queue = queue_of(operation->flags);
    if (!receive->is_multiple) {
        unlist(endpoint, queue, receive);
        operation->receive = receive;
        return false;
    }
    struct fake_receive *part = operation->receive = sim_resize(NULL, sizeof *part);
    *part = *receive;
    part->whole = receive;
    part->buffer.length = part->buffer.segments[0].length =
        MIN(operation->length, receive->buffer.length);
    receive->parts_out++;
    receive->buffer.segments[0].base += part->buffer.length;
    receive->buffer.segments[0].length = receive->buffer.length -= part->buffer.length;
    if (receive->buffer.length && receive->buffer.length >= endpoint->least_multi_receive)
        return true;
    unlist(endpoint, queue, receive);
    receive->is_used_up = true;
    return false;
}

bool receive_match(struct fake_operation *operation)
{
    struct fake_endpoint *endpoint = operation->link->to;
    size_t queue = queue_of(operation->flags);
    struct fake_receive *receive;
    TAILQ_FOREACH (receive, &endpoint->posted[queue], entry) {
        if (fits(receive, operation)) {
            assign(receive, operation);
            return true;
        }
    }
    return false;
}

void receive_expect(struct fake_operation *operation)
{
    operation_hold(operation)->state = "waits for the peer to post a receive that matches";
    TAILQ_INSERT_TAIL(&operation->link->to->unexpected[queue_of(operation->flags)], operation,
                      unexpected_entry);
}

void receive_withdraw(struct fake_operation *operation)
{
    TAILQ_REMOVE(&operation->link->to->unexpected[queue_of(operation->flags)], operation,
                 unexpected_entry);
    operation_release(operation);
}

static struct fake_operation *oldest_for(const struct fake_endpoint *endpoint, size_t queue,
                                         const struct fake_receive *receive)
{
    struct fake_operation *operation;
    TAILQ_FOREACH (operation, &endpoint->unexpected[queue], unexpected_entry)
        if (fits(receive, operation))
            break;
    return operation;
}

static void offer(struct fake_endpoint *endpoint, size_t queue, struct fake_receive *receive)
{
    /* Matching may let a stream go on, whose later messages must not pass those that waited. */
    struct operation_list taken = TAILQ_HEAD_INITIALIZER(taken);
    struct fake_operation *operation;
    list(endpoint, queue, receive);
    for (bool posted = true; posted && (operation = oldest_for(endpoint, queue, receive));) {
        TAILQ_REMOVE(&endpoint->unexpected[queue], operation, unexpected_entry);
        TAILQ_INSERT_TAIL(&taken, operation, unexpected_entry);
        posted = assign(receive, operation);
    }
    while ((operation = TAILQ_FIRST(&taken))) {
        TAILQ_REMOVE(&taken, operation, unexpected_entry);
        operation->state = "has been matched by the peer";
        endpoint->carrier->matched(operation);
        operation_release(operation);
    }
    if (endpoint->carrier->receive_posted)
        endpoint->carrier->receive_posted(endpoint);
}

static int prepare(struct fake_receive *receive, struct fake_endpoint *endpoint,
                   const struct transfer_call *request)
{
    const struct fi_msg_tagged *message = &request->message;
    *receive = (struct fake_receive){
        .context = {.storage = message->context, .call = request->call},
        .tag = message->tag,
        .ignore = message->ignore,
        .hidden = endpoint->receive_selective && !(request->flags & FI_COMPLETION),
        .is_multiple = request->flags & FI_MULTI_RECV,
    };
    if (receive->is_multiple && (!(endpoint->caps & FI_MULTI_RECV) || message->iov_count != 1))
        return misuse(sim_rank(), FI_EINVAL, request->call, "fi_msg(3)",
                      "FI_MULTI_RECV needs that capability, and one buffer");
    int status =
        buffer_borrow(&receive->buffer, endpoint->domain, request->call, message, BUFFER_RECEIVED);
    if (status)
        return status;
    if (endpoint->caps & FI_DIRECTED_RECV && message->addr != FI_ADDR_UNSPEC) {
        receive->source = av_peer(endpoint->av, message->addr, request->call);
        if (!receive->source)
            return -FI_EINVAL;
    }
    if (receive->hidden)
        return 0;
    return context_borrow(&receive->context, endpoint, request->call, message->context);
}

ssize_t receive_post(struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    call_enter(&endpoint->object, endpoint->receive_exclusion, request->call, 0);
    int status = request_check(endpoint, request);
    if (status)
        return status;
    if (endpoint->receive_used >= endpoint->receive_depth)
        return request_refuse(endpoint, request);
    struct fake_receive *receive = sim_resize(NULL, sizeof *receive);
    status = prepare(receive, endpoint, request);
    if (status) {
        free(receive);
        return status;
    }
    receive->doomed = fault_hit(FAULT_ERROR, endpoint->object.site, FAULT_CALL_RECV);
    offer(endpoint, queue_of(request->flags), receive);
    return 0;
}

static void give_back(struct fake_endpoint *endpoint, size_t queue, struct fake_receive *receive,
                      const struct failure *failure)
{
    cq_push(endpoint->receive_cq,
            &(struct completion){.endpoint = endpoint,
                                 .context = receive->context,
                                 .flags = FI_RECV | (queue ? FI_TAGGED : FI_MSG),
                                 .tag = receive->tag,
                                 .failure = failure});
    retire(endpoint, queue, receive);
}

void receive_cancel(struct fake_endpoint *endpoint, const void *context)
{
    for (size_t queue = 0; queue < 2; queue++) {
        struct fake_receive *receive;
        TAILQ_FOREACH (receive, &endpoint->posted[queue], entry) {
            if (receive->context.storage == context) {
                give_back(endpoint, queue, receive, &cancelled);
                return;
            }
        }
    }
}

void receives_fail(struct fake_endpoint *endpoint, const struct failure *failure)
{
    for (size_t queue = 0; queue < 2; queue++) {
        for (struct fake_receive *receive = TAILQ_FIRST(&endpoint->posted[queue]), *next; receive;
             receive = next) {
            next = TAILQ_NEXT(receive, entry);
            give_back(endpoint, queue, receive, failure);
        }
    }
}

void receives_discard(struct fake_endpoint *endpoint)
{
    for (size_t queue = 0; queue < 2; queue++) {
        for (struct fake_receive *receive = TAILQ_FIRST(&endpoint->posted[queue]), *next; receive;
             receive = next) {
            next = TAILQ_NEXT(receive, entry);
            retire(endpoint, queue, receive);
        }
        for (struct fake_operation *operation;
             (operation = TAILQ_FIRST(&endpoint->unexpected[queue]));) {
            if (operation->held)
                packet_free(operation->held);
            receive_withdraw(operation);
        }
    }
}

const struct failure *receive_obstacle(const struct fake_operation *operation)
{
    const struct fake_receive *receive = operation->receive;
    if (receive->doomed)
        return &injected;
    if (buffer_registered(&receive->buffer))
        return NULL;
    misuse(operation->link->to->object.site.rank, 0, receive->context.call, "fi_endpoint(3)",
           "its registration was closed while it was posted, and a message has arrived for it");
    return &unregistered;
}

static void name_receive(struct completion *completion, const struct fake_receive *receive)
{
    completion->context = receive->context;
    completion->hidden = receive->hidden;
    if (receive->whole || completion->endpoint->domain->profile->id == PROFILE_EFA)
        completion->start = receive->buffer.segments[0].base;
    if (receive->whole && receive->whole->is_used_up && receive->whole->parts_out == 1)
        completion->flags |= FI_MULTI_RECV;
}

void receive_complete(struct fake_operation *operation, const struct failure *failure)
{
    struct fake_endpoint *endpoint = operation->link->to;
    struct fake_receive *receive = operation->receive;
    bool is_write = operation->work.kind == FAULT_CALL_WRITE;
    struct completion completion = {
        .endpoint = endpoint,
        .source = operation->link->from,
        .flags = operation->flags & FI_REMOTE_CQ_DATA,
        .length = operation->length,
        .data = operation->data,
        .tag = operation->tag,
        .failure = failure,
    };
    if (is_write) {
        completion.flags |= FI_RMA | FI_REMOTE_WRITE;
        if (endpoint->profile->id == PROFILE_TCP)
            completion.length = 0;
    } else if (receive) {
        completion.flags |= FI_RECV | (operation->flags & FI_TAGGED ? FI_TAGGED : FI_MSG);
        completion.length = MIN(operation->length, receive->buffer.length);
        completion.excess = operation->length - completion.length;
        if (endpoint->profile->id == PROFILE_EFA) /* which tells the whole length of what it cut */
            completion.length = operation->length;
    }
    if (receive)
        name_receive(&completion, receive);
    bool told = receive || (is_write && !failure && operation->flags & FI_REMOTE_CQ_DATA);
    operation->receive = NULL;
    receive_free(receive);
    if (!endpoint->alive)
        return;
    operation_record(operation,
                     failure    ? failure->text
                     : is_write ? "write landed"
                                : "received",
                     true);
    if (told && endpoint->receive_cq)
        cq_push(endpoint->receive_cq, &completion);
}
