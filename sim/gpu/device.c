/* GPUs, their attributes, and the memory that a rank has allocated or pinned through CUDA. */
#include "sim/effect.h"
#include "sim/engine/engine.h"
#include "sim/faults/inject.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"
#include "sim/platform/pci.h"

#include <stdlib.h>
#include <string.h>

static int gpus(void)
{
    return sim_config()->platform.gpus;
}

int cuda_device_count(int *count)
{
    *count = gpus();
    return cuda_check_gpu(0);
}

bool cuda_is_struck(void)
{
    return fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, FAULT_CALL_CUDA);
}

int cuda_device_attribute(int *value, int attribute, int gpu)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    const struct platform *platform = &sim_config()->platform;
    if (cuda_check_gpu(gpu))
        return cuda_check_gpu(gpu);
    switch (attribute) {
    case 19:  /* can map host memory */
    case 41:  /* unified addressing */
    case 91:  /* can use a host pointer for registered memory */
    case 102: /* virtual memory management */
    case 117: /* GPUDirect writes can be flushed by the host */
    case 122: /* 64-bit stream memory operations */
        *value = 1;
        break;
    case 110: /* GPUDirect with virtual memory management */
    case 116: /* GPUDirect */
    case 124: /* DMA-BUF */
        *value = platform->gpu_direct;
        break;
    case 33: /* PCI bus */
        *value = pci_gpu(platform, gpu).bus;
        break;
    case 34: /* PCI device */
        *value = pci_gpu(platform, gpu).slot;
        break;
    case 75: /* major compute capability: the last one whose writes need a flush */
        *value = 8;
        break;
    default:
        *value = 0;
    }
    return CUDA_OK;
}

int cuda_bus_id(char *text, int size, int gpu)
{
    if (cuda_check_gpu(gpu))
        return cuda_check_gpu(gpu);
    struct pci_function function = pci_gpu(&sim_config()->platform, gpu);
    snprintf(text, size, "0000:%02X:%02X.0", function.bus, function.slot);
    return CUDA_OK;
}

int cuda_version(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_OK;
}

int cuda_flush_writes(void)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    sim_effect((struct sim_effect){SIM_GPU_FLUSHED});
    sim_device_flush(sim_rank(), cuda_current_gpu());
    sim_spend(SIM_US);
    return cuda_check_gpu(0);
}

const char *cuda_status_text(int status)
{
    static const char *const texts[] = {
        [CUDA_OK] = "no error",
        [CUDA_INVALID_VALUE] = "invalid argument",
        [CUDA_OUT_OF_MEMORY] = "out of memory",
        [CUDA_NO_DEVICE] = "the simulated platform has no GPU",
        [CUDA_INVALID_DEVICE] = "no such GPU",
        [CUDA_INVALID_HANDLE] = "no such stream or event",
        [CUDA_NOT_FOUND] = "no such symbol",
        [CUDA_NOT_READY] = "not ready",
        [CUDA_ALREADY_REGISTERED] = "memory is already pinned",
        [CUDA_NOT_REGISTERED] = "memory is not pinned",
        [CUDA_NOT_SUPPORTED] = "not supported",
        [CUDA_CAPTURE_FORBIDS] = "not permitted while a stream is captured",
        [CUDA_CAPTURE_SPOILT] = "the capture was spoilt by an earlier call",
        [CUDA_CAPTURE_IMPLICIT] = "the default stream would join a captured one",
    };
    return status >= 0 && status <= CUDA_CAPTURE_IMPLICIT && texts[status] ? texts[status]
                                                                           : "unknown error";
}

int cuda_lookup(const char *name, void **function, int *found)
{
    *function = cuda_entry_point(name);
    if (found)
        *found = !*function; /* 0 is success */
    return CUDA_OK;
}

int cuda_lookup_before_12(const char *name, void **function)
{
    return cuda_lookup(name, function, NULL);
}

