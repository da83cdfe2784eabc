/* What the device does with a packet that arrives. */
#include "sim/engine/thread.h"
#include "sim/nic/counters.h"
#include "sim/verbs/device/srd.h"

#include <string.h>

/* Guesses: no figures were found. */
#define RETRY_TIME (20 * SIM_US)
#define GIVE_UP_TIME SIM_MS
#define SILENT_GIVE_UP_TIME (2 * SIM_SECOND)

static void finish(struct srd_packet *packet, enum efa_status status)
{
    struct srd_request *request = packet->request;
    if (!status && request->work.fate == FATE_ARRIVES_BUT_FAILS)
        status = EFA_UNRESPONSIVE;
    if (packet->type == SRD_READ_RESPONSE)
        srd_complete(request, status);
    else if (!request->refused)
        srd_acknowledge(request, status);
    request->refused = true;
    srd_packet_free(packet);
}

/* Receives. */

static void deliver_again(struct sim_timer *timer)
{
    struct srd_packet *packet = SRD_PACKET(timer, wire.timer);
    if (packet->request->done)
        srd_packet_free(packet);
    else
        packet_deliver(&packet->wire);
}

static bool has_receive(const struct efa_qp *qp)
{
    return qp->receives_taken != qp->receives.seen;
}

static void feed_starved(struct sim_timer *timer)
{
    struct efa_qp *qp = SIM_CONTAINER(timer, struct efa_qp, retry);
    struct sim_random *random = packets_random(qp->domain->end.site.rank);
    while (!TAILQ_EMPTY(&qp->starved) && (has_receive(qp) || qp->destroyed)) {
        /* Each sender retries by its own clock, so the longest waiting need not win. */
        struct srd_packet *packet = sim_random_below(random, 4)
                                        ? TAILQ_FIRST(&qp->starved)
                                        : TAILQ_LAST(&qp->starved, srd_packets);
        TAILQ_REMOVE(&qp->starved, packet, entry);
        deliver_again(&packet->wire.timer);
    }
}

void srd_retry_starved(struct efa_qp *qp)
{
    if (!TAILQ_EMPTY(&qp->starved) && !sim_timer_running(&qp->retry))
        sim_timer_start(&qp->retry, RETRY_TIME, feed_starved);
}

/* Endless retries are no events: the packet sleeps until a receive is posted. */
static void starve(struct srd_packet *packet)
{
    struct srd_request *request = packet->request;
    unsigned retries = request->initiator->rnr_retries;
    if (!packet->attempts++)
        srd_record(request, "receiver not ready", false);
    request->state = "is being retried, because the peer has no receive posted";
    if (retries >= EFA_RETRY_FOR_EVER)
        TAILQ_INSERT_TAIL(&request->target->starved, packet, entry);
    else if (packet->attempts <= retries)
        sim_timer_start(&packet->wire.timer, RETRY_TIME, deliver_again);
    else
        finish(packet, EFA_NOT_READY);
}

/* False if the receive's memory is not registered for it. */
static bool take_receive(struct srd_request *request, struct nic_buffer *buffer)
{
    struct efa_qp *qp = request->target;
    const struct efa_receive_descriptor *ring = qp->receives.descriptors, *descriptor;
    bool valid = true;
    *buffer = (struct nic_buffer){.call = "a receive"};
    do {
        descriptor = &ring[qp->receives_taken++ & (qp->receives.entries - 1)];
        struct efa_segment range = {descriptor->length, descriptor->key, descriptor->address};
        valid = valid && buffer->count < EFA_RECEIVE_SEGMENTS &&
                (!range.length ||
                 efa_region_resolve(qp->domain, range, IBV_ACCESS_LOCAL_WRITE, buffer));
    } while (!descriptor->last && has_receive(qp));
    request->receive_id = descriptor->id;
    qp->receives_posted--;
    counters_of(qp->domain->end.site.rank)->posted_receives--;
    return valid;
}

