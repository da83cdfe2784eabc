/*
 * The bare provider: each isend and irecv is one libfabric call, on one endpoint, to one peer. It
 * has a plugin's shape so that the benchmark's own loop drives it, and keeps none of NCCL's rules.
 */
#include "core/ip/interface.h"
#include "nccl/net.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    REQUESTS = 64,
    COMPLETION_BATCH = 16
};

struct bare_request {
    struct fi_context2 context;
    bool done;
};

struct bare_direction {
    struct bare_request requests[REQUESTS];
    unsigned next;
};

static ncclDebugLogger_t logger;
static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_cq *queue;
static struct fid_av *addresses;
static struct fid_ep *endpoint;
static fi_addr_t peer;
static size_t inject_size;
static struct bare_direction sends, receives;

static bool failed(long status, const char *call)
{
    if (status < 0)
        logger(NCCL_LOG_WARN, NCCL_ALL, __FILE__, __LINE__, "%s: %s", call,
               fi_strerror((int)-status));
    return status < 0;
}

#define FAILS(function, ...) failed(function(__VA_ARGS__), #function)

static bool is_on_wanted_interface(const struct fi_info *candidate)
{
    static struct ip_interfaces interfaces;
    struct cause cause;
    union ip_address address;
    if (!ip_address_copy(&address, candidate->src_addr) ||
        strcmp(candidate->fabric_attr->prov_name, "efa") == 0 ||
        !ip_host_has(candidate->domain_attr->name, &address))
        return true;
    struct ip_wishes wishes = ip_wishes_read("", NULL);
    return (interfaces.count || ip_interfaces_find(&interfaces, &wishes, &cause) == 0) &&
           ip_same_host(&interfaces.items[0].address, &address);
}

/* The provider that Railyard would take: native reliable endpoints before layered ones. */
static struct fi_info *choose(struct fi_info *offers)
{
    static const char *const preferred[] = {"efa", "tcp", "net", "sockets", NULL};
    for (const char *const *name = preferred;; name++) {
        for (struct fi_info *offer = offers; offer; offer = offer->next)
            if ((!*name || strcmp(offer->fabric_attr->prov_name, *name) == 0) &&
                is_on_wanted_interface(offer))
                return offer;
        if (!*name)
            return offers;
    }
}

static ncclResult_t bare_init(ncclDebugLogger_t log)
{
    logger = log;
    struct fi_info *hints = fi_allocinfo(), *offers = NULL;
    if (!hints)
        return ncclSystemError;
    hints->caps = FI_MSG;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    bool none = FAILS(fi_getinfo, FI_VERSION(1, 17), NULL, NULL, 0, hints, &offers);
    fi_freeinfo(hints);
    if (none)
        return ncclSystemError;

    info = choose(offers);
    /* Other providers may hold an injected message until the sender polls again. */
    const char *provider = info->fabric_attr->prov_name;
    if (strcmp(provider, "tcp") == 0 || strcmp(provider, "net") == 0)
        inject_size = info->tx_attr->inject_size;
    info->tx_attr->op_flags = FI_INJECT_COMPLETE;
    logger(NCCL_LOG_INFO, NCCL_NET, __FILE__, __LINE__, "bare provider: %s on %s", provider,
           info->domain_attr->name);
    struct fi_cq_attr queue_attributes = {.format = FI_CQ_FORMAT_CONTEXT};
    struct fi_av_attr address_attributes = {.type = FI_AV_TABLE};
    if (FAILS(fi_fabric, info->fabric_attr, &fabric, NULL) ||
        FAILS(fi_domain, fabric, info, &domain, NULL) ||
        FAILS(fi_cq_open, domain, &queue_attributes, &queue, NULL) ||
        FAILS(fi_av_open, domain, &address_attributes, &addresses, NULL) ||
        FAILS(fi_endpoint, domain, info, &endpoint, NULL) ||
        FAILS(fi_ep_bind, endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) ||
        FAILS(fi_ep_bind, endpoint, &addresses->fid, 0) || FAILS(fi_enable, endpoint))
        return ncclSystemError;
    return ncclSuccess;
}

static ncclResult_t bare_devices(int *count)
{
    *count = INT32_MAX; /* whichever is asked for, it is the same one */
    return ncclSuccess;
}

