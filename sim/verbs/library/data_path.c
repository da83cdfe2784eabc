/* Posting and polling through the library, which fills and reads the device's rings. */
#include "sim/verbs/library/objects.h"

#include <endian.h>
#include <sys/param.h>

static uint16_t generation_bits(const struct verbs_qp *qp, const struct efa_ring *ring)
{
    return (uint16_t)(qp->generation * ring->entries);
}

static uint16_t take_slot(struct request_slots *slots, uint64_t wr_id)
{
    uint32_t index = slots->first_free;
    if (slots->used++ == slots->touched)
        index = slots->touched++;
    else
        slots->first_free = slots->slots[index].next_free;
    slots->slots[index].wr_id = wr_id;
    return (uint16_t)index;
}

static uint64_t free_slot(struct request_slots *slots, uint32_t index)
{
    slots->slots[index].next_free = slots->first_free;
    slots->first_free = index;
    slots->used--;
    return slots->slots[index].wr_id;
}

/* Sends. */

static struct efa_send_descriptor *send_descriptor(const struct verbs_qp *qp, uint16_t index)
{
    const struct efa_ring *ring = &qp->device.sends;
    return (struct efa_send_descriptor *)ring->descriptors + (index & (ring->entries - 1));
}

/* After an error, the rest of the batch is written where nobody reads it. */
static struct efa_send_descriptor *latest(struct ibv_qp_ex *ibv)
{
    static struct efa_send_descriptor nowhere;
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    if (!qp->error)
        return send_descriptor(qp, qp->sends_written - 1);
    nowhere.count = 0;
    return &nowhere;
}

static void begin(struct ibv_qp_ex *ibv, struct efa_send_descriptor descriptor)
{
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    if (!qp->error && qp->send_slots.used == qp->send_slots.capacity)
        qp->error = ENOMEM;
    if (qp->error)
        return;
    descriptor.id = take_slot(&qp->send_slots, ibv->wr_id) | generation_bits(qp, &qp->device.sends);
    *send_descriptor(qp, qp->sends_written++) = descriptor;
}

static void wr_start(struct ibv_qp_ex *ibv)
{
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    qp->error = qp->device.state == IBV_QPS_RTS ? 0 : EINVAL;
}

static void wr_abort(struct ibv_qp_ex *ibv)
{
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    while (qp->sends_written != qp->device.sends.doorbell)
        free_slot(&qp->send_slots,
                  send_descriptor(qp, --qp->sends_written)->id & (qp->device.sends.entries - 1));
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    if (qp->error)
        wr_abort(ibv);
    qp->device.sends.doorbell = qp->sends_written;
    srd_answer_doorbells(&qp->device);
    return qp->error;
}

static void wr_send(struct ibv_qp_ex *ibv)
{
    begin(ibv, (struct efa_send_descriptor){.opcode = EFA_SEND});
}

static void wr_send_imm(struct ibv_qp_ex *ibv, __be32 immediate)
{
    begin(ibv, (struct efa_send_descriptor){
                   .opcode = EFA_SEND, .has_immediate = true, .immediate = be32toh(immediate)});
}

static void wr_read(struct ibv_qp_ex *ibv, uint32_t key, uint64_t address)
{
    begin(ibv, (struct efa_send_descriptor){.opcode = EFA_READ, .remote = {0, key, address}});
}

static void wr_write(struct ibv_qp_ex *ibv, uint32_t key, uint64_t address)
{
    begin(ibv, (struct efa_send_descriptor){.opcode = EFA_WRITE, .remote = {0, key, address}});
}

static void wr_write_imm(struct ibv_qp_ex *ibv, uint32_t key, uint64_t address, __be32 immediate)
{
    wr_write(ibv, key, address);
    latest(ibv)->has_immediate = true;
    latest(ibv)->immediate = be32toh(immediate);
}

static void wr_set_address(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t number, uint32_t key)
{
    struct efa_send_descriptor *descriptor = latest(ibv);
    descriptor->handle = ((struct verbs_ah *)ah)->device->number;
    descriptor->queue_pair = (uint16_t)number;
    descriptor->queue_key = key;
}

static void wr_set_segments(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *list)
{
    struct efa_send_descriptor *descriptor = latest(ibv);
    bool sends = descriptor->opcode == EFA_SEND;
    if (count > (sends ? EFA_SEND_SEGMENTS : 1)) {
        ((struct verbs_qp *)ibv)->error = EINVAL;
        return;
    }
    descriptor->count = (uint16_t)count;
    for (size_t i = 0; i < count; i++)
        *(sends ? &descriptor->segments[i] : &descriptor->local) =
            (struct efa_segment){list[i].length, list[i].lkey & EFA_KEY_MASK, list[i].addr};
    if (!sends && count)
        descriptor->remote.length = list->length;
}

