#include "sim/gpu/gdrcopy.h"

#include "sim/engine/engine.h"
#include "sim/gpu/memory.h"

#include <errno.h>
#include <string.h>

enum {
    PAGE = 4096,
    GPU_PAGE = 64 * 1024,
};

/* A handle is its place here, from 1. None is used again. */
static struct pin {
    bool pinned, mapped;
    int rank, gpu;
    char *bytes;
    size_t size;
} * pins;
static size_t pin_count;

static struct pin *pin_of(unsigned long handle, const char *call)
{
    struct pin *pin = handle - 1 < pin_count ? &pins[handle - 1] : NULL;
    if (pin && pin->pinned && pin->rank == sim_rank())
        return pin;
    sim_misuse(sim_rank(), "%s: the handle names no pinned buffer (gdrapi.h)", call);
    return NULL;
}

static void *gdr_open(void)
{
    return &pins;
}

static int gdr_close(void *session)
{
    (void)session;
    return 0;
}

/* Callers round to the GPU's pages, which are larger than the fake GPU's, so the range may begin
 * and end outside their allocation. */
static int pin_buffer(char *start, size_t size, unsigned long *handle)
{
    if ((uintptr_t)start % GPU_PAGE)
        return EINVAL;
    for (size_t offset = 0; offset < size; offset += PAGE) {
        const struct sim_allocation *allocation = sim_device_find(start + offset, 1);
        if (!allocation || allocation->rank != sim_rank())
            continue;
        pins = sim_resize(pins, ++pin_count * sizeof *pins);
        pins[pin_count - 1] = (struct pin){true,
                                           false,
                                           allocation->rank,
                                           allocation->gpu,
                                           (char *)sim_device_bytes(start + offset, 1) - offset,
                                           size};
        *handle = pin_count;
        return 0;
    }
    return EINVAL;
}

static int gdr_pin_buffer(void *session, char *start, size_t size, uint64_t token, uint32_t space,
                          unsigned long *handle)
{
    (void)session, (void)token, (void)space;
    return pin_buffer(start, size, handle);
}

static int gdr_pin_buffer_v2(void *session, char *start, size_t size, uint32_t flags,
                             unsigned long *handle)
{
    (void)session, (void)flags;
    return pin_buffer(start, size, handle);
}

static int gdr_unpin_buffer(void *session, unsigned long handle)
{
    (void)session;
    struct pin *pin = pin_of(handle, "gdr_unpin_buffer");
    if (pin)
        pin->pinned = false;
    return pin ? 0 : EINVAL;
}

static int gdr_map(void *session, unsigned long handle, void **mapping, size_t size)
{
    (void)session;
    struct pin *pin = pin_of(handle, "gdr_map");
    if (!pin || pin->mapped || size > pin->size)
        return EINVAL;
    pin->mapped = true;
    *mapping = pin->bytes;
    return 0;
}

static int gdr_unmap(void *session, unsigned long handle, void *mapping, size_t size)
{
    (void)session, (void)size;
    struct pin *pin = pin_of(handle, "gdr_unmap");
    if (!pin || !pin->mapped || mapping != pin->bytes)
        return EINVAL;
    pin->mapped = false;
    return 0;
}

/* The CPU's access comes over PCIe, behind the writes that NICs have sent ahead of it. */
static bool reach(unsigned long handle, const char *mapped, size_t size, const char *call)
{
    struct pin *pin = pin_of(handle, call);
    size_t offset = pin ? (uintptr_t)mapped - (uintptr_t)pin->bytes : 0;
    bool inside = pin && pin->mapped && offset <= pin->size && size <= pin->size - offset;
    if (inside)
        sim_device_flush(pin->rank, pin->gpu);
    else if (pin)
        sim_misuse(sim_rank(), "%s: the range is not in the handle's mapping (gdrapi.h)", call);
    return inside;
}

static int gdr_copy_to_mapping(unsigned long handle, char *mapped, const void *from, size_t size)
{
    if (!reach(handle, mapped, size, "gdr_copy_to_mapping"))
        return EINVAL;
    memcpy(mapped, from, size);
    return 0;
}

static int gdr_copy_from_mapping(unsigned long handle, void *to, const char *mapped, size_t size)
{
    if (!reach(handle, mapped, size, "gdr_copy_from_mapping"))
        return EINVAL;
    memcpy(to, mapped, size);
    return 0;
}

static void gdr_runtime_get_version(int *major, int *minor)
{
    *major = 2;
    *minor = 5;
}

static int gdr_driver_get_version(void *session, int *major, int *minor)
{
    (void)session;
    gdr_runtime_get_version(major, minor);
    return 0;
}

#define ROW(name)                                                                                  \
    {                                                                                              \
#name, (void *)(name)                                                                      \
    }

const struct sim_symbol gdrcopy_symbols[] = {
    ROW(gdr_open),
    ROW(gdr_close),
    ROW(gdr_pin_buffer),
    ROW(gdr_pin_buffer_v2),
    ROW(gdr_unpin_buffer),
    ROW(gdr_map),
    ROW(gdr_unmap),
    ROW(gdr_copy_to_mapping),
    ROW(gdr_copy_from_mapping),
    ROW(gdr_runtime_get_version),
    ROW(gdr_driver_get_version),
    {NULL, NULL},
};
