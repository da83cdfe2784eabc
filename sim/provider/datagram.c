/* EFA. The device delivers reliable, unordered datagrams; efa-direct is the device alone, and efa
 * adds software that runs only in the client's calls: handshakes, matching and long messages. */
#include "sim/provider/av.h"
#include "sim/provider/receive.h"
#include "sim/provider/wire.h"

#include <sys/param.h>

enum {
    PIECE = 256 << 10,
    NIC_WINDOW = 2 * PIECE,
    EAGER_LIMIT = 64 << 10,
    BOUNCE_BUFFERS = 8192,
    HANDSHAKE_QUEUE = 16,
};

/* Guesses: no figure for either was found. */
#define RETRY_TIME (20 * SIM_US)
#define GIVE_UP_TIME SIM_MS

static const struct failure unreachable = {FI_EHOSTUNREACH, "the peer never answered"},
                            unresponsive = {FI_ECONNABORTED, "the peer stopped answering"},
                            gone = {FI_ENOTCONN, "the peer's endpoint is gone"},
                            stranger = {FI_ENOTCONN,
                                        "the target's address vector lacks the initiator"},
                            bad_remote = {FI_EINVAL, "the remote key or address is not valid"},
                            bad_local = {FI_EINVAL, "its registration was closed"},
                            bad_address = {FI_EINVAL,
                                           "its address was removed from the address vector"},
                            not_ready = {FI_ENORX, "the receiver was not ready"},
                            too_long = {FI_EMSGSIZE, "the receive is too short"},
                            truncated = {FI_ETRUNC, "the message was truncated"},
                            aborted = {FI_ECANCELED, "the sender gave the message up"};

static void pump(struct endpoint *endpoint);

static bool has_software(const struct endpoint *endpoint)
{
    return endpoint->profile->id == PROFILE_EFA;
}

static bool is_emulated(const struct operation *operation)
{
    const struct platform *platform = &sim_config()->platform;
    return !operation->link->from->device_rdma ||
           !(operation->kind == FAULT_CALL_READ ? platform->rdma_read : platform->rdma_write);
}

static bool is_long_send(const struct operation *operation)
{
    return operation->kind == FAULT_CALL_SEND && operation->length > EAGER_LIMIT;
}

static void acknowledge(struct operation *operation, const struct failure *failure)
{
    struct packet *packet = packet_new(PACKET_ACK, operation->link->back, operation);
    if (!failure && operation->fate == FATE_ARRIVES_BUT_FAILS)
        failure = &unresponsive;
    packet->failure = failure;
    operation->state = "waits for its acknowledgement";
    wire_signal(packet);
}

static void refuse(struct packet *packet, const struct failure *failure)
{
    struct operation *operation = packet->operation;
    if (!operation->refused) {
        operation->refused = true;
        if (operation->receive)
            receive_complete(operation, failure);
        acknowledge(operation, failure);
    }
    packet_free(packet);
}

/* Handshakes. */

static bool awaits_handshake(const struct link *link)
{
    return has_software(link->from) && !link->datagram.greeted && !link->from->homogeneous &&
           link->from != link->to;
}

static void say_hello(struct link *link)
{
    if (link->datagram.hello_sent || link->from == link->to)
        return;
    link->datagram.hello_sent = true;
    wire_signal(packet_new(PACKET_HELLO, link, NULL));
}

static void end_handshake(struct link *link, const struct failure *failure)
{
    link->datagram.greeted = !failure;
    link->datagram.hello_sent &= !failure;
    for (struct operation *operation; (operation = operation_dequeue(&link->waiting));) {
        link->from->datagram.ungreeted--;
        operation->state = "is on its way";
        if (failure)
            operation_complete(operation, failure);
        else
            operation_enqueue(&link->from->datagram.outbox, operation);
        operation_release(operation);
    }
    pump(link->from);
}

/* Sending. */

static bool admit(struct link *link, bool is_rma)
{
    if (link->datagram.unbuffered || sim_now() < link->datagram.backoff_until)
        return false;
    if (!is_rma || !awaits_handshake(link))
        return true;
    say_hello(link);
    return link->from->datagram.ungreeted < HANDSHAKE_QUEUE;
}

static void start(struct operation *operation)
{
    struct link *link = operation->link;
    if (operation->kind != FAULT_CALL_SEND && awaits_handshake(link)) {
        operation->state = "waits for a handshake, for which both sides must read their queues";
        link->from->datagram.ungreeted++;
        operation_enqueue(&link->waiting, operation);
        return;
    }
    operation_enqueue(&link->from->datagram.outbox, operation);
    pump(link->from);
}

static void left_nic(struct sim_transfer *transfer)
{
    const struct packet *packet = SIM_CONTAINER(transfer, struct packet, transfer);
    packet->link->from->datagram.bytes_at_nic -= packet->length;
    pump(packet->link->from);
}

