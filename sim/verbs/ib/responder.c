/* The receiving side of a connection, which works whether or not its owner is in a call. */
#include "sim/nic/counters.h"
#include "sim/verbs/ib/packet.h"

#include <stdlib.h>
#include <sys/param.h>

static void work_through(struct ib_qp *qp);

static bool is_reliable(const struct ib_qp *qp)
{
    return qp->ibv.qp_type == IBV_QPT_RC;
}

static bool is_send(const struct ib_packet *packet)
{
    return packet->wr.opcode == IBV_WR_SEND || packet->wr.opcode == IBV_WR_SEND_WITH_IMM;
}

static bool has_immediate(const struct ib_packet *packet)
{
    return packet->wr.opcode == IBV_WR_SEND_WITH_IMM ||
           packet->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* min_rnr_timer counts 10, 20, 30, 40, 60, 80, 120 us and so on, and 0 comes last. */
static sim_time not_ready_for(unsigned code)
{
    code = code % 32 ?: 32;
    return code == 1 ? 10 * SIM_US : (code % 2 ? 15 : 10) * SIM_US << code / 2;
}

static void reply(const struct ib_packet *to, enum ib_packet_kind kind, enum ibv_wc_status status)
{
    struct ib_qp *qp = to->to;
    if (!is_reliable(qp))
        return;
    struct ib_packet *packet = ib_packet_new(qp, kind, qp->receive.psn, 0, &to->work);
    packet->status = status;
    packet->wait = not_ready_for(qp->attr.min_rnr_timer);
    qp->receive.has_refused |= kind != PACKET_ACKNOWLEDGEMENT;
    packet_signal(&packet->nic);
}

static void finish_receive(struct ib_qp *qp, const struct ib_packet *packet,
                           enum ibv_wc_status status)
{
    struct ib_request *request = STAILQ_FIRST(&qp->receive.queue);
    STAILQ_REMOVE_HEAD(&qp->receive.queue, entry);
    counters_of(ib_rank_of(qp))->posted_receives--;
    request->wc.opcode = is_send(packet) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    request->wc.byte_len = packet->total;
    request->wc.wc_flags = has_immediate(packet) ? IBV_WC_WITH_IMM : 0;
    request->wc.imm_data = has_immediate(packet) ? packet->wr.imm_data : 0;
    ib_complete(request, status);
}

/* An unreliable connection only drops the packet. */
static void refuse(const struct ib_packet *packet, enum ibv_wc_status status)
{
    if (!is_reliable(packet->to))
        return;
    reply(packet, PACKET_REFUSAL, status);
    ib_fail(packet->to);
    ib_raise_on(packet->to,
                status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
}

/* An empty message needs no key. A region that its owner has closed is no fault of the peer's. */
static bool reach(struct ib_packet *packet, uint64_t address, uint32_t key, unsigned access)
{
    struct ib_qp *qp = packet->to;
    const struct ib_mr *mr = ib_region(key, true);
    const char *wrong =
        access & ~qp->attr.qp_access_flags ? "the peer's queue pair does not allow that access"
        : packet->total ? ib_reach(mr, qp->ibv.pd, address, packet->total, access, &packet->landing)
                        : NULL;
    packet->is_relaxed = mr && mr->access & IBV_ACCESS_RELAXED_ORDERING;
    packet->landing.call = "ibv_reg_mr";
    if (wrong && !(mr && mr->memory.closed))
        ib_misuse(packet->work.site.rank, 0, "ibv_post_send", "the peer refuses its rkey: %s",
                  wrong);
    if (wrong)
        refuse(packet, IBV_WC_REM_ACCESS_ERR);
    return !wrong;
}

static void advance(struct ib_qp *qp, const struct ib_packet *packet, size_t bytes)
{
    qp->receive.psn = packet->psn + psn_count(bytes, packet->mtu);
    qp->receive.has_refused = false;
}

static void answer_read(struct ib_packet *request, bool again)
{
    if (!reach(request, request->wr.wr.rdma.remote_addr, request->wr.wr.rdma.rkey,
               IBV_ACCESS_REMOTE_READ))
        return;
    size_t offset = 0;
    do {
        size_t length = MIN(request->total - offset, IB_PACKET_BYTES);
        struct ib_packet *packet =
            ib_packet_new(request->to, PACKET_ANSWER, request->psn, length, &request->work);
        packet->nic.offset = offset;
        buffer_read(&request->landing, offset, packet->bytes, length);
        packet_send(&packet->nic);
        offset += length;
    } while (offset < request->total);
    if (!again)
        advance(request->to, request, request->total);
}

static void answer_atomic(struct ib_packet *request, bool again)
{
    struct ib_qp *qp = request->to;
    const typeof(request->wr.wr.atomic) *atomic = &request->wr.wr.atomic;
    uint64_t *old = &qp->receive.last_atomic;
    if (atomic->remote_addr % sizeof *old) {
        ib_misuse(request->work.site.rank, 0, "ibv_post_send", "an atomic's address is unaligned");
        refuse(request, IBV_WC_REM_INV_REQ_ERR);
        return;
    }
    if (!again && !reach(request, atomic->remote_addr, atomic->rkey, IBV_ACCESS_REMOTE_ATOMIC))
        return;
    if (!again) {
        buffer_read(&request->landing, 0, old, sizeof *old);
        uint64_t value = request->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD
                             ? *old + atomic->compare_add
                         : *old == atomic->compare_add ? atomic->swap
                                                       : *old;
        buffer_write(&request->landing, 0, &value, sizeof value);
        sim_wake(ib_rank_of(qp));
        advance(qp, request, sizeof value);
    }
    struct ib_packet *packet =
        ib_packet_new(qp, PACKET_ANSWER, request->psn, sizeof *old, &request->work);
    memcpy(packet->bytes, old, sizeof *old);
    packet_send(&packet->nic);
}

static bool still_lent(const struct nic_packet *nic)
{
    const struct ib_packet *packet = SIM_CONTAINER(nic, struct ib_packet, nic);
    return packet->life == packet->to->life && packet->to->attr.qp_state != IBV_QPS_ERR;
}

static void landed(struct nic_packet *nic, bool whole)
{
    struct ib_packet *packet = SIM_CONTAINER(nic, struct ib_packet, nic);
    struct ib_qp *qp = packet->to;
    if (whole) {
        advance(qp, packet, nic->length);
        if (packet_is_last(packet) && (is_send(packet) || has_immediate(packet)))
            finish_receive(qp, packet, IBV_WC_SUCCESS);
        if (packet_is_last(packet))
            reply(packet, PACKET_ACKNOWLEDGEMENT, 0);
    } else if (still_lent(nic)) {
        refuse(packet, IBV_WC_REM_ACCESS_ERR);
    }
    bool resumes = nic->placement.torn;
    qp->receive.placing = false;
    free(packet);
    if (resumes)
        work_through(qp);
}

static bool has_receive(struct ib_packet *packet)
{
    struct ib_qp *qp = packet->to;
    const struct ib_request *receive = STAILQ_FIRST(&qp->receive.queue);
    if (!receive) {
        reply(packet, PACKET_NOT_READY, 0);
        return false;
    }
    enum ibv_wc_status status = receive->wc.status;
    if (is_send(packet) && !status) {
        packet->landing = receive->buffer;
        status = !buffer_registered(&receive->buffer)     ? IBV_WC_LOC_PROT_ERR
                 : packet->total > receive->buffer.length ? IBV_WC_LOC_LEN_ERR
                                                          : IBV_WC_SUCCESS;
    }
    if (!status)
        return true;
    reply(packet, PACKET_REFUSAL,
          status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
    finish_receive(qp, packet, status);
    ib_fail(qp);
    return false;
}

static bool is_in_turn(struct ib_packet *packet)
{
    struct ib_qp *qp = packet->to;
    int32_t lead = psn_after(packet->psn, qp->receive.psn);
    if (!is_reliable(qp))
        return !lead || !packet->nic.offset;
    if (lead > 0 && !qp->receive.has_refused)
        reply(packet, PACKET_OUT_OF_SEQUENCE, 0);
    if (lead > 0)
        return false;
    if (packet->wr.opcode == IBV_WR_RDMA_READ)
        answer_read(packet, lead);
    else if (ib_asks_for_bytes(packet->wr.opcode))
        answer_atomic(packet, lead);
    else if (lead && packet_is_last(packet))
        reply(packet, PACKET_ACKNOWLEDGEMENT, 0);
    return !lead && !ib_asks_for_bytes(packet->wr.opcode);
}

/* Whether its bytes are to be placed. */
static bool admit(struct ib_packet *packet)
{
    enum ibv_mtu own = packet->to->attr.path_mtu;
    if (!still_lent(&packet->nic) || !is_in_turn(packet))
        return false;
    if (packet->mtu != own && packet->total > 128U << MIN(packet->mtu, own)) {
        ib_misuse(packet->work.site.rank, 0, "ibv_modify_qp", "the two ends differ in path_mtu");
        refuse(packet, IBV_WC_REM_INV_REQ_ERR);
        return false;
    }
    if (is_send(packet))
        return has_receive(packet);
    return (!has_immediate(packet) || !packet_is_last(packet) || has_receive(packet)) &&
           reach(packet, packet->wr.wr.rdma.remote_addr, packet->wr.wr.rdma.rkey,
                 IBV_ACCESS_REMOTE_WRITE);
}

/* Without relaxed ordering, the bytes of one MTU show in order. NCCL's adverts rely on that. */
static void place(struct ib_packet *packet)
{
    static const struct nic_landing landing = {still_lent, landed};
    if (packet->is_relaxed || psn_count(packet->total, packet->mtu) > 1) {
        packet_place(&packet->nic, &packet->landing, GRAIN_BLOCK, &landing);
        return;
    }
    buffer_write(&packet->landing, 0, packet->bytes, packet->nic.length);
    sim_wake(ib_rank_of(packet->to));
    landed(&packet->nic, true);
}

static void work_through(struct ib_qp *qp)
{
    for (struct ib_packet *packet;
         !qp->receive.placing && (packet = STAILQ_FIRST(&qp->receive.inbox));) {
        STAILQ_REMOVE_HEAD(&qp->receive.inbox, entry);
        qp->receive.placing = admit(packet);
        if (qp->receive.placing)
            place(packet);
        else
            free(packet);
    }
}

void responder_hear(struct ib_packet *packet)
{
    STAILQ_INSERT_TAIL(&packet->to->receive.inbox, packet, entry);
    work_through(packet->to);
}
