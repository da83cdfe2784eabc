/* What the device knows of protection domains, address handles, memory regions and queues.
 * Destroyed ones are kept, since packets still refer to them. */
#ifndef RAILYARD_SIM_VERBS_DEVICE_RESOURCES_H
#define RAILYARD_SIM_VERBS_DEVICE_RESOURCES_H

#include "sim/engine/map.h"
#include "sim/nic/packet.h"
#include "sim/verbs/device/descriptors.h"

#include <infiniband/verbs.h>

/* Neither the driver nor its library states these: the device reports them. docs/real-efa.md. */
enum {
    EFA_PACKET_BYTES = 8928,
    EFA_RDMA_BYTES = 1 << 30,
    EFA_QUEUE_PAIRS = 256,
    EFA_SEND_DEPTH = 4096,
    EFA_RECEIVE_DESCRIPTORS = 32768,
    EFA_RECEIVE_SEGMENTS = 3,
    EFA_COMPLETION_DEPTH = 1 << 20,
    EFA_RETRY_FOR_EVER = 7,
};

struct efa_handle {
    const struct sim_nic *nic;
    uint16_t number;
    unsigned references; /* 0 once destroyed */
    bool answered;
};

struct efa_region {
    struct nic_registration memory;
    uint32_t key;
    unsigned access;
};

struct efa_domain {
    struct nic_end end;
    struct map regions; /* by key */
    struct map handles; /* by the NIC that they name */
    struct efa_handle **by_number;
    size_t handle_capacity;
};

struct efa_cq {
    struct nic_end end;
    struct efa_completion *ring;
    uint32_t entries, produced;
    uint32_t doorbell; /* the reader's index, unless it is CQ_UNRUNG */
};

#define CQ_UNRUNG UINT32_MAX

struct efa_ring {
    void *descriptors;
    uint32_t entries;
    uint32_t doorbell; /* the writer's index, in 16 bits */
    uint16_t seen;
};

struct srd_packet;
struct srd_request;

struct efa_qp {
    struct efa_domain *domain;
    struct efa_cq *send_cq, *receive_cq;
    uint16_t number;
    uint32_t key;
    enum ibv_qp_state state;
    unsigned rnr_retries;
    bool unsolicited_writes, destroyed;
    bool client_reads; /* otherwise its reads are how the provider fetches what peers send */
    struct efa_ring sends, receives;
    uint16_t receives_taken;
    size_t receives_posted;

    TAILQ_HEAD(, srd_request) outstanding, outbox;
    size_t outstanding_count, bytes_at_nic;
    TAILQ_HEAD(srd_packets, srd_packet) starved; /* until a receive is posted */
    struct sim_timer retry;
    TAILQ_ENTRY(efa_qp) of_rank;
};

TAILQ_HEAD(efa_qp_list, efa_qp);

void resources_start(void);

void gid_write(const struct sim_nic *nic, uint8_t gid[16]);
/* Null if no NIC of the run has it. */
const struct sim_nic *gid_read(const uint8_t gid[16]);

/* A domain has one handle for each NIC, however often it is asked for. Null when none is left. */
struct efa_handle *handle_open(struct efa_domain *domain, const struct sim_nic *nic);
void handle_close(struct efa_domain *domain, struct efa_handle *handle);
/* Both are null unless it is open. */
struct efa_handle *handle_numbered(const struct efa_domain *domain, uint16_t number);
struct efa_handle *handle_for(const struct efa_domain *domain, const struct sim_nic *nic);

/* Gives the pinned region its key. */
void efa_region_open(struct efa_domain *domain, struct efa_region *region);
/* Adds the range to the buffer, if an open region grants that access to all of it. */
bool efa_region_resolve(const struct efa_domain *domain, struct efa_segment range, unsigned access,
                        struct nic_buffer *buffer);

/* Zeroed pages, which cost nothing until they are used. */
void *ring_map(size_t size);
void efa_cq_write(struct efa_cq *cq, struct efa_completion completion);

/* Gives it the lowest number that is free on its NIC; false if none is. */
bool qp_attach(struct efa_qp *qp);
void qp_detach(struct efa_qp *qp);
struct efa_qp *qp_numbered(const struct sim_nic *nic, uint16_t number);
struct efa_qp_list *qps_of_rank(int rank);

#endif
