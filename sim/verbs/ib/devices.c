/* Listing, opening and querying devices. */
#include "sim/engine/keep.h"
#include "sim/verbs/ib/queues.h"
#include "sim/verbs/sizes.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    OLD_PORT_BYTES = offsetof(struct ibv_port_attr, port_cap_flags2),
    /* Of active_speed_ex, which is newer than the oldest header that builds this. */
    EXTENDED_SPEED_AT = OLD_PORT_BYTES + 4,
    SPEED_NDR = 128,
    SPEED_XDR = 256,
    WIDTH_2X = 16,
};

static struct ibv_device **fake_ibv_get_device_list(int *count)
{
    int total = 0;
    if (fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, FAULT_CALL_GETINFO))
        return ib_refuse(ENOMEM);
    while (ib_devices()[total].ports)
        total++;
    struct ibv_device **list = sim_alloc((total + 1) * sizeof *list);
    for (int i = 0; i < total; i++)
        list[i] = &ib_devices()[i].ibv;
    if (count)
        *count = total;
    return list;
}

static const struct ib_device *own_device(const struct ibv_device *handle, const char *call)
{
    for (const struct ib_device *device = ib_devices(); device->ports; device++)
        if (&device->ibv == handle)
            return device;
    sim_fail(SIM_CRASH, "gave %s something other than a device", call);
}

static const char *fake_ibv_get_device_name(struct ibv_device *device)
{
    return own_device(device, "ibv_get_device_name")->ibv.name;
}

static __be64 fake_ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(0x02ULL << 56 | (1 + own_device(device, "ibv_get_device_guid")->end.nic->id));
}

static int query_port(struct ibv_context *handle, uint8_t number, struct ibv_port_attr *answer,
                      size_t size)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_port");
    const struct ib_device *device = context->device;
    int error = port_exists(device, number) ? ib_command(context, FAULT_CALL_GETNAME) : EINVAL;
    if (error)
        return error;
    bool up = port_has_cable(device, number) && !fault_state(FAULT_RAIL_DOWN, context->site);
    struct ibv_port_attr port = {
        .state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port_mtu(device),
        .gid_tbl_len = port_gid_count(device),
        .max_msg_sz = IB_MESSAGE_BYTES,
        .pkey_tbl_len = 1,
        .lid = port_lid(device),
        .link_layer = device->foreign ? IBV_LINK_LAYER_UNSPECIFIED
                      : ib_is_roce()  ? IBV_LINK_LAYER_ETHERNET
                                      : IBV_LINK_LAYER_INFINIBAND,
        .flags = !ib_is_roce() && ib_is_odd(device, ODD_GRH) ? IBV_QPF_GRH_REQUIRED : 0};
    describe_link(&port, (double)device->end.nic->bits_per_second / 1e9);
    if (ib_is_odd(device, ODD_SPEED)) {
        port.active_speed = SPEED_NDR;
        port.active_width = WIDTH_2X;
    }
    memcpy(memset(answer, 0, size), &port, MIN(size, OLD_PORT_BYTES));
    if (ib_is_odd(device, ODD_SPEED) && size >= EXTENDED_SPEED_AT + sizeof(uint32_t))
        memcpy((char *)answer + EXTENDED_SPEED_AT, &(uint32_t){SPEED_XDR}, sizeof(uint32_t));
    return 0;
}

static int fake_ibv_query_port(struct ibv_context *context, uint8_t number,
                               struct ibv_port_attr *port)
{
    return query_port(context, number, port, OLD_PORT_BYTES);
}

/* In hundreds of Mbit/s. */
static int fake_ibv_query_port_speed(struct ibv_context *handle, uint32_t number, uint64_t *speed)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_port_speed");
    *speed = context->device->end.nic->bits_per_second / 100000000;
    return !port_exists(context->device, (int)number) ? EINVAL
           : ib_is_odd(context->device, ODD_SPEED)    ? EOPNOTSUPP
                                                      : 0;
}

