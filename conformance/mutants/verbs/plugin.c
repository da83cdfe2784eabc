/* Devices, registration and transfers. */
#include "conformance/mutants/verbs/specimen.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MOST_NICS = 128,
    ONE_STEP_BYTES = 8192,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ
};

struct specimen_nic nics[MOST_NICS];
ncclDebugLogger_t specimen_log;
static int nic_count;
static const char *mutant;

bool mutant_is(const char *name)
{
    return mutant && !strcmp(mutant, name);
}

ncclResult_t specimen_failure(const char *what)
{
    specimen_log(NCCL_LOG_WARN, 0, __FILE__, __LINE__, "%s failed", what);
    return ncclSystemError;
}

static void add_port(struct ibv_context *context, int port)
{
    struct specimen_nic nic = {context, .port = port};
    if (ibv_query_port(context, port, &nic.attributes) || !nic.attributes.link_layer ||
        (nic.attributes.state != IBV_PORT_ACTIVE && !mutant_is("takes-any-port")) ||
        !(nic.pd = ibv_alloc_pd(context)))
        return;
    /* The last entry is IPv4's, as RoCE v2. */
    for (int i = 0; i < (mutant_is("gid-index-3") ? 4 : nic.attributes.gid_tbl_len); i++) {
        struct ibv_gid_entry entry;
        if (!ibv_query_gid_ex(context, port, i, &entry, 0) &&
            !(entry.gid_type == IBV_GID_TYPE_ROCE_V2 && mutant_is("roce-v1"))) {
            nic.gid = entry.gid;
            nic.gid_index = i;
        }
    }
    char path[IBV_SYSFS_PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/device", context->device->ibdev_path);
    snprintf(nic.name, sizeof nic.name, "%s:%d", context->device->name, port);
    nic.pci_path = realpath(path, NULL);
    nic.has_peermem = !access("/sys/module/nvidia_peermem/version", F_OK);
    nic.has_dmabuf = !ibv_reg_dmabuf_mr(nic.pd, 0, 0, 0, -1, 0) && errno != EOPNOTSUPP;
    nics[nic_count++] = nic;
}

static ncclResult_t init(ncclDebugLogger_t logger)
{
    specimen_log = logger;
    mutant = getenv("NCCL_NET_MUTANT");
    if (nic_count)
        return ncclSuccess;
    struct ibv_device **list = ibv_get_device_list(NULL);
    for (int i = 0; list && list[i] && nic_count < MOST_NICS - 2; i++) {
        struct ibv_device_attr device;
        struct ibv_context *context = ibv_open_device(list[i]);
        if (!context || ibv_query_device(context, &device))
            continue;
        fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
        for (int port = 1; port <= device.phys_port_cnt; port++)
            add_port(context, port);
    }
    if (list)
        ibv_free_device_list(list);
    return nic_count ? ncclSuccess : specimen_failure("finding a device");
}

static ncclResult_t devices(int *count)
{
    *count = nic_count;
    return ncclSuccess;
}

static ncclResult_t properties(int device, ncclNetProperties_v9_t *out)
{
    struct specimen_nic *nic = &nics[device];
    *out =
        (ncclNetProperties_v9_t){nic->name,
                                 nic->pci_path,
                                 device,
                                 NCCL_PTR_HOST | (nic->has_peermem ? NCCL_PTR_CUDA : 0) |
                                     (nic->has_dmabuf ? NCCL_PTR_DMABUF : 0),
                                 .speed = mutant_is("speed-by-old-code")
                                              ? 100000 * (nic->attributes.active_width == 2 ? 4 : 2)
                                              : 400000,
                                 .port = nic->port,
                                 .maxComms = 65536,
                                 .maxRecvs = 1,
                                 .vProps = {1, {device}},
                                 .maxP2pBytes = 1 << 30,
                                 .maxCollBytes = 1 << 30};
    return ncclSuccess;
}

/* Only a mutant merges NICs, and then uses the first alone. */
static ncclResult_t merge(int *device, ncclNetVDeviceProps_v9_t *members)
{
    *device = members->devs[0];
    bool claims =
        (mutant_is("failover-in-name-only") && getenv("NCCL_IB_RESILIENCY_PORT_FAILOVER")) ||
        (mutant_is("recovery-in-name-only") && getenv("NCCL_IB_RESILIENCY_PORT_RECOVERY"));
    return claims ? ncclSuccess : ncclInvalidUsage;
}

static ncclResult_t register_exported(void *argument, void *data, size_t size, int type,
                                      uint64_t offset, int descriptor, void **mr)
{
    (void)type;
    struct ibv_pd *pd = ((struct verbs_comm *)argument)->nic->pd;
    *mr = descriptor < 0 ? ibv_reg_mr(pd, data, size, ACCESS)
                         : ibv_reg_dmabuf_mr(pd, offset, size, (uintptr_t)data, descriptor, ACCESS);
    return *mr ? ncclSuccess : specimen_failure("ibv_reg_mr");
}

static ncclResult_t register_memory(void *comm, void *data, size_t size, int type, void **mr)
{
    return register_exported(comm, data, size, type, 0, -1, mr);
}

static ncclResult_t deregister(void *comm, void *mr)
{
    (void)comm;
    return mr && ibv_dereg_mr(mr) ? specimen_failure("ibv_dereg_mr") : ncclSuccess;
}

int specimen_post_receive(struct verbs_comm *comm, uint64_t id, struct advert *advert)
{
    struct ibv_sge piece = {(uintptr_t)advert, sizeof *advert, comm->mr->lkey};
    struct ibv_recv_wr wr = {id, NULL, &piece, advert != NULL}, *failed;
    return ibv_post_recv(comm->qp, &wr, &failed);
}

static void hear_events(struct specimen_nic *nic)
{
    struct ibv_async_event event;
    while (!mutant_is("events-unread") && !ibv_get_async_event(nic->context, &event)) {
        if (event.event_type == IBV_EVENT_CQ_ERR)
            ((struct verbs_comm *)event.element.cq->cq_context)->failed = true;
        nic->dead |=
            event.event_type == IBV_EVENT_DEVICE_FATAL || mutant_is("every-event-is-fatal");
        ibv_ack_async_event(&event);
    }
}

static ncclResult_t progress(struct verbs_comm *comm)
{
    for (struct ibv_wc wc; !comm->failed && ibv_poll_cq(comm->cq, 1, &wc) > 0;) {
        struct verbs_request *request = (struct verbs_request *)wc.wr_id;
        comm->failed = wc.status;
        if (wc.status)
            break;
        comm->advertised += wc.opcode == IBV_WC_RECV;
        if (request && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM)
            request->size = (int)be32toh(wc.imm_data);
        if (request)
            request->done = true;
    }
    hear_events(comm->nic);
    return comm->failed || comm->nic->dead ? specimen_failure("a transfer") : ncclSuccess;
}

static uint64_t take_request(struct verbs_comm *comm, size_t size, void **taken)
{
    struct verbs_request *request = comm->requests;
    while (request->comm && request + 1 < comm->requests + 2 * SLOTS)
        request++;
    *request = (struct verbs_request){comm, .size = (int)size};
    *taken = request;
    return (uintptr_t)request;
}

static ncclResult_t post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *failed;
    return ibv_post_send(qp, wr, &failed) ? specimen_failure("ibv_post_send") : ncclSuccess;
}

