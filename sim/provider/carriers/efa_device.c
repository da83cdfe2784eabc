/* What the device does with a packet that arrives, whether or not the client is in a call. */
#include "sim/provider/carriers/efa.h"

#include "sim/provider/objects/av.h"

/* A guess: no figure was found. */
#define RETRY_TIME (20 * SIM_US)

static const struct failure gone = {FI_ENOTCONN, "the peer's endpoint is gone"};
static const struct failure stranger = {FI_ENOTCONN,
                                        "the target's address vector lacks the initiator"};
static const struct failure bad_address = {FI_EINVAL,
                                           "its address was removed from the address vector"};
static const struct failure too_long = {FI_EMSGSIZE, "the receive is too short"};
static const struct failure truncated = {FI_ETRUNC, "the message was truncated"};
static const struct failure aborted = {FI_ECANCELED, "the sender gave the message up"};

void efa_acknowledge(struct fake_operation *operation, const struct failure *failure)
{
    struct packet *packet = packet_new(PACKET_ACK, operation->link->back, operation);
    if (!failure && operation->work.fate == FATE_ARRIVES_BUT_FAILS)
        failure = &efa_unresponsive;
    packet->failure = failure;
    operation->state = "waits for its acknowledgement";
    packet_signal(&packet->wire);
}

void efa_refuse(struct packet *packet, const struct failure *failure)
{
    struct fake_operation *operation = packet->operation;
    if (!operation->refused) {
        operation->refused = true;
        if (operation->receive)
            receive_complete(operation, failure);
        efa_acknowledge(operation, failure);
    }
    packet_free(packet);
}

/* Landing. */

static void landed(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    bool reads = operation->work.kind == FAULT_CALL_READ;
    operation->landed += packet->wire.length;
    if (packet->failure || !packet->link->to->alive) {
        efa_refuse(packet, packet->link->to->alive ? packet->failure : &gone);
        return;
    }
    if (operation->landed == operation->length && reads) {
        operation_complete(
            operation, operation->work.fate == FATE_ARRIVES_BUT_FAILS ? &efa_unresponsive : NULL);
    } else if (operation->landed == operation->length && !operation->refused) {
        bool cut_short = operation->work.kind == FAULT_CALL_SEND &&
                         operation->length > operation->receive->buffer.length;
        receive_complete(operation, cut_short ? &truncated : NULL);
        if (!operation->acknowledged)
            efa_acknowledge(operation, NULL);
    }
    packet_free(packet);
}

/* Where the bytes go, unless there is a failure. */
static const struct nic_buffer *destination(struct fake_operation *operation,
                                            const struct failure **failure)
{
    if (operation->work.kind == FAULT_CALL_READ) {
        *failure = buffer_registered(&operation->local) ? NULL : &efa_bad_local;
        return &operation->local;
    }
    if (operation->work.kind == FAULT_CALL_WRITE) {
        *failure = operation_resolve(operation) ? NULL : &efa_bad_remote;
        return &operation->remote;
    }
    *failure = receive_obstacle(operation);
    return &operation->receive->buffer;
}

void efa_land(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    if (operation->refused || (operation->work.kind == FAULT_CALL_READ && operation->done) ||
        (operation->work.kind == FAULT_CALL_SEND && !operation->receive)) {
        packet_free(packet);
        return;
    }
    const struct failure *failure;
    const struct nic_buffer *buffer = destination(operation, &failure);
    if (failure)
        efa_refuse(packet, failure);
    else
        place(packet, buffer, landed);
}

void efa_serve_read(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    struct fake_endpoint *target = packet->link->to;
    if (!operation_resolve(operation)) {
        efa_refuse(packet, &efa_bad_remote);
        return;
    }
    operation_enqueue(&target->datagram.outbox, operation);
    packet_free(packet);
    efa_pump(target);
}

/* Receiver not ready, on efa-direct. */

static void deliver_again(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    if (packet->link->from->alive)
        packet_deliver(&packet->wire);
    else
        packet_free(packet);
}

static void feed_starved(struct sim_timer *timer)
{
    struct fake_endpoint *endpoint = SIM_CONTAINER(timer, struct fake_endpoint, datagram.retry);
    struct packet_list *starved = &endpoint->datagram.starved;
    struct sim_random *random = packets_random(endpoint->object.site.rank);
    while (!TAILQ_EMPTY(starved) && (endpoint->receive_used || !endpoint->alive)) {
        /* Each sender retries by its own clock, so the longest waiting need not win. */
        struct packet *packet =
            sim_random_below(random, 4) ? TAILQ_FIRST(starved) : TAILQ_LAST(starved, packet_list);
        TAILQ_REMOVE(starved, packet, entry);
        deliver_again(&packet->wire.timer);
    }
}

static void receive_posted(struct fake_endpoint *endpoint)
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
        sim_timer_start(&packet->wire.timer, RETRY_TIME, deliver_again);
    else
        efa_refuse(packet, &efa_not_ready);
}

