/* Making queue pairs, and moving them from state to state. */
#include "sim/engine/keep.h"
#include "sim/nic/counters.h"
#include "sim/verbs/ib/queues.h"
#include "sim/verbs/sizes.h"

#include <sys/param.h>

/* How long Linux waits for an Ethernet neighbour's address. */
#define RESOLUTION_TIME_OUT SIM_SECOND

#define MISUSE(...) ib_misuse(ib_rank_of(qp), EINVAL, "ibv_modify_qp", __VA_ARGS__)

static _Noreturn void lacks(void)
{
    sim_fail(SIM_UNSUPPORTED,
             "it uses extended queues, shared receive queues, completion events or datagrams, and "
             "the simulated device has only plain RC and UC queue pairs");
}

void ib_refuse_extensions(struct verbs_context *context)
{
    context->create_cq_ex = (void *)lacks;
    context->create_qp_ex = (void *)lacks;
    context->create_srq_ex = (void *)lacks;
    context->context.ops.req_notify_cq = (void *)lacks;
}

static struct ibv_qp *fake_ibv_create_qp(struct ibv_pd *handle, struct ibv_qp_init_attr *wish)
{
    struct ib_pd *pd = ib_find(handle, IB_PD, "ibv_create_qp");
    struct ib_cq *sends = ib_find(wish->send_cq, IB_CQ, "ibv_create_qp");
    struct ib_cq *receives = ib_find(wish->recv_cq, IB_CQ, "ibv_create_qp");
    struct ib_context *context = pd->object.context;
    const struct ibv_qp_cap *cap = &wish->cap;
    if (wish->srq || (wish->qp_type != IBV_QPT_RC && wish->qp_type != IBV_QPT_UC) ||
        MAX(cap->max_send_sge, cap->max_recv_sge) > NIC_SEGMENTS)
        lacks();
    if (sends->object.context != context || receives->object.context != context)
        return ib_refuse(ib_misuse(context->site.rank, EINVAL, "ibv_create_qp",
                                   "a completion queue is of another device context"));
    int error = ib_command(context, FAULT_CALL_ENDPOINT);
    if (error || MAX(cap->max_send_wr, cap->max_recv_wr) > IB_QUEUE_DEPTH ||
        cap->max_inline_data > IB_INLINE_BYTES)
        return ib_refuse(error ? error : EINVAL);
    struct ib_qp *qp = keep(sizeof *qp);
    qp->ibv = (struct ibv_qp){handle->context, wish->qp_context, handle,
                              wish->send_cq,   wish->recv_cq,    .qp_type = wish->qp_type};
    /* As mlx5 rounds them. */
    wish->cap.max_send_wr = cap->max_send_wr ? power_of_two_above(cap->max_send_wr) : 0;
    wish->cap.max_recv_wr = cap->max_recv_wr ? power_of_two_above(cap->max_recv_wr) : 0;
    qp->attr.cap = *cap;
    qp->signals_all = wish->sq_sig_all;
    STAILQ_INIT(&qp->send.queue);
    STAILQ_INIT(&qp->receive.queue);
    STAILQ_INIT(&qp->receive.inbox);
    ib_open(&qp->object, IB_QP, context, &qp->ibv);
    ib_give_number(qp);
    pd->object.users++;
    sends->object.users++;
    receives->object.users++;
    counters_of(context->site.rank)->live_endpoints++;
    return &qp->ibv;
}

static int fake_ibv_destroy_qp(struct ibv_qp *handle)
{
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_destroy_qp");
    ib_discard(qp);
    ib_close(&qp->object, "ibv_destroy_qp");
    SIM_CONTAINER(handle->pd, struct ib_pd, ibv)->object.users--;
    SIM_CONTAINER(handle->send_cq, struct ib_cq, ibv)->object.users--;
    SIM_CONTAINER(handle->recv_cq, struct ib_cq, ibv)->object.users--;
    counters_of(ib_rank_of(qp))->live_endpoints--;
    return 0;
}

enum {
    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    LATER = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
};

/* The specification's table, without alternate paths and draining. Any state may go to reset or
 * error, with no attribute. */
