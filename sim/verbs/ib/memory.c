/* Protection domains and memory regions. */
#include "sim/gpu/memory.h"
#include "sim/engine/keep.h"
#include "sim/engine/map.h"
#include "sim/verbs/ib/objects.h"

#define HIGH_KEYS 0xc0000000U

enum {
    PAGE = 4096,
    WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
    KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | WRITES | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND |
                   IBV_ACCESS_OPTIONAL_RANGE,
};

/* Keys are unique in the run, so that one which goes to the wrong NIC fits nothing there. */
static struct map by_key[2];
static uint32_t regions_made;

static struct ibv_pd *fake_ibv_alloc_pd(struct ibv_context *handle)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_alloc_pd");
    int error = ib_command(context, FAULT_CALL_DOMAIN);
    if (error)
        return ib_refuse(error);
    struct ib_pd *pd = keep(sizeof *pd);
    pd->ibv.context = handle;
    ib_open(&pd->object, IB_PD, context, &pd->ibv);
    return &pd->ibv;
}

static int fake_ibv_dealloc_pd(struct ibv_pd *handle)
{
    return ib_close(ib_find(handle, IB_PD, "ibv_dealloc_pd"), "ibv_dealloc_pd");
}

static void report_freed(int rank, const char *call)
{
    ib_misuse(rank, 0, call, "the GPU memory was freed after it was registered");
}

static struct ibv_mr *open_region(struct ib_pd *pd, char *base, size_t length, uint64_t iova,
                                  unsigned access)
{
    struct ib_context *context = pd->object.context;
    struct nic_registration memory = {
        context->site.rank,          base, length, iova, .nic = context->device->end.nic->index,
        .report_freed = report_freed};
    int error = ib_command(context, FAULT_CALL_MR_REG);
    if (error)
        return ib_refuse(error);
    if (access & WRITES && !(access & IBV_ACCESS_LOCAL_WRITE))
        return ib_refuse(ib_misuse(context->site.rank, EINVAL, "ibv_reg_mr",
                                   "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too"));
    if (access & ~KNOWN_ACCESS)
        return ib_refuse(EOPNOTSUPP);
    if (!length || ((uintptr_t)base ^ iova) % PAGE)
        return ib_refuse(EINVAL);
    if (!registration_pin(&memory))
        return ib_refuse(EFAULT);
    struct ib_mr *mr = keep(sizeof *mr);
    uint32_t key = 0x1000 + 2 * ++regions_made;
    bool odd = ib_is_odd(context->device, ODD_HIGH_NUMBERS);
    mr->memory = memory;
    mr->access = access;
    mr->ibv = (struct ibv_mr){pd->ibv.context,
                              &pd->ibv,
                              base,
                              length,
                              .lkey = odd ? HIGH_KEYS + key : key,
                              .rkey = odd ? HIGH_KEYS + key + 1 : key};
    map_put(&by_key[false], mr->ibv.lkey, mr);
    map_put(&by_key[true], mr->ibv.rkey, mr);
    registration_open(&mr->memory);
    ib_open(&mr->object, IB_MR, context, &mr->ibv);
    pd->object.users++;
    return &mr->ibv;
}

static struct ibv_mr *fake_ibv_reg_mr_iova2(struct ibv_pd *handle, void *base, size_t length,
                                            uint64_t iova, unsigned access)
{
    struct ib_pd *pd = ib_find(handle, IB_PD, "ibv_reg_mr");
    if (sim_is_device(base) && !ib_has_peermem(sim_rank()))
        return ib_refuse(EFAULT);
    return open_region(pd, base, length, iova, access);
}

static struct ibv_mr *fake_ibv_reg_mr(struct ibv_pd *pd, void *base, size_t length, unsigned access)
{
    return fake_ibv_reg_mr_iova2(pd, base, length, (uintptr_t)base, access);
}

static struct ibv_mr *fake_ibv_reg_dmabuf_mr(struct ibv_pd *handle, uint64_t offset, size_t length,
                                             uint64_t iova, int descriptor, unsigned access)
{
    struct ib_pd *pd = ib_find(handle, IB_PD, "ibv_reg_dmabuf_mr");
    if (!sim_config()->platform.gpu_direct || fault_is_odd(sim_rank(), ODD_NO_DMABUF))
        return ib_refuse(EOPNOTSUPP);
    char *exported = sim_device_dmabuf(descriptor);
    return exported ? open_region(pd, exported + offset, length, iova, access) : ib_refuse(EBADF);
}

static int fake_ibv_dereg_mr(struct ibv_mr *handle)
{
    struct ib_mr *mr = ib_find(handle, IB_MR, "ibv_dereg_mr");
    registration_close(&mr->memory);
    SIM_CONTAINER(handle->pd, struct ib_pd, ibv)->object.users--;
    return ib_close(&mr->object, "ibv_dereg_mr");
}

const struct ib_mr *ib_region(uint32_t key, bool remote)
{
    return map_get(&by_key[remote], key);
}

const char *ib_reach(const struct ib_mr *mr, const struct ibv_pd *pd, uint64_t address,
                     size_t length, unsigned access, struct nic_buffer *buffer)
{
    static char text[BOUNDS_TEXT_MAX];
    if (!mr)
        return "no region has that key";
    if (mr->memory.closed)
        return "its region has been deregistered";
    if (mr->ibv.pd != pd)
        return "its region is of another protection domain";
    if (access & ~mr->access)
        return "its region was registered without that access";
    uint64_t offset = address - mr->memory.remote_base;
    if (!range_within(address, length, mr->memory.remote_base, mr->memory.length))
        return registration_overrun(&mr->memory, offset, length, text);
    buffer->segments[buffer->count++] =
        (struct nic_segment){mr->memory.base + offset, length, &mr->memory};
    buffer->length += length;
    return NULL;
}

const struct sim_symbol ib_memory_verbs[] = {
    VERB(ibv_alloc_pd),
    VERB(ibv_dealloc_pd),
    VERB(ibv_reg_mr),
    VERB(ibv_reg_mr_iova2),
    {"ibv_reg_mr_iova", (void *)fake_ibv_reg_mr_iova2},
    VERB(ibv_reg_dmabuf_mr),
    VERB(ibv_dereg_mr),
    {NULL, NULL},
};
