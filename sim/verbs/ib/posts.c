/* Posting work requests, and what is wrong with them. */
#include "sim/engine/events.h"
#include "sim/nic/counters.h"
#include "sim/verbs/ib/queues.h"

#include <stdlib.h>
#include <sys/param.h>

static const struct {
    const char *event;
    enum fault_call call;
    enum ibv_wc_opcode completion;
} operations[] = {
    [IBV_WR_RDMA_WRITE] = {"write posted", FAULT_CALL_WRITE, IBV_WC_RDMA_WRITE},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {"write posted", FAULT_CALL_WRITE, IBV_WC_RDMA_WRITE},
    [IBV_WR_SEND] = {"send posted", FAULT_CALL_SEND, IBV_WC_SEND},
    [IBV_WR_SEND_WITH_IMM] = {"send posted", FAULT_CALL_SEND, IBV_WC_SEND},
    [IBV_WR_RDMA_READ] = {"read posted", FAULT_CALL_READ, IBV_WC_RDMA_READ},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {"atomic posted", FAULT_CALL_WRITE, IBV_WC_COMP_SWAP},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {"atomic posted", FAULT_CALL_WRITE, IBV_WC_FETCH_ADD},
};

static size_t total_of(const struct ibv_sge *list, int count)
{
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += list[i].length;
    return total;
}

/* A bad key is found when the NIC comes to the request. */
static struct ib_request *request_new(struct ib_qp *qp, uint64_t id, const char *call,
                                      const struct ibv_sge *list, int count, unsigned access,
                                      size_t inline_bytes)
{
    struct ib_request *request = sim_alloc(sizeof *request + inline_bytes);
    request->wc.wr_id = id;
    request->qp = qp;
    request->buffer.call = call;
    for (const struct ibv_sge *piece = list; piece < list + count; piece++) {
        const char *wrong = NULL;
        if (inline_bytes) {
            request->buffer.segments[0].base = request->inline_bytes;
            request->buffer.count = 1;
            memcpy(request->inline_bytes + request->buffer.length, (void *)piece->addr,
                   piece->length);
            request->buffer.segments[0].length = request->buffer.length += piece->length;
        } else if (piece->length) {
            wrong = ib_reach(ib_region(piece->lkey, false), qp->ibv.pd, piece->addr, piece->length,
                             access, &request->buffer);
        }
        if (wrong)
            request->wc.status = ib_misuse(ib_rank_of(qp), IBV_WC_LOC_PROT_ERR, call,
                                           "a buffer does not fit its lkey: %s", wrong);
    }
    return request;
}

static void give_notice(struct ib_qp *qp)
{
    static const enum ibv_event_type harmless[] = {
        IBV_EVENT_COMM_EST,    IBV_EVENT_PORT_ACTIVE, IBV_EVENT_LID_CHANGE,
        IBV_EVENT_PKEY_CHANGE, IBV_EVENT_SM_CHANGE,   IBV_EVENT_CLIENT_REREGISTER,
        IBV_EVENT_GID_CHANGE};
    struct ib_context *context = qp->object.context;
    const struct fault *notice = fault_hit(FAULT_NOTICE, context->site, 0);
    if (!notice)
        return;
    enum ibv_event_type type = harmless[fault_random(notice, sizeof harmless / sizeof *harmless)];
    if (type == IBV_EVENT_COMM_EST)
        ib_raise_on(qp, type);
    else
        ib_raise(context, (struct ibv_async_event){{.port_num = qp->attr.port_num}, type}, NULL);
}

static void after_post(struct ib_qp *qp)
{
    give_notice(qp);
    if (qp->attr.qp_state == IBV_QPS_ERR) {
        ib_fail(qp);
    } else if (fault_hit(FAULT_QP_FATAL, qp->object.context->site, 0)) {
        ib_fail(qp);
        ib_raise_on(qp, IBV_EVENT_QP_FATAL);
    }
    sim_wake(ib_rank_of(qp));
}

#define SEND_MISUSE(error, ...) ib_misuse(ib_rank_of(qp), error, "ibv_post_send", __VA_ARGS__)
#define RECEIVE_MISUSE(error, ...) ib_misuse(ib_rank_of(qp), error, "ibv_post_recv", __VA_ARGS__)