static void wr_set_segment(struct ibv_qp_ex *ibv, uint32_t key, uint64_t address, uint32_t length)
{
    wr_set_segments(ibv, 1, &(struct ibv_sge){address, length, key});
}

static void add_inline(struct verbs_qp *qp, const void *bytes, size_t length)
{
    struct efa_send_descriptor *descriptor = latest(&qp->ibv);
    descriptor->is_inline = true;
    if (length > sizeof descriptor->bytes - descriptor->count) {
        qp->error = qp->error ?: EINVAL;
    } else if (length) {
        memcpy(descriptor->bytes + descriptor->count, bytes, length);
        descriptor->count += length;
    }
}

static void wr_set_inline(struct ibv_qp_ex *ibv, size_t count, const struct ibv_data_buf *list)
{
    for (size_t i = 0; i < count; i++)
        add_inline((struct verbs_qp *)ibv, list[i].addr, list[i].length);
}

/* The older interface, which libfabric 1.17 uses for sends. */
int data_path_post_send(struct ibv_qp *base, struct ibv_send_wr *first, struct ibv_send_wr **failed)
{
    struct verbs_qp *qp = (struct verbs_qp *)base;
    struct ibv_qp_ex *ibv = &qp->ibv;
    for (struct ibv_send_wr *request = first; request; request = request->next) {
        wr_start(ibv);
        ibv->wr_id = request->wr_id;
        if (request->opcode == IBV_WR_SEND_WITH_IMM)
            wr_send_imm(ibv, request->imm_data);
        else if (request->opcode == IBV_WR_SEND)
            wr_send(ibv);
        else
            qp->error = EINVAL;
        wr_set_address(ibv, request->wr.ud.ah, request->wr.ud.remote_qpn,
                       request->wr.ud.remote_qkey);
        if (request->send_flags & IBV_SEND_INLINE)
            for (int i = 0; i < request->num_sge; i++)
                add_inline(qp, (void *)request->sg_list[i].addr, request->sg_list[i].length);
        else
            wr_set_segments(ibv, request->num_sge, request->sg_list);
        if (wr_complete(ibv)) {
            *failed = request;
            return qp->error;
        }
    }
    return 0;
}

void data_path_attach_qp(struct verbs_qp *qp)
{
    qp->ibv = (struct ibv_qp_ex){.qp_base = qp->ibv.qp_base,
                                 .wr_start = wr_start,
                                 .wr_complete = wr_complete,
                                 .wr_abort = wr_abort,
                                 .wr_send = wr_send,
                                 .wr_send_imm = wr_send_imm,
                                 .wr_rdma_read = wr_read,
                                 .wr_rdma_write = wr_write,
                                 .wr_rdma_write_imm = wr_write_imm,
                                 .wr_set_ud_addr = wr_set_address,
                                 .wr_set_sge = wr_set_segment,
                                 .wr_set_sge_list = wr_set_segments,
                                 .wr_set_inline_data_list = wr_set_inline};
}

/* Receives. */

static int write_receive(struct verbs_qp *qp, const struct ibv_recv_wr *request)
{
    struct efa_ring *ring = &qp->device.receives;
    if (qp->device.state == IBV_QPS_RESET || request->num_sge > EFA_RECEIVE_SEGMENTS)
        return EINVAL;
    if (qp->receive_slots.used == qp->receive_slots.capacity)
        return ENOMEM;
    uint16_t id = take_slot(&qp->receive_slots, request->wr_id) | generation_bits(qp, ring);
    for (int i = 0; i < request->num_sge; i++) {
        const struct ibv_sge *segment = &request->sg_list[i];
        ((struct efa_receive_descriptor *)ring->descriptors)[ring->doorbell & (ring->entries - 1)] =
            (struct efa_receive_descriptor){segment->addr, id, MIN(segment->length, UINT16_MAX),
                                            segment->lkey & EFA_KEY_MASK,
                                            i + 1 == request->num_sge};
        ring->doorbell = (uint16_t)(ring->doorbell + 1);
    }
    return 0;
}

int data_path_post_receive(struct ibv_qp *ibv, struct ibv_recv_wr *request,
                           struct ibv_recv_wr **failed)
{
    struct verbs_qp *qp = (struct verbs_qp *)ibv;
    int error = 0;
    while (request && !(error = write_receive(qp, request)))
        request = request->next;
    if (error)
        *failed = request;
    srd_answer_doorbells(&qp->device);
    return error;
}

/* Completions. */

