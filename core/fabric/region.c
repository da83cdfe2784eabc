#include "core/fabric/region.h"

#include "core/base/secret.h"
#include "core/fabric/cuda.h"
#include "core/fabric/domain.h"
#include "core/fabric/newer_api.h"
#include "core/fabric/port.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#define KEY_STEP 0x9e3779b1U

enum {
    KEY_DRAWS_MAX = 8
};

/* EFA lets peers read whatever may be sent, so that right is asked for only where it is used. */
static uint64_t sending_bits(const struct provider *provider, const struct memory_range *range)
{
    bool writes = provider->feature == FEATURE_WRITES;
    bool nic_writes = writes && provider->is_efa && !provider->emulates_writes;
    /* NCCL shares only a GPU's registrations between its two directions. */
    bool is_sink = range->access == REGION_TARGET && !range->on_device && provider->remembers_peers;
    if (range->only_receives || is_sink)
        return 0;
    return (nic_writes && range->access != REGION_LOCAL ? 0 : FI_SEND) | (writes ? FI_WRITE : 0);
}

static uint64_t access_bits(const struct provider *provider, const struct memory_range *range)
{
    bool writes = provider->feature == FEATURE_WRITES;
    uint64_t bits = sending_bits(provider, range);
    if (range->access >= REGION_LOCAL)
        bits |= FI_RECV | (provider->device_memory || provider->direct_access ? FI_READ : 0);
    if (range->access == REGION_TARGET)
        bits |= (writes ? FI_REMOTE_WRITE : 0) | (range->on_device ? FI_REMOTE_READ : 0);
    if (range->access == REGION_WINDOW)
        bits |= FI_REMOTE_WRITE | FI_REMOTE_READ;
    return bits;
}

static uint64_t draw_key(const struct nic *nic)
{
    size_t bytes = nic->info->domain_attr->mr_key_size;
    /* Without the top bit, since all ones means "no key". */
    return secret_draw() >> (bytes > 0 && bytes < 8 ? 64 - 8 * bytes : 1);
}

/* With REGION_NO_KEY, any key will do. */
static int register_with(struct nic *nic, const struct memory_range *range, bool by_dma_buf,
                         uint64_t key, struct fid_mr **handle)
{
    struct iovec vector = {range->start, range->size};
    struct dma_buf_range dma_buf = {range->dma_buf, range->dma_buf_offset, range->size,
                                    (void *)((uintptr_t)range->start - range->dma_buf_offset)};
    struct padded_mr_attr attributes = {
        .known = {.mr_iov = by_dma_buf ? (const void *)&dma_buf : &vector,
                  .iov_count = 1,
                  .access = access_bits(nic->provider, range)},
    };
    if (range->on_device) {
        int gpu = cuda_device_of(range->start);
        attributes.known.iface = FI_HMEM_CUDA;
        attributes.known.device.cuda = gpu < 0 ? 0 : gpu;
    }

    int error = -FI_ENOKEY;
    for (int draws = 0; error == -FI_ENOKEY && draws < KEY_DRAWS_MAX; draws++) {
        if (!(nic->info->domain_attr->mr_mode & FI_MR_PROV_KEY))
            attributes.known.requested_key = key == REGION_NO_KEY ? draw_key(nic) : key;
        error = fi_mr_regattr(nic->domain, &attributes.known, by_dma_buf ? REGISTER_DMA_BUF : 0,
                              handle);
    }
    return error;
}

static void close_handle(struct region *region, unsigned index)
{
    if (region->handles[index])
        fi_close(&region->handles[index]->fid);
    region->handles[index] = NULL;
}

static void close_twin(struct domain *domain, struct region *region, unsigned rail)
{
    if (!region->twins[rail])
        return;
    nic_hold(domain->targets[rail]->nic);
    fi_close(&region->twins[rail]->fid);
    nic_release(domain->targets[rail]->nic);
    region->twins[rail] = NULL;
}

void region_leave_nic(struct domain *domain, struct region *region, unsigned nic)
{
    region->rails &= ~domain_rails_of(domain, nic);
    for (unsigned rail = nic; rail < RAILS_MAX; rail += domain->nic_count) {
        close_handle(region, rail);
        close_twin(domain, region, rail);
        region->keys[rail] = REGION_NO_KEY;
    }
}

static void region_destroy(struct domain *domain, struct region *region)
{
    for (unsigned nic = 0; nic < domain->nic_count; nic++)
        region_leave_nic(domain, region, nic);
    list_remove(&region->of_domain);
    free(region);
}

static int open_handle(struct domain *domain, struct region *region, unsigned rail)
{
    const struct memory_range *range = &region->range;
    struct nic *nic = domain_nic(domain, rail);
    struct fid_mr *handle;
    uint64_t key = region->keys[rail];
    bool by_dma_buf = range->by_dma_buf && nic->provider->dma_buf;
    int error = by_dma_buf && range->dma_buf < 0
                    ? -EBADF
                    : register_with(nic, range, by_dma_buf, key, &handle);
    /* Kernels and early EFA devices without DMA-BUF still reach the GPU by address, but a
     * registration by address covers only the first segment of a cuMem range. */
    if (error && by_dma_buf && cuda_is_one_allocation(range->start, range->size))
        error = register_with(nic, range, false, key, &handle);
    if (!error)
        region->handles[rail] = handle;
    return error;
}

/* Only that needs a port and a key. Newer providers give none to local memory. */
static bool peers_reach(const struct domain *domain, const struct region *region)
{
    return access_bits(domain->device->provider, &region->range) &
           (FI_REMOTE_READ | FI_REMOTE_WRITE);
}