int cuda_malloc(void **device, size_t size)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    int status =
        cuda_context_retain(&(uintptr_t){0}, cuda_current_gpu()) ?: capture_check_unsafe_call(NULL);
    if (status)
        return status;
    *device = size ? sim_device_alloc(sim_rank(), cuda_current_gpu(), size) : NULL;
    return *device || !size ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

static struct host_allocation **own_pinned(void)
{
    static struct host_allocation **by_rank;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    return &by_rank[sim_rank()];
}

static struct host_allocation **find_pinned(const void *host, size_t size)
{
    struct host_allocation **link = own_pinned();
    while (*link && ((uintptr_t)host + size <= (uintptr_t)(*link)->start ||
                     (uintptr_t)host >= (uintptr_t)(*link)->start + (*link)->size))
        link = &(*link)->next;
    return link;
}

bool cuda_is_pinned(const void *host)
{
    return *find_pinned(host, 1);
}

static int pin(void *host, size_t size, bool allocated)
{
    if (!gpus())
        return CUDA_NO_DEVICE;
    if (!host || !size || sim_is_device(host))
        return CUDA_INVALID_VALUE;
    if (!allocated && *find_pinned(host, size))
        return CUDA_ALREADY_REGISTERED;
    struct host_allocation *pinned = sim_alloc(sizeof *pinned);
    *pinned =
        (struct host_allocation){*own_pinned(), host, size, allocated, .gpu = cuda_current_gpu()};
    *own_pinned() = pinned;
    return CUDA_OK;
}

static bool unpin(void *host, bool allocated)
{
    struct host_allocation **link = find_pinned(host, 1), *pinned = *link;
    if (!pinned || pinned->start != host || pinned->allocated != allocated)
        return false;
    *link = pinned->next;
    free(pinned);
    return true;
}

int cuda_host_register(void *host, size_t size)
{
    return pin(host, size, false);
}

int cuda_host_unregister(void *host)
{
    return unpin(host, false) ? CUDA_OK : CUDA_NOT_REGISTERED;
}

int cuda_host_alloc(void **host, size_t size)
{
    *host = NULL;
    if (!gpus() || !size)
        return cuda_check_gpu(0);
    if (capture_check_unsafe_call(NULL))
        return CUDA_CAPTURE_FORBIDS;
    return posix_memalign(host, 4096, size) ? CUDA_OUT_OF_MEMORY : pin(*host, size, true);
}

int cuda_host_free(void *host)
{
    if (!host)
        return CUDA_OK;
    if (capture_check_unsafe_call(NULL))
        return CUDA_CAPTURE_FORBIDS;
    cuda_synchronize();
    if (!unpin(host, true))
        return CUDA_INVALID_VALUE;
    free(host);
    return CUDA_OK;
}

int cuda_malloc_pooled(void **device, size_t size)
{
    int status = cuda_malloc(device, size);
    struct sim_allocation *allocation = status ? NULL : sim_device_find(*device, size);
    if (allocation)
        allocation->pooled = allocation->unreachable = true;
    return status;
}

int cuda_malloc_managed(void **memory, size_t size)
{
    static uint64_t serial = UINT64_C(1) << 40; /* apart from device memory's */
    int status = cuda_host_alloc(memory, size);
    if (!status && size) {
        struct host_allocation *allocation = *find_pinned(*memory, 1);
        allocation->managed = true;
        allocation->id = ++serial;
    }
    return status;
}

struct host_allocation *cuda_find_managed(const void *address)
{
    struct host_allocation *allocation = *find_pinned(address, 1);
    return allocation && allocation->managed ? allocation : NULL;
}

int cuda_free(void *device)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    if (!device)
        return cuda_check_gpu(0);
    if (cuda_find_managed(device))
        return cuda_host_free(device);
    if (capture_check_unsafe_call(NULL))
        return CUDA_CAPTURE_FORBIDS;
    cuda_synchronize();
    return sim_device_free(device) ? CUDA_OK : CUDA_INVALID_VALUE;
}

int cuda_host_device_pointer(void **device, void *host)
{
    *device = host;
    return cuda_is_pinned(host) ? CUDA_OK : CUDA_INVALID_VALUE;
}