static const struct {
    enum ibv_qp_state from, to;
    unsigned required, optional;
} moves[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, PLACE},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE},
    {IBV_QPS_INIT, IBV_QPS_RTR, PEER | RESPONDER, PLACE & ~IBV_QP_PORT},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | REQUESTER, LATER},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, LATER},
};

static int check_move(const struct ib_qp *qp, enum ibv_qp_state to, unsigned mask)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    enum ibv_qp_state from = qp->attr.qp_state;
    if (to == IBV_QPS_SQD || mask & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT))
        sim_fail(SIM_UNSUPPORTED, "it drains a queue pair, limits its rate or gives it a second "
                                  "path, which the simulated device cannot");
    if (to > IBV_QPS_ERR)
        return MISUSE("there is no such state");
    bool exists = to == IBV_QPS_RESET || to == IBV_QPS_ERR;
    unsigned required = 0, optional = 0;
    unsigned kept = qp->ibv.qp_type == IBV_QPT_UC ? ~(unsigned)(RESPONDER | REQUESTER) : ~0U;
    for (size_t i = 0; i < sizeof moves / sizeof *moves; i++)
        if (moves[i].from == from && moves[i].to == to) {
            exists = true;
            required = moves[i].required & kept;
            optional = moves[i].optional & kept;
        }
    /* The NIC may have failed it unknown to the caller. */
    if (!exists)
        return from == IBV_QPS_ERR && qp->ibv.state != from
                   ? EINVAL
                   : MISUSE("no move leads from %s to %s", names[from], names[to]);
    if (required & ~mask)
        return MISUSE("the move to %s needs the attributes %#x too", names[to], required & ~mask);
    mask &= ~(required | optional | IBV_QP_STATE);
    return mask ? MISUSE("the move to %s does not take the attributes %#x", names[to], mask) : 0;
}

static int check_values(const struct ib_qp *qp, const struct ibv_qp_attr *wish, unsigned mask)
{
    if (mask & IBV_QP_PORT && !port_exists(qp->object.context->device, wish->port_num))
        return MISUSE("the device has no port %d", wish->port_num);
    if (mask & IBV_QP_PKEY_INDEX && wish->pkey_index)
        return MISUSE("pkey_index is beyond the port's table");
    if (mask & IBV_QP_PATH_MTU && (wish->path_mtu < IBV_MTU_256 || wish->path_mtu > IBV_MTU_4096))
        return MISUSE("path_mtu is no MTU");
    if ((mask & IBV_QP_MAX_QP_RD_ATOMIC && wish->max_rd_atomic > IB_READS) ||
        (mask & IBV_QP_MAX_DEST_RD_ATOMIC && wish->max_dest_rd_atomic > IB_READS))
        return MISUSE("it asks for more outstanding reads than the device has");
    return 0;
}

/* Finds the NIC at the address. May switch. */
static int resolve(struct ib_qp *qp, const struct ibv_ah_attr *address, const struct sim_nic **nic)
{
    const struct ib_device *device = qp->object.context->device;
    union ibv_gid own;
    enum gid_kind kind = port_gid(device, address->grh.sgid_index, &own);
    if (address->port_num != qp->attr.port_num)
        return MISUSE("ah_attr.port_num is not the queue pair's own port");
    if (!address->is_global && ib_is_roce())
        return MISUSE("an address on Ethernet needs is_global and a GID");
    if (!address->is_global && ib_is_odd(device, ODD_GRH))
        return MISUSE("the address has no global route, which this port requires");
    if (address->is_global && kind == GID_EMPTY)
        return MISUSE("sgid_index names an empty entry of the GID table");
    if (ib_is_roce() && gid_is_ipv4(&own) != gid_is_ipv4(&address->grh.dgid))
        return MISUSE("one of the two GIDs is an IPv4 address, and the other is not");
    *nic = ib_is_roce() ? nic_with_gid(&address->grh.dgid) : nic_with_lid(address->dlid);
    if (address->is_global && *nic != nic_with_gid(&address->grh.dgid))
        *nic = NULL;
    if (!port_has_cable(device, qp->attr.port_num) || device->foreign)
        *nic = NULL;
    bool crosses_router = ib_is_roce() && *nic != device->end.nic && ib_is_odd(device, ODD_ROUTED);
    if (crosses_router && (kind != GID_V2 || gid_is_link_local(&own)))
        *nic = NULL;
    if (!fault_hit(FAULT_QP_TIMEOUT, device->end.site, 0) && (*nic || !ib_is_roce()))
        return 0;
    sim_sleep(RESOLUTION_TIME_OUT);
    return ETIMEDOUT;
}