static int check_send(const struct ib_qp *qp, const struct ibv_send_wr *wr)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    if (wr->opcode > IBV_WR_ATOMIC_FETCH_AND_ADD)
        sim_fail(SIM_UNSUPPORTED, "it posts opcode %u, which the simulated device lacks",
                 wr->opcode);
    if (qp->attr.qp_state < IBV_QPS_RTS)
        return SEND_MISUSE(EINVAL, "the queue pair is not yet ready to send");
    if (qp->send.posted - qp->send.polled >= cap->max_send_wr)
        return SEND_MISUSE(ENOMEM, "the send queue is full: a slot is free only once its own or a "
                                   "later completion has been polled");
    if (wr->num_sge < 0 || (uint32_t)wr->num_sge > cap->max_send_sge)
        return SEND_MISUSE(EINVAL, "num_sge is beyond max_send_sge");
    size_t length = total_of(wr->sg_list, wr->num_sge);
    bool asks = ib_asks_for_bytes(wr->opcode);
    if (asks && qp->ibv.qp_type == IBV_QPT_UC)
        return SEND_MISUSE(EINVAL, "an unreliable connection has no reads or atomics");
    if (wr->opcode > IBV_WR_RDMA_READ && length != sizeof(uint64_t))
        return SEND_MISUSE(EINVAL, "an atomic needs a buffer of 8 bytes");
    if (wr->send_flags & IBV_SEND_INLINE && !asks && length > cap->max_inline_data)
        return SEND_MISUSE(ENOMEM, "the inline data is beyond max_inline_data");
    return fault_hit(FAULT_FAIL, qp->object.context->site, operations[wr->opcode].call) ? ENOMEM
                                                                                        : 0;
}

static void post_send(struct ib_qp *qp, const struct ibv_send_wr *wr)
{
    const struct nic_end *end = &qp->object.context->device->end;
    struct nic_counters *counters = counters_of(end->site.rank);
    size_t length = total_of(wr->sg_list, wr->num_sge);
    bool asks = ib_asks_for_bytes(wr->opcode);
    struct ib_request *request = request_new(
        qp, wr->wr_id, "ibv_post_send", wr->sg_list, wr->num_sge, asks ? IBV_ACCESS_LOCAL_WRITE : 0,
        wr->send_flags & IBV_SEND_INLINE && !asks ? length : 0);
    if (length > IB_MESSAGE_BYTES)
        request->wc.status = SEND_MISUSE(IBV_WC_LOC_LEN_ERR, "the message is beyond max_msg_sz");
    request->serial = ++qp->send.posted;
    request->wr = *wr;
    request->wc.opcode = operations[wr->opcode].completion;
    request->wc.byte_len = length;
    request->work = (struct nic_work){operations[wr->opcode].call, end->site};
    work_accept(&request->work, end->nic, length);
    if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        counters->largest_immediate_bytes = MAX(counters->largest_immediate_bytes, length);
    sim_record(&(struct sim_event){operations[wr->opcode].event, end->site.rank,
                                   qp->has_route ? qp->path.to.site.rank : -1, end->nic->index,
                                   .bytes = length});
    STAILQ_INSERT_TAIL(&qp->send.queue, request, entry);
    if (qp->attr.qp_state == IBV_QPS_RTS)
        ib_transmit(qp, request);
    faults_step();
}

int ib_post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **failed)
{
    sim_preempt();
    sim_spend((sim_time)(sim_config()->platform.message_overhead_us * SIM_US));
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_post_send");
    int error = 0;
    for (; wr && !(error = check_send(qp, wr)); wr = wr->next)
        post_send(qp, wr);
    if (error)
        *failed = wr;
    after_post(qp);
    return error;
}

static int check_receive(const struct ib_qp *qp, const struct ibv_recv_wr *wr)
{
    if (qp->attr.qp_state == IBV_QPS_RESET)
        return RECEIVE_MISUSE(EINVAL, "the queue pair is in its reset state");
    if (qp->receive.posted >= qp->attr.cap.max_recv_wr)
        return RECEIVE_MISUSE(ENOMEM, "the receive queue is full");
    if (wr->num_sge < 0 || (uint32_t)wr->num_sge > qp->attr.cap.max_recv_sge)
        return RECEIVE_MISUSE(EINVAL, "num_sge is beyond max_recv_sge");
    return fault_hit(FAULT_FAIL, qp->object.context->site, FAULT_CALL_RECV) ? ENOMEM : 0;
}

int ib_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **failed)
{
    sim_preempt();
    sim_spend(50);
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_post_recv");
    struct nic_counters *counters = counters_of(ib_rank_of(qp));
    int error = 0;
    for (; wr && !(error = check_receive(qp, wr)); wr = wr->next) {
        struct ib_request *request = request_new(qp, wr->wr_id, "ibv_post_recv", wr->sg_list,
                                                 wr->num_sge, IBV_ACCESS_LOCAL_WRITE, 0);
        if (fault_hit(FAULT_ERROR, qp->object.context->site, FAULT_CALL_RECV))
            request->wc.status = IBV_WC_LOC_PROT_ERR;
        STAILQ_INSERT_TAIL(&qp->receive.queue, request, entry);
        qp->receive.posted++;
        counters->posted_receives++;
        counters->peak_posted_receives =
            MAX(counters->peak_posted_receives, counters->posted_receives);
    }
    if (error)
        *failed = wr;
    after_post(qp);
    return error;
}