/* Keeps later sends from taking the receive that was meant for one that will never come. */
static void leave_gap(struct link *link, bool silently)
{
    if (!link->datagram.gap)
        link->datagram.gap_is_silent = silently;
    link->datagram.gap = true;
}

static struct packet *next_packet(struct operation *operation)
{
    bool reads = operation->kind == FAULT_CALL_READ;
    bool is_header = !operation->requested && (reads || is_long_send(operation));
    struct link *link = reads && !is_header ? operation->link->back : operation->link;
    struct packet *packet;
    if (!buffer_registered(reads && !is_header ? &operation->remote : &operation->local)) {
        packet = packet_new(PACKET_ABORT, link, operation);
        packet->failure = reads && !is_header ? &bad_remote : &bad_local;
    } else if (is_header) {
        packet = packet_new(PACKET_REQUEST, link, operation);
    } else {
        packet = packet_cut(link, operation, PIECE);
    }
    packet->ordered =
        operation->kind == FAULT_CALL_SEND && !operation->requested && link->from->sends_in_order;
    operation->requested |= is_header;
    return packet;
}

static void pump(struct endpoint *endpoint)
{
    struct operation_list *outbox = &endpoint->datagram.outbox;
    while (!TAILQ_EMPTY(outbox) && endpoint->datagram.bytes_at_nic < NIC_WINDOW) {
        struct operation *operation = TAILQ_FIRST(outbox);
        bool finished = true;
        if (endpoint->alive && !operation->done) {
            struct packet *packet = next_packet(operation);
            finished = packet->type != PACKET_DATA || operation->sent == operation->length;
            if (packet->length > EFA_MTU) {
                endpoint->datagram.bytes_at_nic += packet->length;
                packet->transfer.sent = left_nic;
            }
            wire_send(packet);
        }
        if (finished)
            operation_release(operation_dequeue(outbox));
    }
}

/* Losses. */

static void give_up(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    struct operation *operation = packet->operation;
    if (!operation) {
        if (!packet->link->datagram.greeted)
            end_handshake(packet->link, packet->failure);
        if (!packet->link->back->datagram.greeted)
            end_handshake(packet->link->back, packet->failure);
        packet->link->datagram.hello_sent = false;
    } else {
        if (packet->type == PACKET_CLEAR)
            receive_complete(operation, packet->failure);
        operation_complete(operation, packet->failure);
    }
    packet_free(packet);
}

static void lost(struct packet *packet, bool silently)
{
    struct operation *operation = packet->operation;
    if (packet->ordered)
        leave_gap(packet->link, silently);
    if (silently) {
        if (operation)
            operation->state = "has been lost in the network, and nothing will say so";
        packet_free(packet);
        return;
    }
    const struct link *link = operation ? operation->link : packet->link;
    packet->failure = link->datagram.answered ? &unresponsive : &unreachable;
    sim_timer_start(&packet->timer, GIVE_UP_TIME, give_up);
}

/* Landing. */

static void landed(struct packet *packet)
{
    struct operation *operation = packet->operation;
    bool reads = operation->kind == FAULT_CALL_READ;
    operation->landed += packet->length;
    if (packet->failure || !packet->link->to->alive) {
        refuse(packet, packet->link->to->alive ? packet->failure : &gone);
        return;
    }
    if (operation->landed == operation->length && reads) {
        operation_complete(operation,
                           operation->fate == FATE_ARRIVES_BUT_FAILS ? &unresponsive : NULL);
    } else if (operation->landed == operation->length && !operation->refused) {
        bool cut_short = operation->kind == FAULT_CALL_SEND &&
                         operation->length > operation->receive->buffer.length;
        receive_complete(operation, cut_short ? &truncated : NULL);
        if (!operation->acknowledged)
            acknowledge(operation, NULL);
    }
    packet_free(packet);
}

static void land(struct packet *packet)
{
    struct operation *operation = packet->operation;
    const struct failure *obstacle = NULL;
    if (operation->refused || (operation->kind == FAULT_CALL_READ && operation->done)) {
        packet_free(packet);
    } else if (operation->kind == FAULT_CALL_READ) {
        if (buffer_registered(&operation->local))
            place(packet, &operation->local, landed);
        else
            refuse(packet, &bad_local);
    } else if (operation->kind == FAULT_CALL_WRITE) {
        if (operation_resolve(operation))
            place(packet, &operation->remote, landed);
        else
            refuse(packet, &bad_remote);
    } else if (!operation->receive) {
        packet_free(packet);
    } else if ((obstacle = receive_obstacle(operation))) {
        refuse(packet, obstacle);
    } else {
        place(packet, &operation->receive->buffer, landed);
    }
}

