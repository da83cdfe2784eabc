#include "conformance/mutants/specimen/specimen.h"

#include <rdma/fi_domain.h>
#include <stdlib.h>

enum {
    PAGE = 4096
};

static LIST_HEAD(, specimen_region) regions;

struct specimen_region *region_open(struct specimen_device *device, void *data, size_t size,
                                    int type)
{
    static uint64_t last_key;
    struct iovec range = {data, size};
    struct fi_mr_attr attributes = {
        .mr_iov = &range,
        .iov_count = 1,
        .access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE,
        .requested_key = ++last_key,
        .iface = type == NCCL_PTR_CUDA ? FI_HMEM_CUDA : FI_HMEM_SYSTEM,
    };
    struct fid_mr *mr;
    int status = fi_mr_regattr(device->domain, &attributes, 0, &mr);
    if (status != 0) {
        specimen_warn("fi_mr_regattr", status);
        return NULL;
    }
    struct specimen_region *region = malloc(sizeof *region);
    *region = (struct specimen_region){
        .device = device, .mr = mr, .start = data, .size = size, .type = type, .users = 1};
    LIST_INSERT_HEAD(&regions, region, link);
    return region;
}

void region_release(struct specimen_region *region)
{
    if (--region->users > 0)
        return;
    LIST_REMOVE(region, link);
    fi_close(&region->mr->fid);
    free(region);
}

void regions_close_all(void)
{
    for (struct specimen_region *region = LIST_FIRST(&regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        region->users = 1;
        region_release(region);
    }
}

uint64_t region_remote_address(const struct specimen_region *region, const void *data)
{
    bool virtual = region->device->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    return (uintptr_t)data - (virtual ? 0 : (uintptr_t)region->start);
}

static bool covers(const struct specimen_region *region, const void *data, size_t size)
{
    uintptr_t first = (uintptr_t)data, start = (uintptr_t)region->start;
    uintptr_t unit = mutant_is("cache-matches-by-page") ? PAGE : 1;
    if (mutant_is("cache-ignores-length"))
        return first == start;
    return first / unit >= start / unit &&
           (first + size - 1) / unit <= (start + region->size - 1) / unit;
}

static struct specimen_region *cached(const struct specimen_device *device, const void *data,
                                      size_t size, int type)
{
    if (mutant_is("global-without-cache"))
        return NULL;
    for (struct specimen_region *region = LIST_FIRST(&regions); region;
         region = LIST_NEXT(region, link))
        if (region->device == device && region->type == type && covers(region, data, size))
            return region;
    return NULL;
}

ncclResult_t memory_register(struct specimen_comm *comm, void *data, size_t size, int type,
                             void **mhandle)
{
    if (type == NCCL_PTR_CUDA && !(comm->device->info->caps & FI_HMEM))
        return specimen_warn("registering GPU memory", -FI_ENOSYS);
    struct specimen_region *region = cached(comm->device, data, size, type);
    if (region)
        region->users++;
    else if (!(region = region_open(comm->device, data, size, type)))
        return ncclSystemError;
    if (mutant_is("cache-never-forgets"))
        region->users++;
    struct specimen_registration *registration = malloc(sizeof *registration);
    *registration = (struct specimen_registration){.region = region, .data = data};
    LIST_INSERT_HEAD(&comm->registrations, registration, link);
    *mhandle = registration;
    return ncclSuccess;
}

void memory_deregister(struct specimen_comm *comm, struct specimen_registration *registration)
{
    if (!registration)
        return;
    /* Closing a registration does not stop a transfer that is under way; closing the endpoint does.
     */
    if (comm->endpoint && transfers_use(comm, registration)) {
        if (mutant_is("dereg-deferred") || mutant_is("close-leaves-transfers"))
            return;
        wire_fence(comm);
    }
    LIST_REMOVE(registration, link);
    region_release(registration->region);
    free(registration);
}