static void complete_receive(const struct srd_request *request, enum efa_status status)
{
    const struct efa_qp *qp = request->target;
    const struct efa_send_descriptor *descriptor = &request->descriptor;
    const struct efa_handle *handle = handle_for(qp->domain, request->forth.from.nic);
    bool writes = descriptor->opcode == EFA_WRITE;
    struct efa_completion completion = {.id = request->receive_id,
                                        .status = status,
                                        .queue = EFA_RECEIVE_QUEUE,
                                        .has_immediate = descriptor->has_immediate,
                                        .opcode = descriptor->opcode,
                                        .unsolicited = writes && qp->unsolicited_writes,
                                        .queue_pair = qp->number,
                                        .length = (uint16_t)request->length,
                                        .handle = handle ? handle->number : EFA_NO_HANDLE,
                                        .source_queue_pair = request->initiator->number,
                                        .immediate = descriptor->immediate};
    if (writes)
        completion.length_high = request->length >> 16;
    else if (!handle)
        gid_write(request->forth.from.nic, completion.source_gid);
    efa_cq_write(qp->receive_cq, completion);
}

/* Landing. */

static void announce_write(struct srd_packet *packet)
{
    struct srd_request *request = packet->request;
    struct nic_buffer unused;
    if (request->descriptor.has_immediate && !request->target->unsolicited_writes) {
        if (!has_receive(request->target)) {
            starve(packet);
            return;
        }
        take_receive(request, &unused);
    }
    srd_record(request, "write landed", true);
    if (request->descriptor.has_immediate)
        complete_receive(request, EFA_OK);
    finish(packet, EFA_OK);
}

static void landed(struct nic_packet *wire, bool whole)
{
    struct srd_packet *packet = SRD_PACKET(wire, wire);
    struct srd_request *request = packet->request;
    bool reads = packet->type == SRD_READ_RESPONSE, sends = request->work.kind == FAULT_CALL_SEND;
    request->landed += wire->length;
    if (!reads && request->target->destroyed) {
        finish(packet, EFA_BAD_QUEUE_PAIR);
    } else if (sends) {
        srd_record(request, "received", true);
        complete_receive(request, whole ? EFA_OK : EFA_BAD_LOCAL_KEY);
        finish(packet, whole ? EFA_OK : EFA_ABORTED);
    } else if (!whole) {
        finish(packet, reads ? EFA_BAD_LOCAL_KEY : EFA_BAD_REMOTE_ADDRESS);
    } else if (request->landed < request->length || request->refused) {
        srd_packet_free(packet);
    } else if (reads) {
        finish(packet, EFA_OK);
    } else {
        announce_write(packet);
    }
}

/* Neither the driver nor its documents say that destroying a queue pair waits for a write that the
 * device has begun to place. So only closing the registration stops the rest of a torn one. */
static bool still_lent(const struct nic_packet *wire)
{
    const struct srd_request *request = SRD_PACKET(wire, wire)->request;
    if (request->work.kind == FAULT_CALL_READ)
        return !request->done;
    if (request->work.kind == FAULT_CALL_SEND)
        return !request->target->destroyed;
    return !process_of(wire->path->to.site.rank)->ended;
}

static void place(struct srd_packet *packet, const struct nic_buffer *buffer)
{
    static const struct nic_landing landing = {still_lent, landed};
    packet_place(&packet->wire, buffer,
                 sim_config()->platform.rdma_write ? GRAIN_BLOCK : GRAIN_CACHE_LINE, &landing);
}

static void take_send(struct srd_packet *packet)
{
    struct srd_request *request = packet->request;
    if (!has_receive(request->target)) {
        starve(packet);
        return;
    }
    enum efa_status status = take_receive(request, &request->remote) ? EFA_OK : EFA_BAD_LOCAL_KEY;
    if (!status && request->length > request->remote.length)
        status = EFA_BAD_LOCAL_LENGTH;
    if (fault_hit(FAULT_ERROR, request->target->domain->end.site, FAULT_CALL_RECV))
        status = EFA_INTERNAL_ERROR;
    if (!status) {
        place(packet, &request->remote);
        return;
    }
    counters_of(request->back.from.site.rank)->errors++;
    complete_receive(request, status);
    finish(packet, status == EFA_BAD_LOCAL_LENGTH ? EFA_BAD_REMOTE_LENGTH : EFA_ABORTED);
}

