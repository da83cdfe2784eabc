#include "core/nccl/comm.h"

#include <stdlib.h>

static ncclResult_t register_range(struct comm *comm, struct memory_range range, int kind,
                                   void **mhandle)
{
    *mhandle = NULL;
    if (!comm || (kind != NCCL_PTR_HOST && kind != NCCL_PTR_CUDA))
        return net_misuse("cannot register memory of type %d on comm %p", kind, (void *)comm);
    /* NCCL registers a user's GPU buffer once, on a send comm, and counts on every later
     * registration of it being free. Host memory that is only sent needs no remote access. */
    range.on_device = kind == NCCL_PTR_CUDA;
    range.access = comm->sends && !range.on_device ? REGION_SOURCE : REGION_TARGET;

    struct cause cause;
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return report_failure(cause_no_memory(&cause), &cause);
    *registration = (struct registration){.range = range};

    endpoint_lock(comm->endpoint);
    int error = range.size == 0 ? 0
                                : region_acquire(&comm->endpoint->domain, &range,
                                                 &registration->region, &cause);
    if (!error) {
        list_append(&comm->registrations, &registration->of_comm);
        if (range.on_device && !comm->sends)
            receiver_note_device_memory(comm);
    }
    endpoint_unlock(comm->endpoint);
    if (error) {
        free(registration);
        return report_failure(error, &cause);
    }
    *mhandle = registration;
    return ncclSuccess;
}

ncclResult_t net_register(void *comm, void *data, size_t size, int kind, void **mhandle)
{
    return register_range(comm, (struct memory_range){.start = data, .size = size}, kind, mhandle);
}

ncclResult_t net_register_dma_buf(void *comm, void *data, size_t size, int kind, uint64_t offset,
                                  int descriptor, void **mhandle)
{
    struct memory_range range = {.start = data,
                                 .size = size,
                                 .by_dma_buf = descriptor >= 0,
                                 .dma_buf = descriptor,
                                 .dma_buf_offset = offset};
    return register_range(comm, range, kind, mhandle);
}

static void release(struct comm *comm, struct registration *registration)
{
    if (registration->region)
        region_release(&comm->endpoint->domain, registration->region, registration->range.size);
    registration->region = NULL;
}

static void destroy_closed_comm(struct holding *holding)
{
    struct comm *comm = owner_of(holding, struct comm, holding);
    list_for_each_safe (registration, &comm->registrations, struct registration, of_comm)
        free(registration);
    list_remove(&holding->of_adapter);
    free(comm);
}

ncclResult_t net_deregister(void *opaque, void *mhandle)
{
    struct comm *comm = opaque;
    struct registration *registration = mhandle;
    if (!comm || !registration)
        return ncclSuccess;
    struct endpoint *endpoint = comm->endpoint;
    endpoint_lock(endpoint);
    requests_abandon(comm, registration);
    release(comm, registration);
    list_remove(&registration->of_comm);
    free(registration);
    if (!comm->connection && list_empty(&comm->registrations))
        destroy_closed_comm(&comm->holding);
    endpoint_unlock(endpoint);
    return ncclSuccess;
}

void registrations_release(struct comm *comm)
{
    list_for_each (registration, &comm->registrations, struct registration, of_comm)
        release(comm, registration);
    comm->holding.close = destroy_closed_comm;
    if (list_empty(&comm->registrations))
        destroy_closed_comm(&comm->holding);
}
