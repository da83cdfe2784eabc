/* A work request's packets and its completion. */
#include "sim/engine/events.h"
#include "sim/nic/counters.h"
#include "sim/verbs/device/srd.h"

#include <stdlib.h>

enum {
    PIECE = 256 << 10,
    NIC_WINDOW = 2 * PIECE,
};

struct srd_packet *srd_packet_new(struct srd_request *request, enum srd_packet_type type,
                                  size_t length)
{
    struct srd_packet *packet = sim_resize(NULL, sizeof *packet + length);
    bool returns = type == SRD_READ_RESPONSE || type == SRD_ACKNOWLEDGEMENT;
    *packet = (struct srd_packet){
        .wire = {.path = returns ? &request->back : &request->forth,
                 .work = &request->work,
                 .acknowledges = type == SRD_ACKNOWLEDGEMENT,
                 .carries_data = type == SRD_DATA || type == SRD_READ_RESPONSE,
                 .bytes = packet->bytes,
                 .length = length},
        .type = type,
        .request = request,
    };
    request->references++;
    return packet;
}

void srd_request_release(struct srd_request *request)
{
    if (!--request->references)
        free(request);
}

void srd_packet_free(struct srd_packet *packet)
{
    srd_request_release(packet->request);
    free(packet);
}

static struct sim_event event_of(const struct srd_request *request, const char *what,
                                 bool at_target)
{
    const struct nic_path *path = at_target ? &request->back : &request->forth;
    return (struct sim_event){.what = what,
                              .rank = path->from.site.rank,
                              .peer = path->to.site.rank,
                              .nic = path->from.nic->index,
                              .bytes = request->length,
                              .detail = request->descriptor.immediate};
}

void srd_record(const struct srd_request *request, const char *what, bool at_target)
{
    struct sim_event event = event_of(request, what, at_target);
    sim_record(&event);
}

static const char *const outcomes[] = {
    [EFA_OK] = "completed",
    [EFA_FLUSHED] = "its address handle was destroyed",
    [EFA_UNSUPPORTED_OPERATION] = "the device lacks the operation",
    [EFA_BAD_HANDLE] = "its address handle is not valid",
    [EFA_BAD_LOCAL_KEY] = "its local key or address is not valid",
    [EFA_BAD_LOCAL_LENGTH] = "it is longer than the device allows",
    [EFA_BAD_REMOTE_ADDRESS] = "the remote key or address is not valid",
    [EFA_ABORTED] = "the peer's receive failed",
    [EFA_BAD_QUEUE_PAIR] = "the peer's queue pair is gone",
    [EFA_NOT_READY] = "the receiver was not ready",
    [EFA_BAD_REMOTE_LENGTH] = "the receive is too short",
    [EFA_UNRESPONSIVE] = "the peer stopped answering",
    [EFA_UNKNOWN_PEER] = "the target has no address handle for the initiator",
    [EFA_UNREACHABLE] = "the peer never answered",
    [EFA_FEATURE_MISMATCH] = "only one side takes unsolicited writes",
};

void srd_complete(struct srd_request *request, enum efa_status status)
{
    struct efa_qp *qp = request->initiator;
    if (request->done)
        return;
    request->done = true;
    TAILQ_REMOVE(&qp->outstanding, request, outstanding_entry);
    qp->outstanding_count--;
    if (!qp->destroyed) {
        struct sim_event event = event_of(request, outcomes[status], false);
        /* The provider itself retries what found the receiver not ready, as a NIC would. */
        if (status == EFA_NOT_READY)
            counters_of(event.rank)->nic_bytes[event.nic] -= request->length;
        event.fault = status && status != EFA_NOT_READY;
        sim_record(&event);
        counters_of(event.rank)->errors += event.fault;
        efa_cq_write(qp->send_cq, (struct efa_completion){.id = request->descriptor.id,
                                                          .status = status,
                                                          .queue = EFA_SEND_QUEUE,
                                                          .opcode = request->descriptor.opcode,
                                                          .queue_pair = qp->number});
    }
    srd_request_release(request);
}

void srd_acknowledge(struct srd_request *request, enum efa_status status)
{
    struct srd_packet *packet = srd_packet_new(request, SRD_ACKNOWLEDGEMENT, 0);
    packet->status = status;
    request->state = "waits for its acknowledgement";
    packet_signal(&packet->wire);
}

static void left_nic(struct sim_transfer *transfer)
{
    const struct srd_packet *packet = SRD_PACKET(transfer, wire.transfer);
    struct efa_qp *qp =
        packet->type == SRD_READ_RESPONSE ? packet->request->target : packet->request->initiator;
    qp->bytes_at_nic -= packet->wire.length;
    srd_pump(qp);
}

/* Pieces end on 128-byte boundaries of the memory in which they land. */
static void send_piece(struct efa_qp *qp, struct srd_request *request)
{
    const struct efa_send_descriptor *descriptor = &request->descriptor;
    uint64_t landing = request->requested ? descriptor->local.address : descriptor->remote.address;
    size_t length = request->length - request->sent;
    if (length > PIECE)
        length = PIECE - (landing + request->sent) % GRAIN_BLOCK;
    struct srd_packet *packet =
        srd_packet_new(request, request->requested ? SRD_READ_RESPONSE : SRD_DATA, length);
    packet->wire.offset = request->sent;
    buffer_read(request->requested ? &request->remote : &request->local, request->sent,
                packet->bytes, length);
    request->sent += length;
    if (length > EFA_PACKET_BYTES) {
        qp->bytes_at_nic += length;
        packet->wire.transfer.sent = left_nic;
    }
    packet_send(&packet->wire);
}

/* Whether the request has more to send. */
static bool send_next(struct efa_qp *qp, struct srd_request *request)
{
    if (request->done)
        return false;
    if (request->requested && (qp->destroyed || !buffer_registered(&request->remote))) {
        srd_acknowledge(request, qp->destroyed ? EFA_BAD_QUEUE_PAIR : EFA_BAD_REMOTE_ADDRESS);
    } else if (!buffer_registered(&request->local)) {
        srd_complete(request, EFA_BAD_LOCAL_KEY);
    } else if (request->work.kind == FAULT_CALL_READ && !request->requested) {
        packet_send(&srd_packet_new(request, SRD_READ_REQUEST, 0)->wire);
    } else {
        send_piece(qp, request);
        return request->sent < request->length;
    }
    return false;
}

void srd_pump(struct efa_qp *qp)
{
    struct srd_request *request;
    while ((request = TAILQ_FIRST(&qp->outbox)) &&
           (qp->bytes_at_nic < NIC_WINDOW || qp->destroyed)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the one before has left the list */
        if (send_next(qp, request))
            continue;
        TAILQ_REMOVE(&qp->outbox, request, outbox_entry);
        srd_request_release(request);
    }
}

void srd_enqueue(struct efa_qp *qp, struct srd_request *request)
{
    request->references++;
    TAILQ_INSERT_TAIL(&qp->outbox, request, outbox_entry);
    srd_pump(qp);
}
