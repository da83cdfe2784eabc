/* The exported tables. An entry point carries the number of the version that introduced it. */
#include "core/nccl/gin/gin.h"
#include "core/nccl/shims/shims.h"

#define GIN_SLOTS_OF_EVERY_VERSION                                                                 \
    .name = NET_NAME, .devices = gin_count_devices, .listen = gin_listen,                          \
    .deregMrSym = gin_deregister, .closeColl = gin_close, .closeListen = gin_close_listener,       \
    .test = gin_test, .queryLastError = gin_query_error, .finalize = gin_finalize_v11

#define ACCESS(contexts, context)                                                                  \
    (&(const struct gin_access){                                                                   \
        contexts, context, rank, {from, from_offset}, {to, to_offset}, size})
#define SIGNAL (&(const struct gin_signal){{signal, signal_offset}, value, operation})

/* ---- v11 ---- */

static ncclResult_t gin_init_v11(void **context, uint64_t comm_id, ncclDebugLogger_t logger)
{
    (void)comm_id;
    *context = NULL;
    return gin_init(logger, false);
}

static ncclResult_t gin_finalize_v11(void *context)
{
    (void)context;
    return ncclSuccess;
}

/* NCCL keeps one description of a NIC, and takes it from here, so all else is as the net's. */
static ncclResult_t gin_properties_v11(int device, ncclNetProperties_v11_t *out)
{
    int count;
    ncclResult_t result = gin_count_devices(&count) ?: get_properties_v11(device, out);
    out->netDeviceType = NCCL_NET_DEVICE_GIN_PROXY;
    return result;
}

static ncclResult_t gin_connect_v11(void *context, void *handles[], int ranks, int rank,
                                    void *listener, void **group)
{
    (void)context;
    return gin_connect(listener, handles, ranks, rank, 1, group);
}

static ncclResult_t register_dma_buf_v11(void *group, void *data, size_t size, int kind,
                                         uint64_t offset, int descriptor, uint64_t flags,
                                         void **mhandle, void **gin_handle)
{
    ncclResult_t result = gin_register(group, data, size, kind, offset, descriptor, flags, mhandle);
    *gin_handle = *mhandle;
    return result;
}

static ncclResult_t register_v11(void *group, void *data, size_t size, int kind, uint64_t flags,
                                 void **mhandle, void **gin_handle)
{
    return register_dma_buf_v11(group, data, size, kind, 0, -1, flags, mhandle, gin_handle);
}

static ncclResult_t put_v11(void *group, uint64_t from_offset, void *from, size_t size,
                            uint64_t to_offset, void *to, uint32_t rank, void **request)
{
    return gin_put(ACCESS(gin_own_contexts(group), 0), NULL, request);
}

static ncclResult_t put_signal_v11(void *group, uint64_t from_offset, void *from, size_t size,
                                   uint64_t to_offset, void *to, uint32_t rank,
                                   uint64_t signal_offset, void *signal, uint64_t value,
                                   uint32_t operation, void **request)
{
    return gin_put(ACCESS(gin_own_contexts(group), 0), SIGNAL, request);
}

static ncclResult_t progress_v11(void *group)
{
    return gin_progress(gin_own_contexts(group));
}

EXPORTED ncclGin_v11_t ncclGinPlugin_v11 = {
    GIN_SLOTS_OF_EVERY_VERSION,
    .init = gin_init_v11,
    .getProperties = gin_properties_v11,
    .connect = gin_connect_v11,
    .regMrSym = register_v11,
    .regMrSymDmaBuf = register_dma_buf_v11,
    .iput = put_v11,
    .iputSignal = put_signal_v11,
    .ginProgress = progress_v11,
};

/* ---- v12 ---- */

static ncclResult_t gin_init_v12(void **context, uint64_t comm_id, ncclDebugLogger_t logger)
{
    (void)comm_id;
    *context = NULL;
    return gin_init(logger, true);
}

static ncclResult_t gin_connect_v12(void *context, void *handles[], int ranks, int rank,
                                    int connections, int queue_depth, void *listener, void **group)
{
    (void)context;
    (void)queue_depth;
    return gin_connect(listener, handles, ranks, rank, connections > 1 ? connections : 1, group);
}

static ncclResult_t put_v12(void *group, uint64_t from_offset, void *from, size_t size,
                            uint64_t to_offset, void *to, uint32_t rank, int connection,
                            void **request)
{
    return gin_put(ACCESS(gin_own_contexts(group), connection), NULL, request);
}

static ncclResult_t put_signal_v12(void *group, uint64_t from_offset, void *from, size_t size,
                                   uint64_t to_offset, void *to, uint32_t rank,
                                   uint64_t signal_offset, void *signal, uint64_t value,
                                   uint32_t operation, int connection, void **request)
{
    return gin_put(ACCESS(gin_own_contexts(group), connection), SIGNAL, request);
}

EXPORTED ncclGin_v12_t ncclGinPlugin_v12 = {
    GIN_SLOTS_OF_EVERY_VERSION,
    .init = gin_init_v12,
    .getProperties = gin_properties_v11,
    .connect = gin_connect_v12,
    .regMrSym = register_v11,
    .regMrSymDmaBuf = register_dma_buf_v11,
    .iput = put_v12,
    .iputSignal = put_signal_v12,
    .ginProgress = progress_v11,
};

/* ---- v13 ---- */

static ncclResult_t gin_properties_v13(int device, ncclNetProperties_v12_t *out)
{
    int count;
    ncclResult_t result = gin_count_devices(&count) ?: get_properties_v12(device, out);
    out->netDeviceType = NCCL_NET_DEVICE_GIN_PROXY;
    return result;
}

