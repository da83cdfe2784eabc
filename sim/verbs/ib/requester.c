/* The send queue's side of a connection. It goes back to its oldest request after a loss. Bytes are
 * read as their packet goes out, and so again for each try. */
#include "sim/verbs/ib/packet.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    DOORBELL_NS = 100,
    FOR_EVER = 7 /* as rnr_retry */
};

static void transmit(struct ib_qp *qp);

static void start_now(struct sim_timer *timer)
{
    transmit(SIM_CONTAINER(timer, struct ib_qp, send.start));
}

static uint32_t end_of(const struct ib_request *request)
{
    return request->psn + psn_count(request->wc.byte_len, request->qp->attr.path_mtu);
}

static void finish_oldest(struct ib_qp *qp, enum ibv_wc_status status)
{
    struct ib_request *request = STAILQ_FIRST(&qp->send.queue);
    STAILQ_REMOVE_HEAD(&qp->send.queue, entry);
    if (qp->send.next == request) {
        qp->send.next = STAILQ_FIRST(&qp->send.queue);
        qp->send.offset = 0;
    }
    ib_complete(request, status);
    if (status)
        ib_fail(qp);
}

static void go_back(struct ib_qp *qp, sim_time delay)
{
    qp->send.next = STAILQ_FIRST(&qp->send.queue);
    qp->send.offset = 0;
    sim_timer_stop(&qp->send.time_out);
    sim_timer_start(&qp->send.start, delay, start_now);
}

static void retry(struct ib_qp *qp)
{
    if (qp->send.retries++ < qp->attr.retry_cnt)
        go_back(qp, 0);
    else
        finish_oldest(qp, IBV_WC_RETRY_EXC_ERR);
}

static void time_out(struct sim_timer *timer)
{
    retry(SIM_CONTAINER(timer, struct ib_qp, send.time_out));
}

/* The timer runs while the whole of the oldest request is out. */
static void watch(struct ib_qp *qp, bool afresh)
{
    struct ib_request *oldest = STAILQ_FIRST(&qp->send.queue);
    if (!oldest || oldest == qp->send.next || !qp->attr.timeout)
        sim_timer_stop(&qp->send.time_out);
    else if (afresh || !sim_timer_running(&qp->send.time_out))
        sim_timer_start(&qp->send.time_out, (sim_time)4096 << qp->attr.timeout % 32, time_out);
}

static void acknowledge(struct ib_qp *qp, uint32_t psn)
{
    bool advances = psn_after(psn, qp->send.acknowledged_psn) > 0;
    if (advances)
        qp->send.acknowledged_psn = psn;
    for (struct ib_request *oldest;
         (oldest = STAILQ_FIRST(&qp->send.queue)) &&
         (ib_asks_for_bytes(oldest->wr.opcode)
              ? oldest->has_answer
              : psn_after(qp->send.acknowledged_psn, end_of(oldest)) >= 0);
         advances = true)
        finish_oldest(qp, oldest->work.fate == FATE_ARRIVES_BUT_FAILS ? IBV_WC_RETRY_EXC_ERR
                                                                      : IBV_WC_SUCCESS);
    if (advances)
        qp->send.retries = qp->send.rnr_retries = 0;
    watch(qp, advances);
}

static void sent(struct sim_transfer *transfer)
{
    struct ib_packet *packet = SIM_CONTAINER(transfer, struct ib_packet, nic.transfer);
    struct ib_qp *qp = packet->from;
    qp->send.transmitting = false;
    if (qp->ibv.qp_type == IBV_QPT_UC && packet->life == qp->life)
        acknowledge(qp, qp->send.sent_psn);
    watch(qp, false);
    transmit(qp);
}

static bool awaits_answers(const struct ib_qp *qp, const struct ib_request *request)
{
    bool fenced = request->wr.send_flags & IBV_SEND_FENCE;
    if (!fenced && !ib_asks_for_bytes(request->wr.opcode))
        return false;
    unsigned open = 0;
    for (const struct ib_request *earlier = STAILQ_FIRST(&qp->send.queue); earlier != request;
         earlier = STAILQ_NEXT(earlier, entry))
        open += ib_asks_for_bytes(earlier->wr.opcode) && !earlier->has_answer;
    return open >= (fenced ? 1 : MAX(qp->attr.max_rd_atomic, 1U));
}

