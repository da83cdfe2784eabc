/* Completion queues, and the ends of requests. */
#include "sim/engine/events.h"
#include "sim/engine/keep.h"
#include "sim/nic/counters.h"
#include "sim/verbs/ib/queues.h"
#include "sim/verbs/sizes.h"

#include <stdlib.h>

enum {
    UNDEFINED = 0xa5
};

static struct ibv_cq *fake_ibv_create_cq(struct ibv_context *handle, int size, void *own,
                                         struct ibv_comp_channel *channel, int vector)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_create_cq");
    int error = ib_command(context, FAULT_CALL_CQ_OPEN);
    if (error || size < 1 || size > IB_COMPLETION_DEPTH || channel || vector)
        return ib_refuse(error ? error : EINVAL);
    struct ib_cq *cq = keep(sizeof *cq);
    /* As mlx5 rounds it. */
    cq->ibv =
        (struct ibv_cq){handle, .cq_context = own, .cqe = (int)power_of_two_above(size + 1) - 1};
    STAILQ_INIT(&cq->entries);
    ib_open(&cq->object, IB_CQ, context, &cq->ibv);
    return &cq->ibv;
}

static int fake_ibv_destroy_cq(struct ibv_cq *handle)
{
    return ib_close(ib_find(handle, IB_CQ, "ibv_destroy_cq"), "ibv_destroy_cq");
}

static struct ib_cq *cq_of(struct ibv_cq *handle)
{
    return SIM_CONTAINER(handle, struct ib_cq, ibv);
}

static void check_room(struct ib_cq *cq, const struct ib_request *request)
{
    struct ib_context *context = cq->object.context;
    bool full = cq->count == cq->ibv.cqe;
    if (cq->overrun || (!full && !fault_hit(FAULT_OVERRUN, context->site, 0)))
        return;
    if (full && request->wc.status == IBV_WC_SUCCESS)
        ib_misuse(context->site.rank, 0, "ibv_create_cq",
                  "more completions were outstanding than the queue holds");
    cq->overrun = true;
    ib_raise(context, (struct ibv_async_event){{.cq = &cq->ibv}, IBV_EVENT_CQ_ERR}, &cq->object);
}

void ib_complete(struct ib_request *request, enum ibv_wc_status status)
{
    struct ib_qp *qp = request->qp;
    struct ib_cq *cq = cq_of(request->serial ? qp->ibv.send_cq : qp->ibv.recv_cq);
    bool wanted =
        status || !request->serial || qp->signals_all || request->wr.send_flags & IBV_SEND_SIGNALED;
    request->wc.status = status;
    if (wanted && !qp->dead)
        check_room(cq, request);
    if (!wanted || qp->dead || cq->overrun) {
        free(request);
        return;
    }
    if (status) {
        uint64_t id = request->wc.wr_id;
        memset(&request->wc, UNDEFINED, sizeof request->wc);
        request->wc.wr_id = id;
        request->wc.status = status;
        request->wc.vendor_err = 0;
        counters_of(ib_rank_of(qp))->errors++;
    }
    request->wc.qp_num = qp->ibv.qp_num;
    sim_record(&(struct sim_event){status            ? "error completion"
                                   : request->serial ? "completion"
                                                     : "receive completion",
                                   ib_rank_of(qp), qp->has_route ? qp->path.to.site.rank : -1,
                                   qp->object.context->device->end.nic->index,
                                   .fault = status && status != IBV_WC_WR_FLUSH_ERR,
                                   .bytes = status ? 0 : request->wc.byte_len, .detail = status});
    STAILQ_INSERT_TAIL(&cq->entries, request, entry);
    cq->count++;
    sim_wake(ib_rank_of(qp));
}

static void flush(struct ib_requests *queue)
{
    for (struct ib_request *request; (request = STAILQ_FIRST(queue));) {
        STAILQ_REMOVE_HEAD(queue, entry);
        if (!request->serial)
            counters_of(ib_rank_of(request->qp))->posted_receives--;
        ib_complete(request, IBV_WC_WR_FLUSH_ERR);
    }
}

void ib_fail(struct ib_qp *qp)
{
    qp->attr.qp_state = IBV_QPS_ERR;
    qp->send.next = NULL;
    sim_timer_stop(&qp->send.start);
    sim_timer_stop(&qp->send.time_out);
    flush(&qp->send.queue);
    flush(&qp->receive.queue);
}

static void forget_completions(struct ib_cq *cq, const struct ib_qp *qp)
{
    struct ib_requests all = STAILQ_HEAD_INITIALIZER(all);
    STAILQ_CONCAT(&all, &cq->entries);
    for (struct ib_request *request; (request = STAILQ_FIRST(&all));) {
        STAILQ_REMOVE_HEAD(&all, entry);
        cq->count -= request->qp == qp;
        if (request->qp == qp)
            free(request);
        else
            STAILQ_INSERT_TAIL(&cq->entries, request, entry);
    }
}

void ib_discard(struct ib_qp *qp)
{
    bool dead = qp->dead;
    qp->dead = true;
    ib_fail(qp);
    qp->dead = dead;
    forget_completions(cq_of(qp->ibv.send_cq), qp);
    forget_completions(cq_of(qp->ibv.recv_cq), qp);
    qp->life++;
    qp->send.polled = qp->send.posted;
    qp->receive.posted = 0;
    qp->attr = (struct ibv_qp_attr){IBV_QPS_RESET, .cap = qp->attr.cap};
}

void ib_raise_on(struct ib_qp *qp, enum ibv_event_type type)
{
    ib_raise(qp->object.context, (struct ibv_async_event){{.qp = &qp->ibv}, type}, &qp->object);
}

int ib_poll_cq(struct ibv_cq *handle, int most, struct ibv_wc *completions)
{
    struct ib_cq *cq = ib_find(handle, IB_CQ, "ibv_poll_cq");
    struct fault_site site = cq->object.context->site;
    if (cq->count && fault_hit(FAULT_SLOW_CQ, site, 0)) {
        cq->held_back = !cq->held_back;
        most = most > 0 && !cq->held_back;
    }
    int count = 0;
    for (struct ib_request *request; count < most && (request = STAILQ_FIRST(&cq->entries));) {
        STAILQ_REMOVE_HEAD(&cq->entries, entry);
        cq->count--;
        completions[count++] = request->wc;
        /* Only now are its slot, and those of the unsignalled requests before it, free. */
        if (request->serial)
            request->qp->send.polled = request->serial;
        else
            request->qp->receive.posted--;
        free(request);
    }
    if (count || cq->count) {
        sim_wake(site.rank);
        sim_preempt();
        sim_spend(50);
    } else {
        counters_of(site.rank)->empty_polls++;
        sim_idle();
    }
    return count;
}

static const char *fake_ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {
        [IBV_WC_SUCCESS] = "SUCCESS",
        [IBV_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
        [IBV_WC_LOC_PROT_ERR] = "LOC_PROT_ERR",
        [IBV_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
        [IBV_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
        [IBV_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
        [IBV_WC_REM_OP_ERR] = "REM_OP_ERR",
        [IBV_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
        [IBV_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
    };
    return status < sizeof names / sizeof *names && names[status] ? names[status] : "unknown";
}

const struct sim_symbol ib_completion_verbs[] = {
    VERB(ibv_create_cq),
    VERB(ibv_destroy_cq),
    VERB(ibv_wc_status_str),
    {NULL, NULL},
};
