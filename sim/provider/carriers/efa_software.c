/* What the efa fabric adds to the device. It runs only while the client reads its queue. */
#include "sim/provider/carriers/efa.h"

#include <sys/param.h>

enum {
    BOUNCE_BUFFERS = 8192
};

static bool is_emulated(const struct fake_operation *operation)
{
    const struct platform *platform = &sim_config()->platform;
    return !operation->link->from->device_rdma ||
           !(operation->work.kind == FAULT_CALL_READ ? platform->rdma_read : platform->rdma_write);
}

/* The device acknowledges what it hands over, unless the sender asked for more. */
static void count_arrival(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    operation->arrived += packet->wire.length;
    if (packet->type == PACKET_DATA && operation->work.kind != FAULT_CALL_READ &&
        operation->arrived == operation->length && !operation->late_ack) {
        operation->acknowledged = true;
        efa_acknowledge(operation, NULL);
    }
}

void efa_hand_to_software(struct packet *packet)
{
    struct peer_link *link = packet->link;
    const struct cq *cq = link->to->receive_cq;
    /* The provider posts its buffers when the queue is first read, not when it is enabled. */
    bool has_buffers = !cq || cq->reads > link->to->reads_before_enabled;
    if (has_buffers && link->to->inbox_count < BOUNCE_BUFFERS) {
        packet->operation->state = "has arrived, and waits for its receiver to read the queue";
        count_arrival(packet);
    } else if (link->from->domain->manages_resources) {
        packet->operation->state = "is held back, because the peer's buffers are full";
        packet->unbuffered_since = sim_now();
        link->datagram.unbuffered++;
    } else {
        efa_refuse(packet, &efa_not_ready);
        return;
    }
    endpoint_defer(link->to, packet);
}

/* Each retry doubled the pause, so the last one is as long as all before it, up to a second. */
void efa_end_backoff(struct packet *packet)
{
    struct peer_link *link = packet->link;
    link->datagram.unbuffered--;
    link->datagram.backoff_until =
        sim_now() + MIN(sim_now() - packet->unbuffered_since, SIM_SECOND);
    packet->unbuffered_since = 0;
}

void efa_matched(struct fake_operation *operation)
{
    struct packet *packet = operation->held;
    operation->held = NULL;
    if (packet)
        efa_land(packet);
    else
        packet_signal(&packet_new(PACKET_CLEAR, operation->link->back, operation)->wire);
}

static void take_message(struct packet *packet)
{
    struct fake_operation *operation = operation_hold(packet->operation);
    if (packet->type == PACKET_DATA)
        operation->held = packet;
    else
        packet_free(packet);
    if (receive_match(operation))
        efa_matched(operation);
    else
        receive_expect(operation);
    operation_release(operation);
}

static void process(struct packet *packet)
{
    struct fake_operation *operation = packet->operation;
    struct peer_link *back = packet->link->back;
    if (packet->unbuffered_since) {
        efa_end_backoff(packet);
        count_arrival(packet);
    }
    if (has_software(back->from))
        efa_say_hello(back);
    if (packet->type == PACKET_HELLO) {
        efa_end_handshake(back, NULL);
        packet_free(packet);
    } else if (packet->type == PACKET_CLEAR) {
        operation->state = "is on its way";
        operation_enqueue(&back->from->datagram.outbox, operation);
        efa_pump(back->from);
        packet_free(packet);
    } else if (operation->work.kind == FAULT_CALL_READ && packet->type == PACKET_REQUEST) {
        efa_serve_read(packet);
    } else if (operation->work.kind == FAULT_CALL_SEND &&
               (packet->type == PACKET_REQUEST || !is_long_send(operation))) {
        take_message(packet);
    } else {
        efa_land(packet);
    }
}

void efa_match_in_device(struct packet *packet)
{
    if (packet->type != PACKET_CLEAR)
        count_arrival(packet);
    process(packet);
}

void efa_progress(struct fake_endpoint *endpoint)
{
    for (struct packet *packet; (packet = endpoint_next_deferred(endpoint));)
        process(packet);
}

bool efa_needs_software(const struct packet *packet)
{
    const struct fake_operation *operation = packet->operation;
    const struct fake_endpoint *endpoint = packet->link->to;
    return has_software(endpoint) &&
           (operation->work.kind == FAULT_CALL_SEND || is_emulated(operation) ||
            (operation->work.kind == FAULT_CALL_WRITE &&
             fault_state(FAULT_LAZY, endpoint->object.site)));
}