static void send_packet(struct ib_qp *qp, struct ib_request *request)
{
    enum ibv_mtu mtu = qp->attr.path_mtu;
    size_t total = request->wc.byte_len, offset = qp->send.offset;
    size_t length =
        ib_asks_for_bytes(request->wr.opcode) ? 0 : MIN(total - offset, IB_PACKET_BYTES);
    uint32_t psn = request->psn + (offset ? psn_count(offset, mtu) : 0);
    struct ib_packet *packet = ib_packet_new(qp, PACKET_REQUEST, psn, length, &request->work);
    packet->wr = request->wr;
    packet->total = total;
    packet->nic.offset = offset;
    packet->nic.transfer.sent = sent;
    buffer_read(&request->buffer, offset, packet->bytes, length);
    if (request->work.fate == FATE_VANISHES) {
        request->work.fate = FATE_NORMAL;
        packet->number = 0;
    }
    bool last = packet_is_last(packet);
    uint32_t end = last ? end_of(request) : psn + psn_count(length, mtu);
    if (psn_after(end, qp->send.sent_psn) > 0)
        qp->send.sent_psn = end;
    qp->send.offset = last ? 0 : offset + length;
    qp->send.next = last ? STAILQ_NEXT(request, entry) : request;
    qp->send.transmitting = true;
    packet_send(&packet->nic);
}

static void transmit(struct ib_qp *qp)
{
    struct ib_request *request = qp->send.next;
    if (!request || qp->send.transmitting || sim_timer_running(&qp->send.start) ||
        awaits_answers(qp, request))
        return;
    enum ibv_wc_status status = request->work.fate == FATE_FAILS       ? IBV_WC_RETRY_EXC_ERR
                                : !buffer_registered(&request->buffer) ? IBV_WC_LOC_PROT_ERR
                                                                       : request->wc.status;
    if (!status)
        send_packet(qp, request);
    else if (request == STAILQ_FIRST(&qp->send.queue))
        finish_oldest(qp, status);
}

void ib_transmit(struct ib_qp *qp, struct ib_request *request)
{
    request->psn = qp->send.next_psn;
    qp->send.next_psn = end_of(request);
    if (qp->send.next)
        return;
    qp->send.next = request;
    qp->send.offset = 0;
    if (!sim_timer_running(&qp->send.start))
        sim_timer_start(&qp->send.start, sim_ahead() + DOORBELL_NS, start_now);
}

static void take_answer(struct ib_qp *qp, const struct ib_packet *packet)
{
    struct ib_request *request = STAILQ_FIRST(&qp->send.queue);
    if (!request || !ib_asks_for_bytes(request->wr.opcode) || request->psn != packet->psn ||
        request->answered != packet->nic.offset ||
        packet->nic.length > request->buffer.length - request->answered)
        return;
    if (!buffer_registered(&request->buffer)) {
        finish_oldest(qp, IBV_WC_LOC_PROT_ERR);
        return;
    }
    buffer_write(&request->buffer, request->answered, packet->bytes, packet->nic.length);
    request->answered += packet->nic.length;
    request->has_answer = request->answered == request->buffer.length;
    watch(qp, true);
    acknowledge(qp, packet->psn);
}

static void heed(struct ib_qp *qp, const struct ib_packet *packet)
{
    if (packet->kind == PACKET_ANSWER) {
        take_answer(qp, packet);
    } else if (packet->kind == PACKET_ACKNOWLEDGEMENT || STAILQ_EMPTY(&qp->send.queue) ||
               psn_after(packet->psn, qp->send.acknowledged_psn) < 0) {
        return;
    } else if (packet->kind == PACKET_OUT_OF_SEQUENCE) {
        retry(qp);
    } else if (packet->kind == PACKET_REFUSAL) {
        finish_oldest(qp, packet->status);
    } else if (qp->attr.rnr_retry == FOR_EVER || qp->send.rnr_retries++ < qp->attr.rnr_retry) {
        qp->send.retries = 0;
        go_back(qp, packet->wait);
    } else {
        finish_oldest(qp, IBV_WC_RNR_RETRY_EXC_ERR);
    }
}

void requester_hear(struct ib_packet *packet)
{
    struct ib_qp *qp = packet->to;
    if (qp->attr.qp_state == IBV_QPS_RTS && psn_after(packet->psn, qp->send.sent_psn) <= 0) {
        acknowledge(qp, packet->psn);
        heed(qp, packet);
        transmit(qp);
    }
    free(packet);
}