static void take_in_hardware(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    bool sends = operation->work.kind == FAULT_CALL_SEND;
    bool consumes = sends || (operation->flags & FI_REMOTE_CQ_DATA &&
                              packet->link->to->writes_consume_receives && !packet->wire.offset);
    if (consumes && !operation->refused && !receive_match(operation))
        starve(packet);
    else if (sends && operation->receive && operation->length > operation->receive->buffer.length)
        efa_refuse(packet, &too_long);
    else
        efa_land(packet);
}

/* Arrival. */

static const struct failure *check_addresses(const struct fake_operation *operation)
{
    const struct fake_endpoint *initiator = operation->link->from, *target = operation->link->to;
    if (initiator->alive && av_address_of(initiator->av, target) == FI_ADDR_NOTAVAIL)
        return &bad_address;
    bool must_be_known = operation->work.kind != FAULT_CALL_SEND &&
                         profile_is_efa(initiator->profile) &&
                         (!has_software(initiator) || initiator->homogeneous) &&
                         initiator->address.nic != target->address.nic;
    if (must_be_known && !av_domain_knows(target->domain, initiator->address.nic))
        return &stranger;
    return NULL;
}

/* The first that the target sees of an operation, or more of its bytes. */
static void arrived_at_target(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    struct peer_link *link = packet->link;
    if (packet->type == PACKET_DATA &&
        packet->wire.offset + packet->wire.length == operation->length)
        operation_check_unchanged(operation);
    efa_note_arrival(packet);
    const struct failure *failure = packet->failure ? packet->failure : check_addresses(operation);
    if (operation->work.fate == FATE_FAILS)
        failure = &efa_unresponsive;
    if (!failure && operation->work.fate != FATE_VANISHES && efa_follows_missing(packet)) {
        if (packet->type == PACKET_DATA && !operation->late_ack)
            efa_acknowledge(operation, NULL);
        else
            operation->state = "has arrived behind a send that never will";
        packet_free(packet);
        return;
    }
    if (!failure && packet->wire.ordered && link->datagram.gap && !link->datagram.gap_is_silent)
        failure = &efa_unresponsive;
    if (failure) {
        efa_note_missing(packet);
        if (packet->wire.ordered)
            efa_leave_gap(link, false);
        efa_refuse(packet, failure);
    } else if (operation->work.fate == FATE_VANISHES ||
               (packet->wire.ordered && link->datagram.gap)) {
        efa_lost(&packet->wire, true);
    } else if (device_matches(link->to) && operation->work.kind == FAULT_CALL_SEND) {
        efa_match_in_device(packet);
    } else if (efa_needs_software(packet)) {
        efa_hand_to_software(packet);
    } else if (packet->type == PACKET_REQUEST) {
        efa_serve_read(packet);
    } else {
        take_in_hardware(packet);
    }
}

static bool is_reply(const struct packet *packet)
{
    return packet->operation->work.kind == FAULT_CALL_READ && packet->type == PACKET_DATA;
}

static void arrived(struct nic_packet *wire)
{
    struct packet *packet = packet_of(wire);
    struct fake_operation *operation = packet->operation;
    struct peer_link *link = packet->link;
    bool listens = link->to->alive && link->to->enabled;
    link->back->datagram.answered = true;
    if (packet->type == PACKET_ACK) {
        operation_complete(operation, packet->failure);
        packet_free(packet);
    } else if (!operation && !listens) {
        packet->failure = &gone;
        sim_timer_start(&packet->wire.timer, RETRY_TIME, efa_give_up);
    } else if (!listens) {
        efa_refuse(packet, &gone);
    } else if (packet->type == PACKET_CLEAR && device_matches(link->to)) {
        efa_match_in_device(packet);
    } else if (!operation || packet->type == PACKET_CLEAR ||
               (is_reply(packet) && efa_needs_software(packet))) {
        endpoint_defer(link->to, packet);
    } else if (is_reply(packet)) {
        efa_land(packet);
    } else {
        arrived_at_target(packet);
    }
}

static void died(struct fake_endpoint *endpoint)
{
    struct peer_link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        efa_end_handshake(link, &aborted);
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));) {
        if (packet->unbuffered_since)
            efa_end_backoff(packet);
        if (packet->operation && packet->operation->acknowledged)
            packet_free(packet);
        else
            arrived(&packet->wire);
    }
    /* A long send that was announced is left waiting, as fi_efa(7) warns. */
    for (size_t queue = 0; queue < 2; queue++) {
        struct fake_operation *operation;
        TAILQ_FOREACH (operation, &endpoint->unexpected[queue], unexpected_entry) {
            if (operation->held && !operation->acknowledged)
                efa_acknowledge(operation, &gone);
            else if (!operation->held)
                operation->state = "was announced to an endpoint that has since gone";
        }
    }
    receive_posted(endpoint);
}

static void nic_gone(struct fake_endpoint *endpoint)
{
    while (!TAILQ_EMPTY(&endpoint->outstanding))
        operation_complete(TAILQ_FIRST(&endpoint->outstanding), &nic_gone_failure);
    receives_fail(endpoint, &nic_gone_failure);
}

const struct carrier efa_carrier = {
    .protocol = {arrived, efa_lost},
    .admit = efa_admit,
    .start = efa_start,
    .progress = efa_progress,
    .matched = efa_matched,
    .receive_posted = receive_posted,
    .died = died,
    .nic_gone = nic_gone,
};
