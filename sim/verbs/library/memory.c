/* Protection domains, and the memory regions and address handles in them. */
#include "sim/gpu/memory.h"
#include "sim/engine/keep.h"
#include "sim/verbs/library/objects.h"

#include <stdlib.h>

struct verbs_mr {
    struct ibv_mr ibv;
    struct efa_region device;
};

struct efa_handle_attributes {
    uint64_t comp_mask;
    uint16_t number;
};

static struct ibv_pd *fake_ibv_alloc_pd(struct ibv_context *context)
{
    if (!verbs_command(context))
        return NULL;
    struct verbs_pd *pd = keep(sizeof *pd);
    pd->ibv.context = context;
    pd->device.end = verbs_end_of(context);
    return &pd->ibv;
}

static int fake_ibv_dealloc_pd(struct verbs_pd *pd)
{
    return pd->users ? EBUSY : 0;
}

static void report_freed(int rank, const char *call)
{
    sim_misuse(rank,
               "%s: the device memory was freed after it was registered, which FI_MR_ALLOCATED "
               "forbids (fi_mr(3))",
               call);
}

static struct ibv_mr *fake_ibv_reg_mr_iova2(struct verbs_pd *pd, void *base, size_t length,
                                            uint64_t iova, unsigned access)
{
    const struct platform *platform = &sim_config()->platform;
    unsigned offered = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_OPTIONAL_RANGE |
                       (platform->rdma_read ? IBV_ACCESS_REMOTE_READ : 0) |
                       (platform->rdma_write ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct nic_registration memory = {
        pd->device.end.site.rank,    base, length, iova, .nic = pd->device.end.nic->index,
        .report_freed = report_freed};
    if (!verbs_command(pd->ibv.context))
        return NULL;
    if (!length || (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return verbs_refuse(EINVAL);
    if (access & ~offered)
        return verbs_refuse(EOPNOTSUPP);
    if ((sim_is_device(base) && !platform->gpu_direct) || !registration_pin(&memory))
        return verbs_refuse(EFAULT);
    struct verbs_mr *mr = keep(sizeof *mr);
    mr->device = (struct efa_region){memory, .access = access};
    efa_region_open(&pd->device, &mr->device);
    mr->ibv = (struct ibv_mr){pd->ibv.context,        &pd->ibv,
                              (void *)iova,           length,
                              .lkey = mr->device.key, .rkey = mr->device.key};
    pd->users++;
    return &mr->ibv;
}

static struct ibv_mr *fake_ibv_reg_mr(struct verbs_pd *pd, void *base, size_t length,
                                      unsigned access)
{
    return fake_ibv_reg_mr_iova2(pd, base, length, (uintptr_t)base, access);
}

static struct ibv_mr *fake_ibv_reg_dmabuf_mr(struct verbs_pd *pd, uint64_t offset, size_t length,
                                             uint64_t iova, int descriptor, unsigned access)
{
    char *exported = sim_device_dmabuf(descriptor);
    if (!exported)
        return verbs_refuse(EBADF);
    if ((offset ^ iova) % 4096)
        return verbs_refuse(EINVAL);
    return fake_ibv_reg_mr_iova2(pd, exported + offset, length, iova, access);
}

static int fake_ibv_dereg_mr(struct verbs_mr *mr)
{
    registration_close(&mr->device.memory);
    ((struct verbs_pd *)mr->ibv.pd)->users--;
    return 0;
}

static struct ibv_ah *fake_ibv_create_ah(struct verbs_pd *pd, struct ibv_ah_attr *attributes)
{
    if (!verbs_command(pd->ibv.context))
        return NULL;
    const struct sim_nic *nic = gid_read(attributes->grh.dgid.raw);
    struct efa_handle *handle = nic ? handle_open(&pd->device, nic) : NULL;
    if (!handle)
        return verbs_refuse(nic ? ENOMEM : EINVAL);
    struct verbs_ah *ah = sim_alloc(sizeof *ah);
    *ah = (struct verbs_ah){{pd->ibv.context, &pd->ibv}, handle};
    pd->users++;
    return &ah->ibv;
}

static int fake_efadv_query_ah(struct verbs_ah *ah, struct efa_handle_attributes *attributes)
{
    *attributes = (struct efa_handle_attributes){.number = ah->device->number};
    return 0;
}

static int fake_ibv_destroy_ah(struct verbs_ah *ah)
{
    struct verbs_pd *pd = (struct verbs_pd *)ah->ibv.pd;
    handle_close(&pd->device, ah->device);
    pd->users--;
    free(ah);
    return 0;
}

const struct sim_symbol memory_verbs[] = {
    VERB(ibv_alloc_pd),      VERB(ibv_dealloc_pd), VERB(ibv_reg_mr),    VERB(ibv_reg_mr_iova2),
    VERB(ibv_reg_dmabuf_mr), VERB(ibv_dereg_mr),   VERB(ibv_create_ah), VERB(efadv_query_ah),
    VERB(ibv_destroy_ah),    {NULL, NULL},
};