static enum ibv_wc_status verbs_status(enum efa_status status)
{
    static const enum ibv_wc_status statuses[] = {
        [EFA_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
        [EFA_INTERNAL_ERROR] = IBV_WC_LOC_QP_OP_ERR,
        [EFA_UNSUPPORTED_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
        [EFA_BAD_HANDLE] = IBV_WC_LOC_QP_OP_ERR,
        [EFA_BAD_LOCAL_KEY] = IBV_WC_LOC_PROT_ERR,
        [EFA_BAD_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
        [EFA_BAD_REMOTE_ADDRESS] = IBV_WC_REM_ACCESS_ERR,
        [EFA_ABORTED] = IBV_WC_REM_ABORT_ERR,
        [EFA_BAD_QUEUE_PAIR] = IBV_WC_REM_INV_RD_REQ_ERR,
        [EFA_NOT_READY] = IBV_WC_RNR_RETRY_EXC_ERR,
        [EFA_BAD_REMOTE_LENGTH] = IBV_WC_REM_INV_REQ_ERR,
        [EFA_UNRESPONSIVE] = IBV_WC_RESP_TIMEOUT_ERR,
        [EFA_UNKNOWN_PEER] = IBV_WC_REM_OP_ERR,
        [EFA_UNREACHABLE] = IBV_WC_RESP_TIMEOUT_ERR,
        [EFA_FEATURE_MISMATCH] = IBV_WC_REM_INV_REQ_ERR,
    };
    return statuses[status];
}

/* A completion that outlived its queue pair is taken, and is an error of the poll. */
static int next_poll(struct ibv_cq_ex *ibv)
{
    struct verbs_cq *cq = (struct verbs_cq *)ibv;
    const struct efa_completion *next = &cq->device.ring[cq->consumed & (cq->device.entries - 1)];
    if (next->phase != !(cq->consumed & cq->device.entries))
        return ENOENT;
    cq->current = *next;
    cq->device.doorbell = (uint16_t)++cq->consumed;
    struct efa_qp *device = qp_numbered(cq->device.end.nic, next->queue_pair);
    if (!device || device->domain->end.site.rank != cq->device.end.site.rank)
        return EINVAL;
    struct verbs_qp *qp = SIM_CONTAINER(device, struct verbs_qp, device);
    bool sent = next->queue == EFA_SEND_QUEUE;
    const struct efa_ring *ring = sent ? &device->sends : &device->receives;
    uint32_t slot = next->id & (ring->entries - 1);
    if (!next->unsolicited && next->id - slot != generation_bits(qp, ring))
        return EINVAL;
    ibv->wr_id =
        next->unsolicited ? 0 : free_slot(sent ? &qp->send_slots : &qp->receive_slots, slot);
    ibv->status = verbs_status(next->status);
    return 0;
}

static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
    (void)attr;
    int error = next_poll(ibv);
    if (error == ENOENT)
        sim_idle();
    return error;
}

static void end_poll(struct ibv_cq_ex *ibv)
{
    (void)ibv;
}

static const struct efa_completion *current(struct ibv_cq_ex *ibv)
{
    return &((struct verbs_cq *)ibv)->current;
}

/* As on the real device, a read completes as a send does. */
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ibv)
{
    bool writes = current(ibv)->opcode == EFA_WRITE;
    if (current(ibv)->queue == EFA_SEND_QUEUE)
        return writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
    return writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

#define READER(name, value)                                                                        \
    static uint32_t name(struct ibv_cq_ex *ibv)                                                    \
    {                                                                                              \
        const struct efa_completion *entry = current(ibv);                                         \
        return value;                                                                              \
    }

READER(read_vendor_error, entry->status)
READER(read_length, entry->length | (entry->opcode == EFA_WRITE ? entry->length_high << 16 : 0))
READER(read_immediate, htobe32(entry->immediate))
READER(read_queue_pair, entry->queue_pair)
READER(read_source_queue_pair, entry->source_queue_pair)
READER(read_flags, entry->has_immediate ? IBV_WC_WITH_IMM : 0)
READER(read_handle, entry->handle)

static int read_source_gid(struct efa_cq_readers *readers, union ibv_gid *gid)
{
    const struct efa_completion *entry = &SIM_CONTAINER(readers, struct verbs_cq, readers)->current;
    if (entry->handle != EFA_NO_HANDLE)
        return -ENOENT;
    memcpy(gid->raw, entry->source_gid, sizeof gid->raw);
    return 0;
}

static bool is_unsolicited(struct efa_cq_readers *readers)
{
    return SIM_CONTAINER(readers, struct verbs_cq, readers)->current.unsolicited;
}

void data_path_attach_cq(struct verbs_cq *cq)
{
    cq->ibv.start_poll = start_poll;
    cq->ibv.next_poll = next_poll;
    cq->ibv.end_poll = end_poll;
    cq->ibv.read_opcode = read_opcode;
    cq->ibv.read_vendor_err = read_vendor_error;
    cq->ibv.read_byte_len = read_length;
    cq->ibv.read_imm_data = read_immediate;
    cq->ibv.read_qp_num = read_queue_pair;
    cq->ibv.read_src_qp = read_source_queue_pair;
    cq->ibv.read_wc_flags = read_flags;
    cq->ibv.read_slid = read_handle;
    cq->readers = (struct efa_cq_readers){0, read_source_gid, is_unsolicited};
}