static int bind_handle(struct domain *domain, struct region *region, unsigned rail)
{
    int error = region->handles[rail] ? 0 : open_handle(domain, region, rail);
    if (error || !domain->targets[rail] || !peers_reach(domain, region))
        return error;
    return fi_mr_bind(region->handles[rail], &domain->targets[rail]->handle->fid, 0)
               ?: fi_mr_enable(region->handles[rail]);
}

static int open_twin(struct domain *domain, struct region *region, unsigned rail)
{
    if (!domain->targets[rail] || !peers_reach(domain, region))
        return 0;
    struct nic *nic = domain->targets[rail]->nic;
    struct fid_mr *twin;
    nic_hold(nic);
    int error = register_with(nic, &region->range, false, region->keys[rail], &twin);
    nic_release(nic);
    if (!error)
        region->twins[rail] = twin;
    return error;
}

static int refuse(struct domain *domain, const struct region *region, unsigned rail, int error)
{
    return cause_set(&domain->refusal, -EIO, "cannot register %zu bytes of %s memory with %s: %s%s",
                     region->range.size, region->range.on_device ? "GPU" : "host",
                     domain_nic(domain, rail)->info->domain_attr->name, nic_error_text(error),
                     error == -FI_ENOMEM ? " (is `ulimit -l` too low?)" : "");
}

static int join_nic(struct domain *domain, struct region *region, unsigned nic)
{
    bool binds = domain->device->provider->binds_regions;
    int error = binds ? 0 : open_handle(domain, region, nic);
    for (unsigned rail = nic; !error && rail < domain->device->rail_count;
         rail += domain->nic_count) {
        if (binds) {
            /* The step is odd, so no key comes again in 2^32 registrations. */
            region->keys[rail] = domain->next_key += KEY_STEP;
            error = bind_handle(domain, region, rail);
        } else {
            region->descriptors[rail] = fi_mr_desc(region->handles[nic]);
            region->keys[rail] = peers_reach(domain, region) ? fi_mr_key(region->handles[nic]) : 0;
            error = open_twin(domain, region, rail);
        }
    }
    if (error) {
        region_leave_nic(domain, region, nic);
        return refuse(domain, region, nic, error);
    }
    region->rails |= domain_rails_of(domain, nic);
    return 0;
}

int regions_bind(struct domain *domain, struct port *port, struct cause *cause)
{
    unsigned rail = port->rail;
    domain->targets[rail] = port;
    list_for_each (region, &domain->all_regions, struct region, of_domain) {
        int error = !(region->rails & 1U << rail) ? 0
                    : port->nic->worker           ? open_twin(domain, region, rail)
                                                  : bind_handle(domain, region, rail);
        /* With no owner, part of it may be unmapped, and that must not stop all the others. */
        if (error && region->owners > 0) {
            error = refuse(domain, region, rail, error);
            *cause = domain->refusal;
            return error;
        }
    }
    return 0;
}

/* A binding ends only with its registration. */
void regions_unbind(struct domain *domain, unsigned rail)
{
    list_for_each (region, &domain->all_regions, struct region, of_domain) {
        if (domain->targets[rail]->nic->worker)
            close_twin(domain, region, rail);
        else if (peers_reach(domain, region))
            close_handle(region, rail);
    }
    domain->targets[rail] = NULL;
}

/* Returns the NICs that refused, as a mask. */
static unsigned join_nics(struct domain *domain, struct region *region)
{
    unsigned refused = 0;
    region->tried_in = domain->epoch;
    for (unsigned nic = 0; nic < domain->nic_count; nic++) {
        if (domain->rails & ~region->rails & 1U << nic && join_nic(domain, region, nic) != 0)
            refused |= 1U << nic;
    }
    return refused;
}

void region_extend(struct domain *domain, struct region *region)
{
    if (region->owners > 0)
        domain->refusing |= join_nics(domain, region);
}

static int region_create(struct domain *domain, const struct memory_range *range,
                         struct region **created, struct cause *cause)
{
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return cause_no_memory(cause);
    region->range = *range;
    region->remote_base = domain->device->provider->virtual_addresses ? 0 : (uintptr_t)range->start;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        region->keys[rail] = REGION_NO_KEY;
    list_append(&domain->all_regions, &region->of_domain);

    unsigned refused = join_nics(domain, region);
    if (!region->rails) {
        region_destroy(domain, region);
        return cause_set(cause, -EIO, "%s", domain->refusal.text);
    }
    domain->refusing |= refused;
    region->range.dma_buf = -1; /* the caller may close it now */
    *created = region;
    return 0;
}

int region_acquire(struct domain *domain, const struct memory_range *range,
                   struct region **acquired, struct cause *cause)
{
    if (range->size == 0 || range->size > UINTPTR_MAX - (uintptr_t)range->start)
        return cause_set(cause, -EINVAL, "cannot register %zu bytes at %p", range->size,
                         range->start);
    if (range->on_device && !domain->device->provider->device_memory)
        return cause_set(cause, -EINVAL, "provider %s cannot reach GPU memory here",
                         domain->device->provider->name);

    struct region *region = region_cache_find(&domain->regions, range);
    const struct provider *provider = domain->device->provider;
    if (!region || (sending_bits(provider, range) && !sending_bits(provider, &region->range))) {
        int error = region_create(domain, range, &region, cause);
        if (error)
            return error;
        region_cache_add(&domain->regions, region);
    }
    region->users++;
    region->owners += range->size == region->range.size;
    *acquired = region;
    return 0;
}

void region_release(struct domain *domain, struct region *region, size_t size)
{
    /* From here on, the parts that nobody holds may be freed and mapped anew. */
    if (size == region->range.size && --region->owners == 0)
        region_cache_remove(&domain->regions, region);
    if (--region->users == 0)
        region_destroy(domain, region);
}
