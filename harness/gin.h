/* A plugin's GIN or RMA table, at any version, behind one set of calls. As in plugin.h they add
 * nothing and check nothing, and an absent slot gives ncclInternalError. */
#ifndef RAILYARD_HARNESS_GIN_H
#define RAILYARD_HARNESS_GIN_H

#include "harness/plugin.h"
#include "nccl/gin.h"

struct gin_table {
    struct rank *rank;
    struct plugin *plugin;
    int version;
    const void *slots; /* NULL if the library has no such table */
};

struct gin_table gin_table_of(struct rank *rank, struct plugin *plugin, int version);
/* For the slots that may be NULL: "regMrSymDmaBuf", "iget", "iflush", "progress" and
 * "queryLastError". */
bool gin_has(const struct gin_table *table, const char *slot);
/* Whether a hang's call is one in which all ranks meet. */
bool gin_call_may_block(const char *call);

ncclResult_t gin_call_init(const struct gin_table *table, void **context, uint64_t comm_id);
ncclResult_t gin_call_finalize(const struct gin_table *table, void *context);
ncclResult_t gin_call_devices(const struct gin_table *table, int *count);
/* The struct starts full of `fill`. Before v13 only the fields up to vProps are given. */
ncclResult_t gin_call_properties(const struct gin_table *table, int device, uint8_t fill,
                                 ncclNetProperties_v12_t *properties);
/* From v16. */
ncclResult_t gin_call_rma_properties(const struct gin_table *table, void *coll_comm, uint8_t fill,
                                     uint8_t *flushes_all);

ncclResult_t gin_call_listen(const struct gin_table *table, void *context, int device, void *handle,
                             void **listen_comm);
ncclResult_t gin_call_close_listen(const struct gin_table *table, void *listen_comm);
/* Only v12 is told the number of contexts here. */
ncclResult_t gin_call_connect(const struct gin_table *table, void *context, void *handles[],
                              int ranks, int rank, int contexts, void *listen_comm,
                              void **coll_comm);
ncclResult_t gin_call_close_coll(const struct gin_table *table, void *coll_comm);
/* Before v13 these two make no call, and the collComm stands for its contexts. */
ncclResult_t gin_call_create_contexts(const struct gin_table *table, void *coll_comm, int count,
                                      void **contexts);
ncclResult_t gin_call_destroy_contexts(const struct gin_table *table, void *contexts);

/* NCCL gives back `for_gpu` in all that comes from a kernel. From v14 the two are one. */
struct gin_handles {
    void *for_host, *for_gpu;
};

/* With a `descriptor` of -1 this is regMrSym. */
ncclResult_t gin_call_register(const struct gin_table *table, void *coll_comm, void *data,
                               size_t size, int type, int descriptor, uint64_t flags,
                               struct gin_handles *handles);
ncclResult_t gin_call_deregister(const struct gin_table *table, void *coll_comm, void *mhandle);

/* What a version cannot express is dropped: the context in v11, `weak` and `options`. */
struct gin_operation {
    void *contexts;
    int context;
    uint32_t rank;
    bool gets;
    void *from, *to;
    uint64_t from_offset, to_offset;
    size_t size;
    void *signal; /* NULL for none */
    uint64_t signal_offset, signal_value;
    uint32_t signal_operation;
    bool weak;
    uint32_t options;
};

/* "iput", "iputSignal" or "iget". */
const char *gin_operation_slot(const struct gin_operation *operation);
ncclResult_t gin_call_post(const struct gin_table *table, const struct gin_operation *operation,
                           void **request);
ncclResult_t gin_call_flush(const struct gin_table *table, void *contexts, int context,
                            void *mhandle, uint32_t rank, void **request);
ncclResult_t gin_call_test(const struct gin_table *table, void *coll_comm, void *request,
                           int *done);
/* These two succeed where the slot is NULL. NCCL asks a proxy for its errors only from v13. */
ncclResult_t gin_call_progress(const struct gin_table *table, void *contexts);
ncclResult_t gin_call_query_error(const struct gin_table *table, void *contexts, bool *has_error);

#endif
