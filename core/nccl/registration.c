#include "core/nccl/comm.h"

#include <stdlib.h>

static ncclResult_t register_range(struct comm *comm, struct memory_range range, int kind,
                                   void **mhandle)
{
    *mhandle = NULL;
    if (!comm || (kind != NCCL_PTR_HOST && kind != NCCL_PTR_CUDA))
        return net_misuse("cannot register memory of type %d on comm %p", kind, (void *)comm);
    /* Alike for both kinds of comm, so that they share registrations. A key leaves this process
     * only in an advert. */
    range.access = REGION_TARGET;
    range.on_device = kind == NCCL_PTR_CUDA;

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
        comm->has_device_memory |= range.on_device;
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

static void destroy(struct comm *comm, struct registration *registration)
{
    if (registration->region)
        region_release(&comm->endpoint->domain, registration->region, registration->range.size);
    list_remove(&registration->of_comm);
    free(registration);
}

ncclResult_t net_deregister(void *opaque, void *mhandle)
{
    struct comm *comm = opaque;
    if (!comm || !mhandle)
        return ncclSuccess;
    endpoint_lock(comm->endpoint);
    requests_abandon(comm, mhandle);
    destroy(comm, mhandle);
    endpoint_unlock(comm->endpoint);
    return ncclSuccess;
}

void registrations_destroy(struct comm *comm)
{
    list_for_each_safe (registration, &comm->registrations, struct registration, of_comm)
        destroy(comm, registration);
}