static ncclResult_t bare_properties(int device, ncclNetProperties_v8_t *properties)
{
    (void)device;
    *properties = (ncclNetProperties_v8_t){
        .name = info->domain_attr->name, .ptrSupport = NCCL_PTR_HOST, .maxRecvs = 1};
    return ncclSuccess;
}

static ncclResult_t bare_listen(int device, void *handle, void **comm)
{
    (void)device;
    size_t size = NCCL_NET_HANDLE_MAXSIZE;
    *comm = &receives;
    return FAILS(fi_getname, &endpoint->fid, handle, &size) ? ncclSystemError : ncclSuccess;
}

static ncclResult_t bare_connect(int device, void *handle, void **comm,
                                 ncclNetDeviceHandle_t **device_handle)
{
    (void)device;
    (void)device_handle;
    *comm = &sends;
    return fi_av_insert(addresses, handle, 1, &peer, 0, NULL) == 1 ? ncclSuccess : ncclSystemError;
}

static ncclResult_t bare_accept(void *listener, void **comm, ncclNetDeviceHandle_t **device_handle)
{
    (void)device_handle;
    *comm = listener;
    return ncclSuccess;
}

static ncclResult_t bare_register(void *comm, void *data, size_t size, int type, void **mhandle)
{
    (void)type;
    struct fid_mr *region = NULL;
    if ((info->domain_attr->mr_mode & FI_MR_LOCAL) &&
        FAILS(fi_mr_reg, domain, data, size, FI_SEND | FI_RECV, 0, comm == &sends, 0, &region,
              NULL))
        return ncclSystemError;
    *mhandle = region ? fi_mr_desc(region) : NULL;
    return ncclSuccess;
}

static ncclResult_t progress(void)
{
    struct fi_cq_entry entries[COMPLETION_BATCH];
    ssize_t count = fi_cq_read(queue, entries, COMPLETION_BATCH);
    for (ssize_t i = 0; i < count; i++)
        ((struct bare_request *)entries[i].op_context)->done = true;
    return count != -FI_EAGAIN && failed(count, "fi_cq_read") ? ncclSystemError : ncclSuccess;
}

static ncclResult_t after_post(struct bare_direction *direction, ssize_t status, void **request)
{
    *request = status == 0 ? &direction->requests[direction->next++ % REQUESTS] : NULL;
    if (status == -FI_EAGAIN)
        return progress();
    return failed(status, "posting") ? ncclSystemError : ncclSuccess;
}

static ncclResult_t bare_isend(void *comm, void *data, int size, int tag, void *mhandle,
                               void **request)
{
    (void)tag;
    struct bare_request *next = &sends.requests[sends.next % REQUESTS];
    next->done = (size_t)size <= inject_size;
    ssize_t status = next->done ? fi_inject(endpoint, data, size, peer)
                                : fi_send(endpoint, data, size, mhandle, peer, next);
    return after_post(comm, status, request);
}

static ncclResult_t bare_irecv(void *comm, int count, void **data, int *sizes, int *tags,
                               void **mhandles, void **request)
{
    (void)count;
    (void)tags;
    struct bare_request *next = &receives.requests[receives.next % REQUESTS];
    next->done = false;
    return after_post(comm, fi_recv(endpoint, *data, *sizes, *mhandles, FI_ADDR_UNSPEC, next),
                      request);
}

static ncclResult_t bare_test(void *opaque, int *done, int *sizes)
{
    (void)sizes;
    struct bare_request *request = opaque;
    ncclResult_t result = request->done ? ncclSuccess : progress();
    *done = request->done;
    return result;
}

static ncclResult_t bare_close(void *comm)
{
    (void)comm;
    return ncclSuccess;
}

__attribute__((visibility("default"))) const ncclNet_v8_t ncclNetPlugin_v8 = {
    .name = "bare",
    .init = bare_init,
    .devices = bare_devices,
    .getProperties = bare_properties,
    .listen = bare_listen,
    .connect = bare_connect,
    .accept = bare_accept,
    .regMr = bare_register,
    .isend = bare_isend,
    .irecv = bare_irecv,
    .test = bare_test,
    .closeListen = bare_close,
};
