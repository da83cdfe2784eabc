#include "harness/gin.h"

#include <string.h>

#define PREFIX "GIN "

#define AS(type) ((const ncclGin_##type##_t *)table->slots)
#define AS_RMA(type) ((const ncclRma_##type##_t *)table->slots)

/* A slot that has one type in these versions. v15 differs from v14 only in its data calls. */
#define FROM_V14(slot) (table->version == 16 ? AS_RMA(v16)->slot : AS_RMA(v14)->slot)
#define FROM_V15(slot) (table->version == 16 ? AS_RMA(v16)->slot : AS_RMA(v15)->slot)
#define FROM_V13(slot) (table->version == 13 ? AS(v13)->slot : FROM_V14(slot))
#define ANY(slot) (table->version < 13 ? AS(v11)->slot : FROM_V13(slot))

#define CALL(name, function, ...)                                                                  \
    ((function) ? (plugin_enter(table->plugin, PREFIX name),                                       \
                   plugin_leave(table->plugin, (function)(__VA_ARGS__)))                           \
                : ncclInternalError)

struct gin_table gin_table_of(struct rank *rank, struct plugin *plugin, int version)
{
    return (struct gin_table){rank, plugin, version,
                              plugin_other_table(plugin, INTERFACE_GIN, version)};
}

static ncclGinCall_v11_t progress_slot(const struct gin_table *table)
{
    return table->version < 13    ? AS(v11)->ginProgress
           : table->version == 13 ? AS(v13)->ginProgress
                                  : FROM_V14(rmaProgress);
}

bool gin_has(const struct gin_table *table, const char *slot)
{
    int version = table->version;
    if (strcmp(slot, "progress") == 0)
        return progress_slot(table);
    if (strcmp(slot, "regMrSymDmaBuf") == 0)
        return version < 14 ? !!AS(v11)->regMrSymDmaBuf : !!FROM_V14(regMrSymDmaBuf);
    if (version < 13)
        return false;
    if (strcmp(slot, "iget") == 0)
        return version == 13 ? !!AS(v13)->iget : !!FROM_V15(iget);
    return strcmp(slot, "iflush") == 0 ? !!FROM_V13(iflush) : !!FROM_V13(queryLastError);
}

bool gin_call_may_block(const char *call)
{
    return strcmp(call, PREFIX "connect") == 0 || strcmp(call, PREFIX "createContext") == 0 ||
           strncmp(call, PREFIX "regMrSym", strlen(PREFIX "regMrSym")) == 0;
}

ncclResult_t gin_call_init(const struct gin_table *table, void **context, uint64_t comm_id)
{
    return CALL("init", ANY(init), context, comm_id, plugin_logger());
}

ncclResult_t gin_call_finalize(const struct gin_table *table, void *context)
{
    return CALL("finalize", ANY(finalize), context);
}

ncclResult_t gin_call_devices(const struct gin_table *table, int *count)
{
    return CALL("devices", ANY(devices), count);
}

ncclResult_t gin_call_properties(const struct gin_table *table, int device, uint8_t fill,
                                 ncclNetProperties_v12_t *properties)
{
    bool old = table->version < 13;
    size_t size = old ? sizeof(ncclNetProperties_v11_t) : sizeof *properties;
    void *guarded = memset(rank_alloc(table->rank, RANK_GUARDED, size), fill, size);
    ncclResult_t result = old ? CALL("getProperties", AS(v11)->getProperties, device, guarded)
                              : CALL("getProperties", FROM_V13(getProperties), device, guarded);
    *properties = (ncclNetProperties_v12_t){0};
    memcpy(properties, guarded, old ? offsetof(ncclNetProperties_v11_t, vProps) : size);
    rank_free(table->rank, RANK_GUARDED, guarded, size);
    return result;
}

ncclResult_t gin_call_rma_properties(const struct gin_table *table, void *coll_comm, uint8_t fill,
                                     uint8_t *flushes_all)
{
    void *guarded = memset(rank_alloc(table->rank, RANK_GUARDED, 1), fill, 1);
    ncclResult_t result =
        CALL("getRmaProperties", AS_RMA(v16)->getRmaProperties, coll_comm, guarded);
    memcpy(flushes_all, guarded, 1);
    rank_free(table->rank, RANK_GUARDED, guarded, 1);
    return result;
}

ncclResult_t gin_call_listen(const struct gin_table *table, void *context, int device, void *handle,
                             void **listen_comm)
{
    return CALL("listen", ANY(listen), context, device, handle, listen_comm);
}

ncclResult_t gin_call_close_listen(const struct gin_table *table, void *listen_comm)
{
    return CALL("closeListen", ANY(closeListen), listen_comm);
}

ncclResult_t gin_call_connect(const struct gin_table *table, void *context, void *handles[],
                              int ranks, int rank, int contexts, void *listen_comm,
                              void **coll_comm)
{
    if (table->version == 12)
        return CALL("connect", AS(v12)->connect, context, handles, ranks, rank, contexts, 0,
                    listen_comm, coll_comm);
    return CALL("connect", ANY(connect), context, handles, ranks, rank, listen_comm, coll_comm);
}

ncclResult_t gin_call_close_coll(const struct gin_table *table, void *coll_comm)
{
    return CALL("closeColl", ANY(closeColl), coll_comm);
}

