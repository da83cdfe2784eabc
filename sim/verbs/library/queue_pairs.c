/* Creating, starting and destroying SRD queue pairs. */
#include "sim/engine/keep.h"
#include "sim/nic/counters.h"
#include "sim/verbs/library/objects.h"

#include <sys/mman.h>
#include <sys/param.h>

enum {
    WANTS_UNSOLICITED_WRITES = 1 << 0,
    IN_ORDER_BY_128_BYTES = 1 << 1,
    SHORTEST_SEND_QUEUE = 16,
    DOORBELL_BATCH = 16,
};

struct efa_qp_wishes {
    uint64_t comp_mask;
    uint32_t type;
    uint16_t flags;
};

struct efa_ring_attributes {
    uint64_t comp_mask;
    void *descriptors;
    uint32_t entry_size, entries;
    uint32_t *doorbell;
    uint32_t batch, capabilities;
};

static size_t mapped_size(const struct efa_qp *qp)
{
    return qp->sends.entries * (sizeof(struct efa_send_descriptor) + sizeof(struct request_slot)) +
           qp->receives.entries *
               (sizeof(struct efa_receive_descriptor) + sizeof(struct request_slot));
}

static void map_rings(struct verbs_qp *qp, struct ibv_qp_cap *sizes)
{
    struct efa_ring *sends = &qp->device.sends, *receives = &qp->device.receives;
    uint32_t segments = MAX(sizes->max_recv_sge, 1);
    sends->entries = power_of_two_above(MAX(sizes->max_send_wr, SHORTEST_SEND_QUEUE));
    receives->entries = power_of_two_above(sizes->max_recv_wr * segments);
    qp->send_slots.capacity = sizes->max_send_wr = sends->entries;
    qp->receive_slots.capacity = sizes->max_recv_wr = receives->entries / segments;

    sends->descriptors = ring_map(mapped_size(&qp->device));
    receives->descriptors = (struct efa_send_descriptor *)sends->descriptors + sends->entries;
    qp->send_slots.slots =
        (void *)((struct efa_receive_descriptor *)receives->descriptors + receives->entries);
    qp->receive_slots.slots = qp->send_slots.slots + sends->entries;
}

static bool fits(const struct ibv_qp_cap *sizes)
{
    return sizes->max_send_wr <= EFA_SEND_DEPTH && sizes->max_send_sge <= EFA_SEND_SEGMENTS &&
           sizes->max_recv_sge <= EFA_RECEIVE_SEGMENTS &&
           (uint64_t)sizes->max_recv_wr * sizes->max_recv_sge <= EFA_RECEIVE_DESCRIPTORS &&
           sizes->max_inline_data <= EFA_INLINE_BYTES;
}

static struct ibv_qp *fake_efadv_create_qp_ex(struct ibv_context *context,
                                              struct ibv_qp_init_attr_ex *attr,
                                              const struct efa_qp_wishes *wishes)
{
    static uint16_t generations;
    struct verbs_pd *pd = (struct verbs_pd *)attr->pd;
    struct verbs_cq *send_cq = (struct verbs_cq *)attr->send_cq;
    struct verbs_cq *receive_cq = (struct verbs_cq *)attr->recv_cq;
    if (!verbs_command(context))
        return NULL;
    if (attr->qp_type != IBV_QPT_DRIVER || !send_cq || !receive_cq || !fits(&attr->cap))
        return verbs_refuse(EINVAL);
    struct verbs_qp *qp = keep(sizeof *qp);
    qp->device = (struct efa_qp){.domain = &pd->device,
                                 .send_cq = &send_cq->device,
                                 .receive_cq = &receive_cq->device,
                                 .rnr_retries = EFA_RETRY_FOR_EVER,
                                 .unsolicited_writes = wishes->flags & WANTS_UNSOLICITED_WRITES};
    if (!qp_attach(&qp->device))
        return verbs_refuse(ENOMEM);
    qp->generation = ++generations;
    qp->ibv.qp_base = (struct ibv_qp){.context = context,
                                      .qp_context = attr->qp_context,
                                      .pd = attr->pd,
                                      .send_cq = attr->send_cq,
                                      .recv_cq = attr->recv_cq,
                                      .qp_num = qp->device.number,
                                      .qp_type = attr->qp_type};
    map_rings(qp, &attr->cap);
    data_path_attach_qp(qp);
    pd->users++;
    send_cq->users++;
    receive_cq->users++;
    counters_of(pd->device.end.site.rank)->live_endpoints++;
    return &qp->ibv.qp_base;
}

static struct ibv_qp_ex *fake_ibv_qp_to_qp_ex(struct verbs_qp *qp)
{
    return &qp->ibv;
}

static int fake_efadv_query_qp_wqs(struct verbs_qp *qp, void *send, void *receive, uint32_t size)
{
    struct efa_ring *sends = &qp->device.sends, *receives = &qp->device.receives;
    struct efa_ring_attributes own[] = {
        {0, sends->descriptors, sizeof(struct efa_send_descriptor), sends->entries,
         &sends->doorbell, MIN(DOORBELL_BATCH, sends->entries - 1)},
        {0, receives->descriptors, sizeof(struct efa_receive_descriptor), receives->entries,
         &receives->doorbell, receives->entries},
    };
    memcpy(send, &own[0], MIN(size, sizeof *own));
    memcpy(receive, &own[1], MIN(size, sizeof *own));
    return 0;
}

static int fake_ibv_query_qp_data_in_order(void)
{
    const struct platform *platform = &sim_config()->platform;
    return platform->rdma_write && platform->in_order_option ? IN_ORDER_BY_128_BYTES : 0;
}

static int fake_ibv_modify_qp(struct verbs_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_STATE) {
        if (attr->qp_state != qp->device.state + 1)
            sim_fail(SIM_UNSUPPORTED, "the simulated device only starts queue pairs, step by step");
        qp->ibv.qp_base.state = qp->device.state = attr->qp_state;
    }
    if (mask & IBV_QP_QKEY)
        qp->device.key = attr->qkey;
    if (mask & IBV_QP_RNR_RETRY)
        qp->device.rnr_retries = attr->rnr_retry;
    return 0;
}

static int fake_ibv_destroy_qp(struct verbs_qp *qp)
{
    struct ibv_qp *base = &qp->ibv.qp_base;
    srd_answer_doorbells(&qp->device);
    srd_destroy(&qp->device);
    munmap(qp->device.sends.descriptors, mapped_size(&qp->device));
    ((struct verbs_pd *)base->pd)->users--;
    ((struct verbs_cq *)base->send_cq)->users--;
    ((struct verbs_cq *)base->recv_cq)->users--;
    counters_of(qp->device.domain->end.site.rank)->live_endpoints--;
    return 0;
}

const struct sim_symbol qp_verbs[] = {
    VERB(efadv_create_qp_ex),
    VERB(ibv_qp_to_qp_ex),
    VERB(efadv_query_qp_wqs),
    VERB(ibv_query_qp_data_in_order),
    VERB(ibv_modify_qp),
    VERB(ibv_destroy_qp),
    {NULL, NULL},
};
