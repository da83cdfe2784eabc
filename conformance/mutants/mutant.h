/* Defects that show at the plugin interface: each replaces some of the specimen's entry points. */
#ifndef RAILYARD_CONFORMANCE_MUTANTS_MUTANT_H
#define RAILYARD_CONFORMANCE_MUTANTS_MUTANT_H

#include "conformance/mutants/specimen/specimen.h"

struct mutant {
    const char *name;
    ncclNet_v12_t replaces;
};

/* Each ends with {0}. */
extern const struct mutant device_mutants[], connection_mutants[], request_mutants[],
    payload_mutants[], memory_mutants[], teardown_mutants[], thread_mutants[];

/* The specimen with the chosen defect. */
extern ncclNet_v12_t ncclNetPlugin_v12;

/* The longer signatures, and the sound call with the same arguments. */
#define INIT                                                                                       \
    void **context, uint64_t comm_id, ncclNetCommConfig_v12_t *config, ncclDebugLogger_t logger,   \
        ncclProfilerCallback_t profiler
#define SOUND_INIT specimen.init(context, comm_id, config, logger, profiler)
#define PROPERTIES int device, ncclNetProperties_v12_t *properties
#define SOUND_PROPERTIES specimen.getProperties(device, properties)
#define LISTEN void *context, int device, void *handle, void **listener
#define SOUND_LISTEN specimen.listen(context, device, handle, listener)
#define CONNECT                                                                                    \
    void *context, int device, void *handle, void **comm, ncclNetDeviceHandle_t **offload
#define SOUND_CONNECT specimen.connect(context, device, handle, comm, offload)
#define ACCEPT void *listener, void **comm, ncclNetDeviceHandle_t **offload
#define SOUND_ACCEPT specimen.accept(listener, comm, offload)
#define REGISTER void *comm, void *data, size_t size, int type, void **mhandle
#define SOUND_REGISTER specimen.regMr(comm, data, size, type, mhandle)
#define ISEND                                                                                      \
    void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle, void **request
#define SOUND_ISEND specimen.isend(comm, data, size, tag, mhandle, phandle, request)
#define IRECV                                                                                      \
    void *comm, int count, void **data, size_t *sizes, int *tags, void **mhandles,                 \
        void **phandles, void **request
#define SOUND_IRECV specimen.irecv(comm, count, data, sizes, tags, mhandles, phandles, request)
#define IFLUSH void *comm, int count, void **data, int *sizes, void **mhandles, void **request
#define SOUND_IFLUSH specimen.iflush(comm, count, data, sizes, mhandles, request)
#define TEST void *request, int *done, int *sizes
#define SOUND_TEST specimen.test(request, done, sizes)

static inline struct specimen_comm *as_comm(void *comm)
{
    return comm;
}

static inline struct specimen_request *as_request(void *request)
{
    return request;
}

static inline bool is_host(const struct specimen_registration *registration)
{
    return registration && registration->region->type == NCCL_PTR_HOST;
}

static inline bool is_receive(const struct specimen_request *request)
{
    return !request->comm->sends && !request->is_flush;
}

/* Reports the request done and leaves it to run on; the comm's close releases it. */
static inline ncclResult_t claim_done(struct specimen_request *request, int *done, int *sizes)
{
    for (int i = 0; sizes && i < request->count; i++)
        sizes[i] =
            (int)(request->parts[i].matched ? request->parts[i].size : request->parts[i].capacity);
    request->forgotten = true;
    request->comm->request_count--;
    *done = 1;
    return ncclSuccess;
}

static inline void poll_comm(struct specimen_comm *comm)
{
    specimen_lock();
    wire_progress(comm);
    specimen_unlock();
}

#endif