static ncclResult_t gin_connect_v13(void *context, void *handles[], int ranks, int rank,
                                    void *listener, void **group)
{
    (void)context;
    return gin_connect(listener, handles, ranks, rank, 0, group);
}

static ncclResult_t create_context_v13(void *group, ncclGinConfig_v13_t *config, void **contexts,
                                       ncclNetDeviceHandle_t **device_handle)
{
    (void)device_handle;
    return gin_create_contexts(group, config->nContexts, contexts);
}

static ncclResult_t put_v13(void *contexts, int context, uint64_t from_offset, void *from,
                            size_t size, uint64_t to_offset, void *to, uint32_t rank,
                            void **request)
{
    return gin_put(ACCESS(contexts, context), NULL, request);
}

static ncclResult_t put_signal_v13(void *contexts, int context, uint64_t from_offset, void *from,
                                   size_t size, uint64_t to_offset, void *to, uint32_t rank,
                                   uint64_t signal_offset, void *signal, uint64_t value,
                                   uint32_t operation, void **request)
{
    return gin_put(ACCESS(contexts, context), SIGNAL, request);
}

static ncclResult_t get_v13(void *contexts, int context, uint64_t from_offset, void *from,
                            size_t size, uint64_t to_offset, void *to, uint32_t rank,
                            void **request)
{
    return gin_get(ACCESS(contexts, context), request);
}

/* A get is done only when the GPU can see it. */
static ncclResult_t flush_v13(void *contexts, int context, void *mhandle, uint32_t rank,
                              void **request)
{
    (void)contexts;
    (void)context;
    (void)mhandle;
    (void)rank;
    *request = NULL;
    return ncclSuccess;
}

#define GIN_SLOTS_FROM_V13                                                                         \
    GIN_SLOTS_OF_EVERY_VERSION, .init = gin_init_v12, .getProperties = gin_properties_v13,         \
                                .connect = gin_connect_v13,                                        \
                                .destroyContext = gin_destroy_contexts, .iflush = flush_v13

EXPORTED ncclGin_v13_t ncclGinPlugin_v13 = {
    GIN_SLOTS_FROM_V13,       .createContext = create_context_v13,
    .regMrSym = register_v11, .regMrSymDmaBuf = register_dma_buf_v11,
    .iput = put_v13,          .iputSignal = put_signal_v13,
    .iget = get_v13,          .ginProgress = gin_progress,
};

EXPORTED extern ncclRma_v13_t ncclRmaPlugin_v13 __attribute__((alias("ncclGinPlugin_v13")));

/* ---- v14 ---- */

static ncclResult_t create_context_v14(void *group, ncclRmaConfig_v14_t *config, void **contexts)
{
    return gin_create_contexts(group, config->nContexts, contexts);
}

static ncclResult_t register_v14(void *group, void *data, size_t size, int kind, uint64_t flags,
                                 void **mhandle)
{
    return gin_register(group, data, size, kind, 0, -1, flags, mhandle);
}

static ncclResult_t put_signal_v14(void *contexts, int context, uint64_t from_offset, void *from,
                                   size_t size, uint64_t to_offset, void *to, uint32_t rank,
                                   uint64_t signal_offset, void *signal, uint64_t value,
                                   uint32_t operation, bool strong, void **request)
{
    (void)strong;
    return gin_put(ACCESS(contexts, context), SIGNAL, request);
}

#define GIN_SLOTS_FROM_V14                                                                         \
    GIN_SLOTS_FROM_V13, .createContext = create_context_v14, .regMrSym = register_v14,             \
                        .regMrSymDmaBuf = gin_register, .rmaProgress = gin_progress

EXPORTED ncclRma_v14_t ncclRmaPlugin_v14 = {
    GIN_SLOTS_FROM_V14,
    .iput = put_v13,
    .iputSignal = put_signal_v14,
    .iget = get_v13,
};

/* ---- v15 ---- */

static ncclResult_t put_v15(void *contexts, int context, uint64_t from_offset, void *from,
                            size_t size, uint64_t to_offset, void *to, uint32_t rank,
                            uint32_t options, void **request)
{
    (void)options;
    return gin_put(ACCESS(contexts, context), NULL, request);
}

static ncclResult_t put_signal_v15(void *contexts, int context, uint64_t from_offset, void *from,
                                   size_t size, uint64_t to_offset, void *to, uint32_t rank,
                                   uint64_t signal_offset, void *signal, uint64_t value,
                                   uint32_t operation, bool strong, uint32_t options,
                                   void **request)
{
    (void)strong;
    (void)options;
    return gin_put(ACCESS(contexts, context), SIGNAL, request);
}

static ncclResult_t get_v15(void *contexts, int context, uint64_t from_offset, void *from,
                            size_t size, uint64_t to_offset, void *to, uint32_t rank,
                            uint32_t options, void **request)
{
    (void)options;
    return gin_get(ACCESS(contexts, context), request);
}

EXPORTED ncclRma_v15_t ncclRmaPlugin_v15 = {
    GIN_SLOTS_FROM_V14,
    .iput = put_v15,
    .iputSignal = put_signal_v15,
    .iget = get_v15,
};

/* ---- v16 ---- */

/* A signal follows only its own context's puts. */
static ncclResult_t rma_properties_v16(void *group, ncclRmaProperties_v16_t *out)
{
    (void)group;
    out->flushesAllPutsOnAnySignal = false;
    return ncclSuccess;
}

EXPORTED ncclRma_v16_t ncclRmaPlugin_v16 = {
    GIN_SLOTS_FROM_V14, .getRmaProperties = rma_properties_v16,
    .iput = put_v15,    .iputSignal = put_signal_v15,
    .iget = get_v15,
};