static void take_values(struct ibv_qp_attr *own, const struct ibv_qp_attr *wish, unsigned mask)
{
#define TAKE(bit, field) (own->field = mask & IBV_QP_##bit ? wish->field : own->field)
    TAKE(STATE, qp_state);
    TAKE(PORT, port_num);
    TAKE(ACCESS_FLAGS, qp_access_flags);
    TAKE(AV, ah_attr);
    TAKE(PATH_MTU, path_mtu);
    TAKE(DEST_QPN, dest_qp_num);
    TAKE(RQ_PSN, rq_psn);
    TAKE(SQ_PSN, sq_psn);
    TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(MIN_RNR_TIMER, min_rnr_timer);
    TAKE(TIMEOUT, timeout);
    TAKE(RETRY_CNT, retry_cnt);
    TAKE(RNR_RETRY, rnr_retry);
#undef TAKE
}

static int fake_ibv_modify_qp(struct ibv_qp *handle, struct ibv_qp_attr *wish, int mask)
{
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_modify_qp");
    const struct sim_nic *nic = NULL;
    int error = ib_command(qp->object.context, FAULT_CALL_ENABLE);
    enum ibv_qp_state to = mask & IBV_QP_STATE ? wish->qp_state : qp->attr.qp_state;
    if (error || (error = qp->dead ? EIO : check_move(qp, to, mask)) ||
        (error = check_values(qp, wish, mask)) ||
        (mask & IBV_QP_AV && (error = resolve(qp, &wish->ah_attr, &nic))))
        return errno = error;
    take_values(&qp->attr, wish, mask);
    handle->state = to;
    if (to == IBV_QPS_RESET)
        ib_discard(qp);
    if (to == IBV_QPS_ERR)
        ib_fail(qp);
    if (mask & IBV_QP_AV) {
        qp->receive.psn = wish->rq_psn;
        qp->receive.has_refused = false;
        ib_route(qp, nic);
    }
    if (mask & IBV_QP_SQ_PSN) {
        qp->send.next_psn = qp->send.sent_psn = qp->send.acknowledged_psn = wish->sq_psn;
        qp->send.retries = qp->send.rnr_retries = 0;
    }
    return 0;
}

static int fake_ibv_query_qp(struct ibv_qp *handle, struct ibv_qp_attr *attr, int mask,
                             struct ibv_qp_init_attr *first)
{
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_query_qp");
    /* Callers' copies of the structure may end before rate_limit. */
    memcpy(attr, &qp->attr, offsetof(struct ibv_qp_attr, rate_limit) - 2);
    attr->cur_qp_state = qp->attr.qp_state;
    if (mask & IBV_QP_STATE)
        handle->state = qp->attr.qp_state;
    *first = (struct ibv_qp_init_attr){handle->qp_context,
                                       handle->send_cq,
                                       handle->recv_cq,
                                       .cap = qp->attr.cap,
                                       .qp_type = handle->qp_type,
                                       .sq_sig_all = qp->signals_all};
    return 0;
}

/* Enhanced connection establishment, with no option to agree on. */
static int fake_ibv_set_ece(struct ibv_qp *handle, struct ibv_ece *ece)
{
    struct ib_qp *qp = ib_find(handle, IB_QP, "ibv_set_ece");
    if (ib_is_odd(qp->object.context->device, ODD_NO_ECE))
        return EOPNOTSUPP;
    *ece = (struct ibv_ece){.vendor_id = qp->object.context->device->end.nic->vendor_id};
    return 0;
}

const struct sim_symbol ib_queue_verbs[] = {
    VERB(ibv_create_qp), VERB(ibv_destroy_qp), VERB(ibv_modify_qp),
    VERB(ibv_query_qp),  VERB(ibv_set_ece),    {"ibv_query_ece", (void *)fake_ibv_set_ece},
    {NULL, NULL},
};
