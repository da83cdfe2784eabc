/* Virtual memory management, and memory that ranks share. The first range to which a piece of
 * memory is mapped holds its bytes. */
#include "sim/engine/engine.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    GRANULARITY = 2 << 20,
    ON_A_GPU = 1
};

/* CUmemAllocationProp. */
struct physical_properties {
    int type, handle_types, location_type, location;
    void *windows_metadata;
    unsigned char compression, for_nics;
};

struct physical {
    struct physical_properties properties;
    char *bytes;
};

int cuda_granularity(size_t *size)
{
    *size = GRANULARITY;
    return CUDA_OK;
}

int cuda_physical_create(struct physical **handle, size_t size,
                         const struct physical_properties *properties)
{
    if (!size || size % GRANULARITY)
        return CUDA_INVALID_VALUE;
    if (properties->location_type > ON_A_GPU)
        return CUDA_NOT_SUPPORTED;
    *handle = sim_alloc(sizeof **handle);
    (*handle)->properties = *properties;
    return CUDA_OK;
}

/* Only kernels would see that it stands for other memory. */
int cuda_multicast_create(struct physical **handle)
{
    *handle = sim_alloc(sizeof **handle);
    return CUDA_OK;
}

int cuda_physical_map(char *start, size_t size, size_t offset, struct physical *handle)
{
    struct sim_allocation *range = offset ? NULL : sim_device_find(start, size);
    if (!range)
        return CUDA_INVALID_VALUE;
    if (handle->bytes && size != range->size)
        sim_fail(SIM_UNSUPPORTED, "it maps GPU memory a second time, to a part of a range, as the "
                                  "fake GPU cannot");
    handle->bytes = handle->bytes ?: start;
    range->alias = handle->bytes - start;
    range->physical = handle;
    range->segment = size;
    range->unreachable |= !handle->properties.for_nics;
    return CUDA_OK;
}

int cuda_physical_at(struct physical **handle, const void *address)
{
    const struct sim_allocation *range = sim_device_find(address, 1);
    *handle = range ? range->physical : NULL;
    return *handle ? CUDA_OK : CUDA_INVALID_VALUE;
}

int cuda_physical_describe(struct physical_properties *properties, const struct physical *handle)
{
    *properties = handle->properties;
    return CUDA_OK;
}

int cuda_physical_export(int *descriptor, struct physical *handle)
{
    *descriptor = memfd_create("gpu memory", MFD_CLOEXEC);
    return write(*descriptor, &handle, sizeof handle) < 0 ? CUDA_OUT_OF_MEMORY : CUDA_OK;
}

int cuda_physical_import(struct physical **handle, int descriptor)
{
    return pread(descriptor, handle, sizeof *handle, 0) == sizeof *handle ? CUDA_OK
                                                                          : CUDA_INVALID_VALUE;
}

/* Ranks have one address space. */
int cuda_ipc_export(struct ipc_handle *handle, void *device)
{
    *handle = (struct ipc_handle){device};
    return sim_device_find(device, 1) ? CUDA_OK : CUDA_INVALID_VALUE;
}

int cuda_ipc_open(void **device, struct ipc_handle handle)
{
    *device = handle.device;
    return sim_device_find(*device, 1) ? CUDA_OK : CUDA_INVALID_VALUE;
}