static ncclResult_t isend(void *argument, void *data, size_t size, int tag, void *mr,
                          void **request)
{
    (void)tag;
    struct verbs_comm *comm = argument;
    ncclResult_t result = progress(comm);
    *request = NULL;
    if (result || comm->filled == comm->advertised)
        return result;
    struct advert *advert = &comm->adverts[comm->filled++ % SLOTS];
    size = MIN(size, advert->size);
    if (mutant_is("threads-halve-messages") && getenv("NCCL_SOCKET_NTHREADS"))
        size /= 2;
    struct ibv_sge piece = {(uintptr_t)data, size, size ? ((struct ibv_mr *)mr)->lkey : 0};
    struct ibv_send_wr last = {take_request(comm, size, request),
                               NULL,
                               &piece,
                               1,
                               IBV_WR_RDMA_WRITE_WITH_IMM,
                               IBV_SEND_SIGNALED,
                               .imm_data = htobe32(size),
                               .wr.rdma = {advert->address, advert->key}};
    struct ibv_send_wr first = {0, &last, &piece, 1, IBV_WR_RDMA_WRITE, .wr = last.wr};
    last.num_sge = size <= ONE_STEP_BYTES || mutant_is("always-one-step");
    if (specimen_post_receive(comm, 0, advert))
        return specimen_failure("ibv_post_recv");
    return post(comm->qp, last.num_sge ? &last : &first);
}

