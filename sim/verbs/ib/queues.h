/* Completion queues, and connected queue pairs, reliable (RC) and unreliable (UC). */
#ifndef RAILYARD_SIM_VERBS_IB_QUEUES_H
#define RAILYARD_SIM_VERBS_IB_QUEUES_H

#include "sim/verbs/ib/objects.h"

enum {
    IB_QUEUE_DEPTH = 32768,
    IB_COMPLETION_DEPTH = (1 << 22) - 1,
    IB_INLINE_BYTES = 828,
    IB_MESSAGE_BYTES = 1 << 30,
    IB_READS = 16,
};

/* A work request, from its post until its completion is polled. */
struct ib_request {
    struct ibv_wc wc; /* before its completion, a status is the error that it is going to have */
    struct ib_qp *qp;
    struct nic_buffer buffer;
    STAILQ_ENTRY(ib_request) entry;

    /* Of the send queue only: */
    uint64_t serial; /* from 1 */
    struct ibv_send_wr wr;
    struct nic_work work;
    uint32_t psn;
    size_t answered; /* bytes of a read or an atomic */
    bool has_answer;
    char inline_bytes[];
};

STAILQ_HEAD(ib_requests, ib_request);

struct ib_cq {
    struct ib_object object;
    struct ibv_cq ibv;
    struct ib_requests entries;
    int count;
    bool overrun, held_back;
};

struct ib_qp {
    struct ib_object object;
    struct ibv_qp ibv;
    struct ibv_qp_attr attr; /* with the true state, which the caller's copy follows */
    bool signals_all;
    bool dead;     /* with its NIC: it completes nothing more */
    unsigned life; /* grows at each reset */
    struct nic_path path;
    bool has_route;

    struct {
        struct ib_requests queue;
        uint64_t posted, polled;
        struct ib_request *next; /* to go on the wire, from `offset` */
        size_t offset;
        uint32_t next_psn, sent_psn, acknowledged_psn;
        unsigned retries, rnr_retries;
        bool transmitting;
        struct sim_timer start, time_out;
    } send;

    struct {
        struct ib_requests queue;
        unsigned posted;
        STAILQ_HEAD(, ib_packet) inbox;
        uint32_t psn;
        bool placing, has_refused;
        uint64_t last_atomic; /* its answer, should it be asked again */
    } receive;
};

/* completions.c */
void ib_complete(struct ib_request *request, enum ibv_wc_status status);
/* Moves the queue pair to its error state, and flushes all that is outstanding. */
void ib_fail(struct ib_qp *qp);
/* Forgets all that is outstanding, and its completions. */
void ib_discard(struct ib_qp *qp);
void ib_raise_on(struct ib_qp *qp, enum ibv_event_type type);
int ib_poll_cq(struct ibv_cq *handle, int most, struct ibv_wc *completions);
extern const struct sim_symbol ib_completion_verbs[];

/* posts.c */
int ib_post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **failed);
int ib_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **failed);

/* queue_pairs.c */
/* What the device lacks ends the run, rather than failing as if the caller were at fault. */
void ib_refuse_extensions(struct verbs_context *context);

/* wire.c */
void ib_give_number(struct ib_qp *qp);
/* Aims it at its address, which `nic` has, or nobody if that is null. */
void ib_route(struct ib_qp *qp, const struct sim_nic *nic);
/* The send queue has a new request. */
void ib_transmit(struct ib_qp *qp, struct ib_request *request);

static inline int ib_rank_of(const struct ib_qp *qp)
{
    return qp->object.context->site.rank;
}

static inline bool ib_asks_for_bytes(enum ibv_wr_opcode opcode)
{
    return opcode >= IBV_WR_RDMA_READ;
}

#endif