static struct ibv_context *fake_ibv_open_device(struct ibv_device *handle)
{
    struct ib_context *context = keep(sizeof *context);
    context->device = own_device(handle, "ibv_open_device");
    context->site = context->device->end.site;
    int error = ib_command(context, FAULT_CALL_FABRIC);
    if (error)
        return ib_refuse(error);
    STAILQ_INIT(&context->events);
    context->was_down = fault_state(FAULT_RAIL_DOWN, context->site);
    context->extended.sz = sizeof context->extended;
    context->extended.query_port = query_port;
    ib_refuse_extensions(&context->extended);
    struct ibv_context *ibv = &context->extended.context;
    ibv->device = handle;
    ibv->ops.poll_cq = ib_poll_cq;
    ibv->ops.post_send = ib_post_send;
    ibv->ops.post_recv = ib_post_recv;
    ibv->cmd_fd = -1;
    ibv->async_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    ibv->num_comp_vectors = 1;
    ibv->abi_compat = ib_is_odd(context->device, ODD_OLD_LIBRARY) ? NULL : __VERBS_ABI_IS_EXTENDED;
    if (ibv->async_fd < 0)
        sim_fail(SIM_UNSUPPORTED, "its ranks together open too many devices: %m");
    ib_open(&context->object, IB_CONTEXT, context, ibv);
    return ibv;
}

static int fake_ibv_close_device(struct ibv_context *handle)
{
    ib_close(ib_find(handle, IB_CONTEXT, "ibv_close_device"), "ibv_close_device");
    return close(handle->async_fd);
}

static int fake_ibv_query_device(struct ibv_context *handle, struct ibv_device_attr *attributes)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_device");
    const struct sim_nic *nic = context->device->end.nic;
    __be64 guid = fake_ibv_get_device_guid(handle->device);
    int error = ib_command(context, FAULT_CALL_GETNAME);
    if (error)
        return error;
    *attributes = (struct ibv_device_attr){.fw_ver = "0.0.0",
                                           .node_guid = guid,
                                           .sys_image_guid = guid,
                                           .max_mr_size = UINT64_MAX,
                                           .page_size_cap = ~0xfffULL,
                                           .vendor_id = 0x2c9,
                                           .vendor_part_id = nic->device_id,
                                           .max_qp = 131072,
                                           .max_qp_wr = IB_QUEUE_DEPTH,
                                           .max_sge = NIC_SEGMENTS,
                                           .max_sge_rd = NIC_SEGMENTS,
                                           .max_cq = 1 << 24,
                                           .max_cqe = IB_COMPLETION_DEPTH,
                                           .max_mr = 1 << 24,
                                           .max_pd = 1 << 23,
                                           .max_qp_rd_atom = IB_READS,
                                           .max_qp_init_rd_atom = IB_READS,
                                           .atomic_cap = IBV_ATOMIC_HCA,
                                           .max_pkeys = 1,
                                           .phys_port_cnt = context->device->ports};
    return 0;
}

/* A sweep of failed calls would spend its rounds on the table, so only the first entry can fail. */
static int fake_ibv_query_gid(struct ibv_context *handle, uint8_t port, int index,
                              union ibv_gid *gid)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_gid");
    const struct ib_device *device = context->device;
    bool exists = port_exists(device, port) && index >= 0 && index < port_gid_count(device);
    int error = !exists ? EINVAL : index ? 0 : ib_command(context, FAULT_CALL_GETNAME);
    if (error) {
        errno = error;
        return -1;
    }
    port_gid(device, index, gid);
    return 0;
}

static int fake__ibv_query_gid_ex(struct ibv_context *handle, uint32_t port, uint32_t index,
                                  struct ibv_gid_entry *entry)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_gid_ex");
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port};
    if (fake_ibv_query_gid(handle, port, (int)index, &entry->gid))
        return errno;
    enum gid_kind kind = port_gid(context->device, (int)index, &entry->gid);
    entry->gid_type = !ib_is_roce()    ? IBV_GID_TYPE_IB
                      : kind == GID_V2 ? IBV_GID_TYPE_ROCE_V2
                                       : IBV_GID_TYPE_ROCE_V1;
    return kind == GID_EMPTY ? ENODATA : 0;
}

static int fake_ibv_query_pkey(struct ibv_context *handle, uint8_t port, int index, __be16 *key)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_query_pkey");
    *key = 0xffff;
    return port_exists(context->device, port) && index == 0 ? 0 : -1;
}

static int zero(void)
{
    return 0;
}

const struct sim_symbol ib_device_verbs[] = {
    VERB(ibv_get_device_list),
    {"ibv_free_device_list", (void *)free},
    VERB(ibv_get_device_name),
    VERB(ibv_get_device_guid),
    VERB(ibv_open_device),
    VERB(ibv_close_device),
    VERB(ibv_query_device),
    VERB(ibv_query_port),
    VERB(ibv_query_port_speed),
    VERB(ibv_query_gid),
    VERB(_ibv_query_gid_ex),
    VERB(ibv_query_pkey),
    {"ibv_fork_init", (void *)zero},
    {"mlx5dv_is_supported", (void *)zero},
    {NULL, NULL},
};
