#include "sim/provider/objects/region.h"

#include "sim/gpu/memory.h"
#include "sim/provider/objects/endpoint.h"

/* A descriptor is no address, so any value can be judged without touching it. */
#define DESCRIPTOR_BASE 0x0de5c00000000000

static struct fake_region **regions;
static size_t region_count, region_capacity;

struct fake_region *region_of_descriptor(const void *descriptor)
{
    uint64_t offset = (uintptr_t)descriptor - DESCRIPTOR_BASE;
    return offset % 16 == 0 && offset / 16 < region_count ? regions[offset / 16] : NULL;
}

static void *new_descriptor(struct fake_region *region)
{
    if (region_count == region_capacity)
        regions = keep_more(regions, &region_capacity, sizeof *regions);
    regions[region_count] = region;
    return (void *)(DESCRIPTOR_BASE + 16 * region_count++);
}

static int region_close(struct fid *fid)
{
    struct fake_region *region = (struct fake_region *)fid;
    call_enter(&region->object, &region->domain->exclusion, "fi_close", 0);
    region->domain->object.users--;
    if (region->endpoint)
        region->endpoint->users--;
    registration_close(&region->memory);
    return object_close(&region->object);
}

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct fake_region *region = (struct fake_region *)fid;
    if (!(region->domain->mr_mode & FI_MR_ENDPOINT) || !other || other->fclass != FI_CLASS_EP)
        return object_no_bind(fid, other, flags);
    int refusal =
        call_setup(&region->object, &region->domain->exclusion, "fi_mr_bind", FAULT_CALL_BIND);
    if (refusal)
        return refusal;
    struct fake_endpoint *endpoint = (struct fake_endpoint *)other;
    if (region->endpoint)
        return misuse(sim_rank(), FI_EINVAL, "fi_mr_bind", "fi_mr(3)",
                      "the registration is bound to an endpoint already");
    if (endpoint->object.closed || !endpoint->enabled || endpoint->domain != region->domain)
        return misuse(sim_rank(), FI_EINVAL, "fi_mr_bind", "fi_mr(3)",
                      "the endpoint is closed, not yet enabled, or of another domain");
    region->endpoint = &endpoint->object;
    endpoint->object.users++;
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    struct fake_region *region = (struct fake_region *)fid;
    if (!(region->domain->mr_mode & FI_MR_ENDPOINT) || command != FI_ENABLE)
        return object_no_control(fid, command, argument);
    int refusal =
        call_setup(&region->object, &region->domain->exclusion, "fi_mr_enable", FAULT_CALL_ENABLE);
    if (refusal)
        return refusal;
    if (!region->endpoint)
        return misuse(sim_rank(), FI_EINVAL, "fi_mr_enable", "fi_mr(3)",
                      "under FI_MR_ENDPOINT, a registration must first be bound to an endpoint");
    region->enabled = true;
    region->fid.key = region->key;
    return 0;
}

static struct fi_ops object_ops = OBJECT_OPS(region_close, region_bind, region_control);

static int locate_dmabuf(struct fake_region *region, const struct abi_dmabuf *dmabuf)
{
    const struct fake_domain *domain = region->domain;
    if (!(domain->caps & FI_HMEM) || domain->fabric->fid.api_version < FI_VERSION(1, 20))
        return misuse(sim_rank(), FI_EINVAL, "fi_mr_regattr", "fi_mr(3)",
                      "FI_MR_DMABUF needs FI_HMEM and API version 1.20");
    char *exported = sim_device_dmabuf(dmabuf->fd);
    if (!exported)
        return -FI_EINVAL;
    region->memory.base = exported + dmabuf->offset;
    region->memory.length = dmabuf->length;
    region->memory.remote_base =
        domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)dmabuf->base + dmabuf->offset : 0;
    return 0;
}

static int check_memory(struct fake_region *region, enum fi_hmem_iface interface, const char *call)
{
    const struct fake_domain *domain = region->domain;
    if (!sim_is_device(region->memory.base)) {
        if (interface != FI_HMEM_SYSTEM)
            return misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)",
                          "iface names a device, but the buffer is host memory");
        if (!(domain->mr_mode & FI_MR_ALLOCATED))
            return 0;
        if (!region->memory.length)
            return -FI_EINVAL;
        return registration_pin(&region->memory) ? 0 : -FI_EFAULT;
    }
    if (!(domain->caps & FI_HMEM))
        return misuse(sim_rank(), FI_ENOSYS, call, "fi_getinfo(3)",
                      "the buffer is device memory, and the domain lacks FI_HMEM");
    if (interface != FI_HMEM_CUDA && interface != FI_HMEM_ROCR && domain->mr_mode & FI_MR_HMEM)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)",
                      "under FI_MR_HMEM, device memory needs fi_mr_regattr with FI_HMEM_CUDA");
    return registration_pin(&region->memory) ? 0 : -FI_EFAULT;
}