static void serve_read(struct packet *packet)
{
    struct operation *operation = packet->operation;
    struct endpoint *target = packet->link->to;
    if (!operation_resolve(operation)) {
        refuse(packet, &bad_remote);
        return;
    }
    operation_enqueue(&target->datagram.outbox, operation);
    packet_free(packet);
    pump(target);
}

/* Receiver not ready, on efa-direct. */

static void deliver_again(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    if (packet->link->from->alive)
        wire_deliver(packet);
    else
        packet_free(packet);
}

static void feed_starved(struct sim_timer *timer)
{
    struct endpoint *endpoint = SIM_CONTAINER(timer, struct endpoint, datagram.retry);
    struct packet_list *starved = &endpoint->datagram.starved;
    struct sim_random *random = &rank_state(endpoint->object.site.rank)->paths;
    while (!TAILQ_EMPTY(starved) && (endpoint->receive_used || !endpoint->alive)) {
        /* Each sender retries by its own clock, so the longest waiting need not win. */
        struct packet *packet =
            sim_random_below(random, 4) ? TAILQ_FIRST(starved) : TAILQ_LAST(starved, packet_list);
        TAILQ_REMOVE(starved, packet, entry);
        deliver_again(&packet->timer);
    }
}

static void receive_posted(struct endpoint *endpoint)
{
    if (!TAILQ_EMPTY(&endpoint->datagram.starved) && !sim_timer_running(&endpoint->datagram.retry))
        sim_timer_start(&endpoint->datagram.retry, RETRY_TIME, feed_starved);
}

/* Endless retries are no events: the packet sleeps until a receive is posted. */
static void starve(struct packet *packet)
{
    size_t retries = packet->link->from->rnr_retries;
    if (!packet->attempts)
        operation_record(packet->operation, "receiver not ready", false);
    packet->operation->state = "is being retried, because the peer has no receive posted";
    packet->attempts++;
    if (retries >= RNR_FOREVER)
        TAILQ_INSERT_TAIL(&packet->link->to->datagram.starved, packet, entry);
    else if (packet->attempts <= retries)
        sim_timer_start(&packet->timer, RETRY_TIME, deliver_again);
    else
        refuse(packet, &not_ready);
}

static void take_in_hardware(struct packet *packet)
{
    struct operation *operation = packet->operation;
    bool sends = operation->kind == FAULT_CALL_SEND;
    bool consumes = sends || (operation->flags & FI_REMOTE_CQ_DATA &&
                              packet->link->to->writes_consume_receives && !packet->offset);
    if (consumes && !operation->refused && !receive_match(operation))
        starve(packet);
    else if (sends && operation->receive && operation->length > operation->receive->buffer.length)
        refuse(packet, &too_long);
    else
        land(packet);
}

/* efa's software. */

/* The device acknowledges what it hands over, unless the sender asked for more. */
static void count_arrival(struct packet *packet)
{
    struct operation *operation = packet->operation;
    operation->arrived += packet->length;
    if (packet->type == PACKET_DATA && operation->kind != FAULT_CALL_READ &&
        operation->arrived == operation->length && !operation->late_ack) {
        operation->acknowledged = true;
        acknowledge(operation, NULL);
    }
}

static void hand_to_software(struct packet *packet)
{
    struct link *link = packet->link;
    if (link->to->inbox_count < BOUNCE_BUFFERS) {
        packet->operation->state = "has arrived, and waits for its receiver to read the queue";
        count_arrival(packet);
    } else if (link->from->domain->manages_resources) {
        packet->operation->state = "is held back, because the peer's buffers are full";
        packet->unbuffered_since = sim_now();
        link->datagram.unbuffered++;
    } else {
        refuse(packet, &not_ready);
        return;
    }
    endpoint_defer(link->to, packet);
}

/* Each retry doubled the pause, so the last one is as long as all before it, up to a second. */
static void end_backoff(struct packet *packet)
{
    struct link *link = packet->link;
    link->datagram.unbuffered--;
    link->datagram.backoff_until =
        sim_now() + MIN(sim_now() - packet->unbuffered_since, SIM_SECOND);
    packet->unbuffered_since = 0;
}

static void matched(struct operation *operation)
{
    struct packet *packet = operation->held;
    operation->held = NULL;
    if (packet)
        land(packet);
    else
        wire_signal(packet_new(PACKET_CLEAR, operation->link->back, operation));
}

static void take_message(struct packet *packet)
{
    struct operation *operation = operation_hold(packet->operation);
    if (packet->type == PACKET_DATA)
        operation->held = packet;
    else
        packet_free(packet);
    if (receive_match(operation))
        matched(operation);
    else
        receive_expect(operation);
    operation_release(operation);
}

