#include "conformance/driver/region.h"

#include "common/payload.h"
#include "conformance/audit.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    CHUNK = 16384 /* GPU memory passes through the stack in such pieces */
};

struct case_region *region_over(struct end *end, enum rank_memory kind, void *base, size_t size)
{
    struct driven_link *link = end->link;
    struct case_region *region = link_alloc(link, sizeof *region);
    region->end = end;
    region->kind = kind;
    region->base = base;
    region->size = size;
    region->next = link->regions;
    link->regions = region;
    return region;
}

static ncclResult_t register_exported(struct case_region *region)
{
    struct driver *driver = region->end->driver;
    size_t lead = (uintptr_t)region->base % getpagesize(), size = lead + region->size;
    int descriptor = rank_export_dmabuf(driver->rank, region->base - lead, size);
    ncclResult_t result =
        plugin_register_dmabuf(driver->plugin, region->end->comm, region->base - lead, size,
                               NCCL_PTR_CUDA, 0, descriptor, &region->mhandle);
    close(descriptor);
    return result;
}

ncclResult_t region_try_register(struct case_region *region)
{
    struct driver *driver = region->end->driver;
    int type = region->kind == RANK_DEVICE ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
    region->mhandle = NULL;
    region->id =
        end_record(region->end, (struct trial_call){"register", .bytes = region->size,
                                                    .on_gpu = region->kind == RANK_DEVICE});
    bool exports = type == NCCL_PTR_CUDA && !(driver->properties.ptr_support & NCCL_PTR_CUDA);
    ncclResult_t result = exports ? register_exported(region)
                                  : plugin_register(driver->plugin, region->end->comm, region->base,
                                                    region->size, type, &region->mhandle);
    region->registered = result == ncclSuccess;
    return result;
}

struct case_region *region_view(struct end *end, enum rank_memory kind, void *base, size_t size)
{
    struct case_region *region = region_over(end, kind, base, size);
    end_check(end, region_try_register(region), "regMr");
    return region;
}

struct case_region *region_new_unregistered(struct end *end, enum rank_memory kind, size_t size)
{
    struct case_region *region =
        region_over(end, kind, rank_alloc(end->driver->rank, kind, size), size);
    region->owns_memory = true;
    return region;
}

struct case_region *region_new(struct end *end, enum rank_memory kind, size_t size)
{
    struct case_region *region = region_new_unregistered(end, kind, size);
    end_check(end, region_try_register(region), "regMr");
    return region;
}

void region_deregister(struct case_region *region)
{
    if (!region->registered)
        return;
    struct driver *driver = region->end->driver;
    if (region->end->connect_id)
        end_record(region->end, (struct trial_call){"deregister", .region = region->id});
    if (region->lent) {
        trial_narrate(driver->rank, driver->trial, "deregMr with requests outstanding");
        audit_aborted();
    }
    driver_require(driver, plugin_deregister(driver->plugin, region->end->comm, region->mhandle),
                   "deregMr");
    region->registered = false;
}

void region_release(struct case_region *region)
{
    struct driver *driver = region->end->driver;
    region_deregister(region);
    /* Lent memory otherwise stays mapped for good, so that only CLOSE-2's cases depend on it. */
    if (region->owns_memory && (!region->lent || (driver->hostility & FREE_LENT)))
        rank_free(driver->rank, region->kind, region->base, region->size);
    region->owns_memory = false;
}

static struct rank *rank_of(const struct case_region *region)
{
    return region->end->driver->rank;
}

void region_read(const struct case_region *region, size_t offset, void *to, size_t size)
{
    rank_peek(rank_of(region), region->kind, to, region->base + offset, size);
}

void region_set(struct case_region *region, size_t offset, size_t size, uint8_t value)
{
    if (region->kind != RANK_DEVICE) {
        memset(region->base + offset, value, size);
        return;
    }
    uint8_t chunk[CHUNK];
    memset(chunk, value, MIN(size, CHUNK));
    for (size_t at = 0; at < size; at += CHUNK)
        rank_write(rank_of(region), RANK_DEVICE, region->base + offset + at, chunk,
                   MIN(size - at, CHUNK));
}

void region_write_message(struct case_region *region, size_t offset, size_t size, uint64_t key)
{
    if (region->kind != RANK_DEVICE) {
        payload_fill(region->base + offset, size, key, 0);
        return;
    }
    uint8_t chunk[CHUNK];
    for (size_t at = 0; at < size; at += CHUNK) {
        size_t piece = MIN(size - at, CHUNK);
        payload_fill(chunk, piece, key, at);
        rank_write(rank_of(region), RANK_DEVICE, region->base + offset + at, chunk, piece);
    }
}

static const uint8_t *visible(const struct case_region *region, size_t offset, size_t size,
                              uint8_t chunk[CHUNK])
{
    if (region->kind != RANK_DEVICE)
        return region->base + offset;
    region_read(region, offset, chunk, size);
    return chunk;
}

size_t region_match(const struct case_region *region, size_t offset, size_t size, uint8_t value)
{
    uint8_t chunk[CHUNK];
    for (size_t at = 0; at < size; at += CHUNK) {
        size_t piece = MIN(size - at, CHUNK);
        const uint8_t *bytes = visible(region, offset + at, piece, chunk);
        if (bytes[0] == value && memcmp(bytes, bytes + 1, piece - 1) == 0)
            continue;
        size_t same = 0;
        while (same < piece && bytes[same] == value)
            same++;
        if (same < piece)
            return at + same;
    }
    return size;
}

size_t region_match_message(const struct case_region *region, size_t offset, size_t size,
                            uint64_t key)
{
    uint8_t chunk[CHUNK];
    for (size_t at = 0; at < size; at += CHUNK) {
        size_t piece = MIN(size - at, CHUNK);
        size_t same = payload_check(visible(region, offset + at, piece, chunk), piece, key, at);
        if (same < piece)
            return at + same;
    }
    return size;
}
