/* libibverbs and libefa, as libfabric's efa provider uses them: each object joins the structure
 * that the caller sees to the device's own. */
#ifndef RAILYARD_SIM_VERBS_LIBRARY_OBJECTS_H
#define RAILYARD_SIM_VERBS_LIBRARY_OBJECTS_H

#include "sim/verbs/device/srd.h"
#include "sim/verbs/sizes.h"

/* Processor time of a command to the device. A guess. */
#define COMMAND_COST (2 * SIM_US)

/* A row that offers NAME as fake_NAME. */
// clang-format off
#define VERB(name) {#name, (void *)fake_##name}
// clang-format on

extern const struct sim_symbol device_verbs[], memory_verbs[], cq_verbs[], qp_verbs[];

struct verbs_device {
    struct ibv_device ibv;
    struct nic_end end;
};

struct verbs_pd {
    struct ibv_pd ibv;
    struct efa_domain device;
    unsigned users;
};

struct verbs_ah {
    struct ibv_ah ibv;
    struct efa_handle *device;
};

/* libefa's struct efadv_cq, which has grown since the oldest header that builds this. */
struct efa_cq_readers {
    uint64_t comp_mask;
    int (*read_source_gid)(struct efa_cq_readers *readers, union ibv_gid *gid);
    bool (*is_unsolicited)(struct efa_cq_readers *readers);
};

struct verbs_cq {
    struct ibv_cq_ex ibv;
    struct efa_cq_readers readers;
    struct efa_cq device;
    unsigned users;
    uint32_t consumed;
    struct efa_completion current;
};

/* A descriptor holds 16 bits of id: a slot here, and above it the queue pair's generation. */
struct request_slots {
    struct request_slot {
        uint64_t wr_id;
        uint32_t next_free;
    } * slots;
    uint32_t capacity, used, first_free, touched;
};

struct verbs_qp {
    struct ibv_qp_ex ibv;
    struct efa_qp device;
    uint16_t generation;
    struct request_slots send_slots, receive_slots;
    uint16_t sends_written; /* ahead of the doorbell, between ibv_wr_start and ibv_wr_complete */
    int error;              /* of those */
};

static inline struct nic_end verbs_end_of(const struct ibv_context *context)
{
    return ((const struct verbs_device *)context->device)->end;
}

static inline void *verbs_refuse(int error)
{
    errno = error;
    return NULL;
}

/* Lets a command's time pass. False, with errno set, if the NIC has gone. */
static inline bool verbs_command(const struct ibv_context *context)
{
    sim_spend(COMMAND_COST);
    return !fault_state(FAULT_NIC_GONE, verbs_end_of(context).site) || verbs_refuse(EIO);
}

struct ibv_cq_ex *verbs_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

/* data_path.c: for callers that leave the rings to the library. */
void data_path_attach_cq(struct verbs_cq *cq);
void data_path_attach_qp(struct verbs_qp *qp);
int data_path_post_send(struct ibv_qp *qp, struct ibv_send_wr *request,
                        struct ibv_send_wr **failed);
int data_path_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request,
                           struct ibv_recv_wr **failed);

#endif