static int choose_key(struct fake_region *region, uint64_t requested)
{
    const struct fake_domain *domain = region->domain;
    bool is_cxi = domain->profile->id == PROFILE_CXI;
    region->fid.key = region->key = FI_KEY_NOTAVAIL;
    if (!profile_is_efa(domain->profile) && !(region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
        return 0;
    if (domain->mr_mode & FI_MR_PROV_KEY) {
        /* Scattered, so that neither a neighbouring value nor another rail's key is valid. */
        region->key = (uint32_t)((region_count + 1) * 0x9e3779b1) | (uint64_t)is_cxi << 61;
        region->fid.key = is_cxi ? FI_KEY_NOTAVAIL : region->key;
        return 0;
    }
    if (is_cxi && requested > UINT32_MAX)
        return misuse(sim_rank(), FI_EKEYREJECTED, "fi_mr_reg", "fi_cxi(7)",
                      "a key of the client's has 32 bits");
    const struct fake_region *holder = map_get(&domain->regions, requested);
    region->fid.key = region->key = requested;
    return holder && !holder->object.closed ? -FI_ENOKEY : 0;
}

static int locate(struct fake_region *region, const struct fi_mr_attr *attr, uint64_t flags)
{
    if (attr->iov_count != 1)
        return misuse(sim_rank(), FI_EINVAL, "fi_mr_regattr", "fi_domain(3)",
                      "%zu buffers, and mr_iov_limit is 1", attr->iov_count);
    if (flags & ABI_MR_DMABUF)
        return locate_dmabuf(region, (const struct abi_dmabuf *)attr->mr_iov);
    region->memory.base = attr->mr_iov->iov_base;
    region->memory.length = attr->mr_iov->iov_len;
    region->memory.remote_base =
        region->domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)region->memory.base : 0;
    return 0;
}

static void report_freed(int rank, const char *call)
{
    misuse(rank, 0, call, "fi_mr(3)",
           "the device memory was freed after it was registered, which FI_MR_ALLOCATED forbids");
}

static int region_open(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                       struct fid_mr **result, const char *call)
{
    struct fake_domain *domain = (struct fake_domain *)fid;
    int refusal = call_setup(&domain->object, &domain->exclusion, call, FAULT_CALL_MR_REG);
    if (refusal)
        return refusal;
    struct fake_region draft = {.fid.fid = {FI_CLASS_MR, attr->context, &object_ops},
                                .domain = domain,
                                .memory = {.rank = domain->object.site.rank,
                                           .nic = domain->nic->index,
                                           .report_freed = report_freed},
                                .access = attr->access};
    /* Clients from before FI_HMEM pass a structure that ends before `iface`. */
    bool knows_devices =
        domain->caps & FI_HMEM || domain->fabric->fid.api_version >= FI_VERSION(1, 10);
    int status = locate(&draft, attr, flags);
    if (!status)
        status = check_memory(&draft, knows_devices ? attr->iface : FI_HMEM_SYSTEM, call);
    if (!status)
        status = choose_key(&draft, attr->requested_key);
    if (status)
        return status;

    struct fake_region *region = keep(sizeof *region);
    *region = draft;
    region->fid.mem_desc = new_descriptor(region);
    object_open(&region->object, &region->fid.fid, domain->object.site);
    domain->object.users++;
    if (region->key != FI_KEY_NOTAVAIL)
        map_put(&domain->regions, region->key, region);
    if (fault_hit(FAULT_GARBLE, domain->object.site, FAULT_CALL_MR_REG))
        region->fid.key = FI_KEY_NOTAVAIL;
    registration_open(&region->memory);
    *result = &region->fid;
    return 0;
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                         struct fid_mr **result)
{
    return region_open(fid, attr, flags, result, "fi_mr_regattr");
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    struct fi_mr_attr attr = {.mr_iov = iov,
                              .iov_count = count,
                              .access = access,
                              .offset = offset,
                              .requested_key = key,
                              .context = context};
    if (flags & ABI_MR_DMABUF)
        return -FI_EBADFLAGS;
    return region_open(fid, &attr, flags, result, "fi_mr_reg");
}

static int register_one(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                        uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                        void *context)
{
    struct iovec iov = {(void *)buffer, length};
    return register_vector(fid, &iov, 1, access, offset, key, flags, result, context);
}

struct fi_ops_mr region_ops = {sizeof region_ops, register_one, register_vector, register_attr};