ncclResult_t gin_call_create_contexts(const struct gin_table *table, void *coll_comm, int count,
                                      void **contexts)
{
    if (table->version < 13) {
        *contexts = coll_comm;
        return ncclSuccess;
    }
    /* NCCL 2.30.3 and 2.30.4 give a proxy no place for a device handle. */
    ncclGinConfig_v13_t old = {.nContexts = count, .trafficClass = NCCL_NET_TRAFFIC_CLASS_UNDEF};
    ncclRmaConfig_v14_t config = {count, NCCL_NET_TRAFFIC_CLASS_UNDEF, 1};
    return table->version == 13
               ? CALL("createContext", AS(v13)->createContext, coll_comm, &old, contexts, NULL)
               : CALL("createContext", FROM_V14(createContext), coll_comm, &config, contexts);
}

ncclResult_t gin_call_destroy_contexts(const struct gin_table *table, void *contexts)
{
    return table->version < 13 ? ncclSuccess
                               : CALL("destroyContext", FROM_V13(destroyContext), contexts);
}

ncclResult_t gin_call_register(const struct gin_table *table, void *coll_comm, void *data,
                               size_t size, int type, int descriptor, uint64_t flags,
                               struct gin_handles *handles)
{
    void **first = &handles->for_host, **second = &handles->for_gpu;
    if (table->version < 14)
        return descriptor < 0 ? CALL("regMrSym", AS(v11)->regMrSym, coll_comm, data, size, type,
                                     flags, first, second)
                              : CALL("regMrSymDmaBuf", AS(v11)->regMrSymDmaBuf, coll_comm, data,
                                     size, type, 0, descriptor, flags, first, second);
    ncclResult_t result =
        descriptor < 0
            ? CALL("regMrSym", FROM_V14(regMrSym), coll_comm, data, size, type, flags, first)
            : CALL("regMrSymDmaBuf", FROM_V14(regMrSymDmaBuf), coll_comm, data, size, type, 0,
                   descriptor, flags, first);
    *second = *first;
    return result;
}

ncclResult_t gin_call_deregister(const struct gin_table *table, void *coll_comm, void *mhandle)
{
    return CALL("deregMrSym", ANY(deregMrSym), coll_comm, mhandle);
}

const char *gin_operation_slot(const struct gin_operation *operation)
{
    return operation->gets ? "iget" : operation->signal ? "iputSignal" : "iput";
}

#define ON_CONTEXT op->contexts, op->context
#define MOVE op->from_offset, op->from, op->size, op->to_offset, op->to, op->rank
#define SIGNAL op->signal_offset, op->signal, op->signal_value, op->signal_operation

static ncclResult_t put(const struct gin_table *table, const struct gin_operation *op,
                        void **request)
{
    switch (table->version) {
    case 11:
        return CALL("iput", AS(v11)->iput, op->contexts, MOVE, request);
    case 12:
        return CALL("iput", AS(v12)->iput, op->contexts, MOVE, op->context, request);
    case 13:
    case 14:
        return CALL("iput", AS(v13)->iput, ON_CONTEXT, MOVE, request);
    default:
        return CALL("iput", FROM_V15(iput), ON_CONTEXT, MOVE, op->options, request);
    }
}

static ncclResult_t put_signal(const struct gin_table *table, const struct gin_operation *op,
                               void **request)
{
    switch (table->version) {
    case 11:
        return CALL("iputSignal", AS(v11)->iputSignal, op->contexts, MOVE, SIGNAL, request);
    case 12:
        return CALL("iputSignal", AS(v12)->iputSignal, op->contexts, MOVE, SIGNAL, op->context,
                    request);
    case 13:
        return CALL("iputSignal", AS(v13)->iputSignal, ON_CONTEXT, MOVE, SIGNAL, request);
    case 14:
        return CALL("iputSignal", AS_RMA(v14)->iputSignal, ON_CONTEXT, MOVE, SIGNAL, !op->weak,
                    request);
    default:
        return CALL("iputSignal", FROM_V15(iputSignal), ON_CONTEXT, MOVE, SIGNAL, !op->weak,
                    op->options, request);
    }
}

ncclResult_t gin_call_post(const struct gin_table *table, const struct gin_operation *op,
                           void **request)
{
    if (!op->gets)
        return op->signal ? put_signal(table, op, request) : put(table, op, request);
    if (table->version < 13)
        return ncclInternalError;
    return table->version < 15
               ? CALL("iget", AS(v13)->iget, ON_CONTEXT, MOVE, request)
               : CALL("iget", FROM_V15(iget), ON_CONTEXT, MOVE, op->options, request);
}

ncclResult_t gin_call_flush(const struct gin_table *table, void *contexts, int context,
                            void *mhandle, uint32_t rank, void **request)
{
    return table->version < 13
               ? ncclInternalError
               : CALL("iflush", FROM_V13(iflush), contexts, context, mhandle, rank, request);
}

ncclResult_t gin_call_test(const struct gin_table *table, void *coll_comm, void *request, int *done)
{
    return CALL("test", ANY(test), coll_comm, request, done);
}

ncclResult_t gin_call_progress(const struct gin_table *table, void *contexts)
{
    return progress_slot(table) ? CALL("progress", progress_slot(table), contexts) : ncclSuccess;
}

ncclResult_t gin_call_query_error(const struct gin_table *table, void *contexts, bool *has_error)
{
    *has_error = false;
    return gin_has(table, "queryLastError")
               ? CALL("queryLastError", FROM_V13(queryLastError), contexts, has_error)
               : ncclSuccess;
}