/* Arrival. */

static enum efa_status find_target(struct srd_request *request)
{
    struct efa_qp *qp = qp_numbered(request->forth.to.nic, request->descriptor.queue_pair);
    if (request->work.fate == FATE_FAILS)
        return EFA_UNRESPONSIVE;
    if (!request->handle->references)
        return EFA_FLUSHED;
    if (!qp || qp->key != request->descriptor.queue_key || qp->state < IBV_QPS_RTR ||
        qp->state == IBV_QPS_ERR)
        return EFA_BAD_QUEUE_PAIR;
    request->target = qp;
    request->forth.to = request->back.from = qp->domain->end;
    return EFA_OK;
}

static enum efa_status check_remote_access(struct srd_request *request)
{
    const struct efa_qp *qp = request->target;
    bool writes = request->work.kind == FAULT_CALL_WRITE;
    if (!handle_for(qp->domain, request->forth.from.nic))
        return EFA_UNKNOWN_PEER;
    if (writes && request->descriptor.has_immediate &&
        qp->unsolicited_writes != request->initiator->unsolicited_writes)
        return EFA_FEATURE_MISMATCH;
    struct nic_buffer found = {.call = "a remote access"};
    if (!efa_region_resolve(qp->domain, request->descriptor.remote,
                            writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ, &found))
        return EFA_BAD_REMOTE_ADDRESS;
    request->remote = found;
    return EFA_OK;
}

static void arrived_at_target(struct srd_packet *packet)
{
    struct srd_request *request = packet->request;
    enum efa_status status = find_target(request);
    if (!status && request->work.kind != FAULT_CALL_SEND)
        status = check_remote_access(request);
    if (status || request->refused) {
        finish(packet, status);
    } else if (request->work.kind == FAULT_CALL_SEND) {
        take_send(packet);
    } else if (packet->type == SRD_READ_REQUEST) {
        request->requested = true;
        srd_enqueue(request->target, request);
        srd_packet_free(packet);
    } else if (packet->attempts) {
        announce_write(packet);
    } else {
        place(packet, &request->remote);
    }
}

static void give_up(struct sim_timer *timer)
{
    struct srd_packet *packet = SRD_PACKET(timer, wire.timer);
    srd_complete(packet->request,
                 packet->request->handle->answered ? EFA_UNRESPONSIVE : EFA_UNREACHABLE);
    srd_packet_free(packet);
}

/* The device has a status for a peer that does not answer, so in the end every request completes.
 */
static void lost(struct nic_packet *wire, bool silently)
{
    SRD_PACKET(wire, wire)->request->state =
        "has been lost in the network, and is being retried in vain";
    sim_timer_start(&wire->timer, silently ? SILENT_GIVE_UP_TIME : GIVE_UP_TIME, give_up);
}

static void arrived(struct nic_packet *wire)
{
    struct srd_packet *packet = SRD_PACKET(wire, wire);
    struct srd_request *request = packet->request;
    if (request->work.fate == FATE_VANISHES) {
        lost(wire, true);
        return;
    }
    if (wire->path == &request->forth) {
        arrived_at_target(packet);
        return;
    }
    request->handle->answered = true;
    if (packet->type == SRD_ACKNOWLEDGEMENT || request->done) {
        srd_complete(request, packet->status);
        srd_packet_free(packet);
    } else if (!buffer_registered(&request->local)) {
        finish(packet, EFA_BAD_LOCAL_KEY);
    } else {
        place(packet, &request->local);
    }
}

const struct nic_protocol srd_protocol = {arrived, lost};
