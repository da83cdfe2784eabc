/* Listing, opening and querying the host's NICs. */
#include "sim/engine/keep.h"
#include "sim/verbs/library/objects.h"

#include <stdlib.h>
#include <sys/param.h>

enum efa_capability {
    CAN_READ = 1 << 0,
    CAN_RETRY = 1 << 1,
    TELLS_SOURCE = 1 << 2,
    CAN_WRITE = 1 << 3,
    TAKES_UNSOLICITED_WRITES = 1 << 4,
};

enum {
    EIGHT_LANES = 4
};

struct efa_device_attributes {
    uint64_t comp_mask;
    uint32_t send_depth, receive_descriptors;
    uint16_t send_segments, receive_segments, inline_bytes, most_inline_bytes;
    uint32_t capabilities, rdma_bytes;
};

static struct ibv_device **fake_ibv_get_device_list(int *count)
{
    int nics = sim_config()->platform.nics;
    struct ibv_device **list = sim_alloc((nics + 1) * sizeof *list);
    for (int i = 0; i < nics; i++) {
        struct verbs_device *device = keep(sizeof *device);
        const struct sim_nic *nic = sim_nic(sim_host_of(sim_rank()), i);
        device->end = (struct nic_end){nic, {sim_rank(), faults_rail_of(i)}};
        device->ibv.node_type = IBV_NODE_UNSPECIFIED;
        device->ibv.transport_type = IBV_TRANSPORT_UNSPECIFIED;
        snprintf(device->ibv.name, sizeof device->ibv.name, "%s", nic->name);
        snprintf(device->ibv.dev_name, sizeof device->ibv.dev_name, "uverbs%d", i);
        snprintf(device->ibv.ibdev_path, sizeof device->ibv.ibdev_path, "/sys/class/infiniband/%s",
                 nic->name);
        list[i] = &device->ibv;
    }
    if (count)
        *count = nics;
    return list;
}

static const char *fake_ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

static struct ibv_context *fake_ibv_open_device(struct ibv_device *device)
{
    struct verbs_context *extended = keep(sizeof *extended);
    extended->sz = sizeof *extended;
    extended->create_cq_ex = verbs_create_cq;
    extended->context = (struct ibv_context){.device = device,
                                             .ops.post_send = data_path_post_send,
                                             .ops.post_recv = data_path_post_receive,
                                             .cmd_fd = -1,
                                             .async_fd = -1,
                                             .num_comp_vectors = 1,
                                             .abi_compat = __VERBS_ABI_IS_EXTENDED};
    return &extended->context;
}

static int fake_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    const struct sim_nic *nic = verbs_end_of(context).nic;
    *attributes = (struct ibv_device_attr){.fw_ver = "0.0.0.0",
                                           .max_mr_size = 1ULL << 40,
                                           .page_size_cap = ~0xfffULL,
                                           .vendor_id = nic->vendor_id,
                                           .vendor_part_id = nic->device_id,
                                           .hw_ver = nic->device_id,
                                           .max_qp = EFA_QUEUE_PAIRS,
                                           .max_qp_wr = EFA_SEND_DEPTH,
                                           .max_sge = EFA_SEND_SEGMENTS,
                                           .max_sge_rd = 1,
                                           .max_cq = 2 * EFA_QUEUE_PAIRS,
                                           .max_cqe = EFA_COMPLETION_DEPTH,
                                           .max_mr = 262144,
                                           .max_pd = EFA_QUEUE_PAIRS,
                                           .max_ah = EFA_NO_HANDLE,
                                           .max_pkeys = 1,
                                           .phys_port_cnt = 1};
    return 0;
}

static int fake_efadv_query_device(struct ibv_context *context, void *attributes, uint32_t size)
{
    (void)context;
    const struct platform *platform = &sim_config()->platform;
    struct efa_device_attributes own = {
        .send_depth = EFA_SEND_DEPTH,
        .receive_descriptors = EFA_RECEIVE_DESCRIPTORS,
        .send_segments = EFA_SEND_SEGMENTS,
        .receive_segments = EFA_RECEIVE_SEGMENTS,
        .inline_bytes = EFA_INLINE_BYTES,
        .most_inline_bytes = EFA_INLINE_BYTES,
        .capabilities =
            CAN_RETRY | TELLS_SOURCE | (platform->rdma_read ? CAN_READ : 0) |
            (platform->rdma_write ? CAN_WRITE : 0) |
            (platform->rdma_write && platform->unsolicited_writes ? TAKES_UNSOLICITED_WRITES : 0),
        .rdma_bytes = platform->rdma_read ? EFA_RDMA_BYTES : 0,
    };
    memcpy(memset(attributes, 0, size), &own, MIN(size, sizeof own));
    return 0;
}

/* Callers clear the structure, whose end has moved from release to release. */
static int fake_ibv_query_port(struct ibv_context *context, uint8_t number,
                               struct ibv_port_attr *port)
{
    port->state = IBV_PORT_ACTIVE;
    port->max_mtu = port->active_mtu = IBV_MTU_4096;
    port->gid_tbl_len = port->pkey_tbl_len = port->max_vl_num = 1;
    port->max_msg_sz = EFA_PACKET_BYTES;
    port->link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    /* From 400 Gbit/s the driver tells eight lanes, and not four faster ones. */
    double gbps = (double)verbs_end_of(context).nic->bits_per_second / 1e9;
    describe_link(port, gbps < 400 ? gbps : gbps / 2);
    if (gbps >= 400)
        port->active_width = EIGHT_LANES;
    return number == 1 ? 0 : EINVAL;
}

static int fake_ibv_query_gid(struct ibv_context *context, uint8_t port, int index,
                              union ibv_gid *gid)
{
    gid_write(verbs_end_of(context).nic, gid->raw);
    return port == 1 && index == 0 ? 0 : -1;
}

static int succeed(void)
{
    return 0;
}

static enum ibv_fork_status fake_ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

const struct sim_symbol device_verbs[] = {
    VERB(ibv_get_device_list),
    {"ibv_free_device_list", (void *)free},
    VERB(ibv_get_device_name),
    VERB(ibv_open_device),
    {"ibv_close_device", (void *)succeed},
    VERB(ibv_query_device),
    VERB(efadv_query_device),
    VERB(ibv_query_port),
    VERB(ibv_query_gid),
    {"ibv_fork_init", (void *)succeed},
    VERB(ibv_is_fork_initialized),
    {NULL, NULL},
};
