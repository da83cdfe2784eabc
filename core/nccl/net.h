/* The plugin, once, at the widest types. Each ABI version is a shim over these functions. */
#ifndef RAILYARD_CORE_NCCL_NET_H
#define RAILYARD_CORE_NCCL_NET_H

#include "nccl/common.h"

#include <stdbool.h>

#define NET_NAME "Railyard"

enum {
    NET_GROUP_MAX = 8
};

/* Where a function takes a context, NULL is the one that versions before 11 share. */
struct net_context;

struct net_properties {
    char *name, *pci_path;
    uint64_t guid;
    int memory_kinds; /* NCCL_PTR_* */
    int speed_mbps;
    float latency_us;
    int comms_max;
    size_t message_max;
};

/* What becomes of a send that is larger than its receive buffer. */
enum net_oversize {
    OVERSIZE_FAILS,
    OVERSIZE_TRUNCATES_WITH_GPUS, /* for NCCL 2.20 to 2.23, which then send the rest */
};

struct net_wishes {
    int traffic_class; /* as in ncclConfig_t */
    /* Before 2.17 every rank has its send comm before it first calls accept. Such a comm refuses
     * sends until it is accepted. */
    bool before_accept;
};

ncclResult_t net_init(struct net_context **context, ncclDebugLogger_t logger);
/* For the connections that the context makes from now on; as in ncclConfig_t. */
void net_set_traffic_class(struct net_context *context, int traffic_class);
ncclResult_t net_finalize(struct net_context *context);
ncclResult_t net_count_devices(int *count);
ncclResult_t net_describe_device(int device, struct net_properties *properties);

ncclResult_t net_listen(struct net_context *context, int device, void *handle, size_t handle_size,
                        void **listen_comm);
/* These two yield NULL until they are done. Between calls, connect keeps its place in the handle.
 */
ncclResult_t net_connect(struct net_context *context, int device, void *handle, void **send_comm);
ncclResult_t net_connect_as(struct net_context *context, struct net_wishes wishes, int device,
                            void *handle, void **send_comm);
ncclResult_t net_accept(void *listen_comm, void **receive_comm);
/* Before v5 both must yield a comm. Connecting still cannot wait, for the same thread may be the
 * one to accept: the comm refuses sends until it has. */
ncclResult_t net_connect_at_once(int device, const void *handle, void **send_comm);
ncclResult_t net_accept_waiting(void *listen_comm, void **receive_comm);
ncclResult_t net_close(void *comm);
ncclResult_t net_close_listener(void *listen_comm);

ncclResult_t net_register(void *comm, void *data, size_t size, int kind, void **mhandle);
ncclResult_t net_register_dma_buf(void *comm, void *data, size_t size, int kind, uint64_t offset,
                                  int descriptor, void **mhandle);
ncclResult_t net_deregister(void *comm, void *mhandle);

ncclResult_t net_send(void *send_comm, void *data, size_t size, int tag, void *mhandle,
                      enum net_oversize oversize, void **request);
ncclResult_t net_receive(void *receive_comm, int count, void **data, const size_t *sizes,
                         const int *tags, void **mhandles, void **request);
ncclResult_t net_flush(void *receive_comm, int count, void **data, int *sizes, void **mhandles,
                       void **request);
ncclResult_t net_test(void *request, int *done, int *sizes);

/* Logs a caller's mistake, and returns ncclInternalError. */
ncclResult_t net_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