static ncclResult_t irecv(void *argument, int count, void **data, size_t *sizes, int *tags,
                          void **mrs, void **request)
{
    (void)tags;
    struct verbs_comm *comm = argument;
    struct advert *advert = &comm->adverts[comm->filled++ % SLOTS];
    const struct ibv_mr *mr = *mrs;
    *advert = (struct advert){(uintptr_t)*data, *sizes,
                              !mr                         ? 0
                              : mutant_is("lkey-as-rkey") ? mr->lkey
                                                          : mr->rkey};
    if (count != 1 || specimen_post_receive(comm, take_request(comm, 0, request), NULL))
        return specimen_failure("ibv_post_recv");
    bool inlines = mutant_is("inline-without-room") && getenv("NCCL_IB_USE_INLINE");
    struct ibv_sge piece = {(uintptr_t)advert, sizeof *advert, comm->mr->lkey};
    return post(comm->qp,
                &(struct ibv_send_wr){0, NULL, &piece, 1, IBV_WR_SEND,
                                      (mutant_is("adverts-unsignalled") ? 0 : IBV_SEND_SIGNALED) |
                                          (inlines ? IBV_SEND_INLINE : 0)});
}

static ncclResult_t iflush(void *argument, int count, void **data, int *sizes, void **mrs,
                           void **request)
{
    (void)count;
    struct verbs_comm *comm = argument;
    *request = NULL;
    if (!*sizes || (mutant_is("flush-needs-peermem") && !comm->nic->has_peermem))
        return ncclSuccess;
    struct ibv_sge piece = {(uintptr_t)&comm->flushed, 1, comm->mr->lkey};
    return post(comm->flusher, &(struct ibv_send_wr){
                                   take_request(comm, 0, request), NULL, &piece, 1,
                                   IBV_WR_RDMA_READ, IBV_SEND_SIGNALED,
                                   .wr.rdma = {(uintptr_t)*data, ((struct ibv_mr *)*mrs)->rkey}});
}

static ncclResult_t test(void *argument, int *done, int *size)
{
    struct verbs_request *request = argument;
    ncclResult_t result = request->done ? ncclSuccess : progress(request->comm);
    *done = !result && request->done;
    if (*done && size)
        *size = request->size;
    if (*done)
        request->comm = NULL;
    return result;
}

__attribute__((visibility("default")))
const ncclNet_v9_t ncclNetPlugin_v9 = {"Verbs specimen",
                                       init,
                                       devices,
                                       properties,
                                       specimen_listen,
                                       specimen_connect,
                                       specimen_accept,
                                       register_memory,
                                       register_exported,
                                       deregister,
                                       isend,
                                       irecv,
                                       iflush,
                                       test,
                                       specimen_close,
                                       specimen_close,
                                       specimen_close_listener,
                                       .makeVDevice = merge};

/* As NCCL names its own tables. */
extern const ncclNet_v9_t ncclNetIb __attribute__((alias("ncclNetPlugin_v9"))),
    ncclNetSocket __attribute__((alias("ncclNetPlugin_v9")));