static void process(struct packet *packet)
{
    struct operation *operation = packet->operation;
    struct link *back = packet->link->back;
    if (packet->unbuffered_since) {
        end_backoff(packet);
        count_arrival(packet);
    }
    say_hello(back);
    if (packet->type == PACKET_HELLO) {
        end_handshake(back, NULL);
        packet_free(packet);
    } else if (packet->type == PACKET_CLEAR) {
        operation->state = "is on its way";
        operation_enqueue(&back->from->datagram.outbox, operation);
        pump(back->from);
        packet_free(packet);
    } else if (operation->kind == FAULT_CALL_READ && packet->type == PACKET_REQUEST) {
        serve_read(packet);
    } else if (operation->kind == FAULT_CALL_SEND &&
               (packet->type == PACKET_REQUEST || !is_long_send(operation))) {
        take_message(packet);
    } else {
        land(packet);
    }
}

static void progress(struct endpoint *endpoint)
{
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));)
        process(packet);
}

static bool needs_software(const struct packet *packet)
{
    const struct operation *operation = packet->operation;
    const struct endpoint *endpoint = packet->link->to;
    return has_software(endpoint) &&
           (operation->kind == FAULT_CALL_SEND || is_emulated(operation) ||
            (operation->kind == FAULT_CALL_WRITE &&
             fault_state(FAULT_LAZY, endpoint->object.site)));
}

/* Arrival. */

static const struct failure *check_addresses(const struct operation *operation)
{
    const struct endpoint *initiator = operation->link->from, *target = operation->link->to;
    if (initiator->alive && av_address_of(initiator->av, target) == FI_ADDR_NOTAVAIL)
        return &bad_address;
    bool must_be_known = operation->kind != FAULT_CALL_SEND &&
                         (!has_software(initiator) || initiator->homogeneous) &&
                         initiator->address.nic != target->address.nic;
    if (must_be_known && av_address_of(target->av, initiator) == FI_ADDR_NOTAVAIL)
        return &stranger;
    return NULL;
}

/* The first that the target sees of an operation, or more of its bytes. */
static void arrived_at_target(struct packet *packet)
{
    struct operation *operation = packet->operation;
    struct link *link = packet->link;
    const struct failure *failure = packet->failure ? packet->failure : check_addresses(operation);
    if (operation->fate == FATE_FAILS)
        failure = &unresponsive;
    if (!failure && packet->ordered && link->datagram.gap && !link->datagram.gap_is_silent)
        failure = &unresponsive;
    if (failure) {
        if (packet->ordered)
            leave_gap(link, false);
        refuse(packet, failure);
    } else if (operation->fate == FATE_VANISHES || (packet->ordered && link->datagram.gap)) {
        lost(packet, true);
    } else if (needs_software(packet)) {
        hand_to_software(packet);
    } else if (packet->type == PACKET_REQUEST) {
        serve_read(packet);
    } else {
        take_in_hardware(packet);
    }
}

static void arrived(struct packet *packet)
{
    struct operation *operation = packet->operation;
    struct link *link = packet->link;
    bool listens = link->to->alive && link->to->enabled;
    link->back->datagram.answered = true;
    if (packet->type == PACKET_ACK) {
        operation_complete(operation, packet->failure);
        packet_free(packet);
    } else if (!operation && !listens) {
        packet->failure = &gone;
        sim_timer_start(&packet->timer, RETRY_TIME, give_up);
    } else if (!listens) {
        refuse(packet, &gone);
    } else if (!operation || packet->type == PACKET_CLEAR) {
        endpoint_defer(link->to, packet);
    } else if (operation->kind != FAULT_CALL_READ || packet->type == PACKET_REQUEST ||
               packet->failure) {
        if (packet->type == PACKET_DATA && packet->offset + packet->length == operation->length)
            operation_check_unchanged(operation);
        arrived_at_target(packet);
    } else if (needs_software(packet)) {
        endpoint_defer(link->to, packet);
    } else {
        land(packet);
    }
}

static void died(struct endpoint *endpoint)
{
    struct link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        end_handshake(link, &aborted);
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));) {
        if (packet->unbuffered_since)
            end_backoff(packet);
        if (packet->operation && packet->operation->acknowledged)
            packet_free(packet);
        else
            arrived(packet);
    }
    /* A long send that was announced is left waiting, as fi_efa(7) warns. */
    for (size_t queue = 0; queue < 2; queue++) {
        struct operation *operation;
        TAILQ_FOREACH (operation, &endpoint->unexpected[queue], unexpected_entry) {
            if (operation->held && !operation->acknowledged)
                acknowledge(operation, &gone);
            else if (!operation->held)
                operation->state = "was announced to an endpoint that has since gone";
        }
    }
    receive_posted(endpoint);
}

const struct carrier datagram_carrier = {
    .admit = admit,
    .start = start,
    .arrived = arrived,
    .lost = lost,
    .progress = progress,
    .matched = matched,
    .receive_posted = receive_posted,
    .died = died,
};
