#include "sim/gpu/model.h"

#include "common/units.h"
#include "sim/engine/engine.h"
#include "sim/gpu/cuda.h"

#include <string.h>

/* It bears on no choice, and NCCL reserves that many addresses many times over. */
#define MEMORY_BYTES (4 * GIB)

enum {
    FASTEST_PCIE_GBPS = 512,
    FIRST_WITH_MULTICAST = 9,
    SHARED_MEMORY_BYTES = 227 << 10,
};

struct gpu_model gpu_model(void)
{
    static const struct gpu_model models[] = {
        {"volta", "Simulated V100", 7, 80, 6},
        {"ampere", "Simulated A100", 8, 108, 12},
        {"hopper", "Simulated H100", 9, 132, 18},
        {"blackwell", "Simulated B200", 10, 148, 18},
    };
    const struct platform *platform = &sim_config()->platform;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        struct gpu_model model = models[i];
        if (platform->gpus == 1 || platform->intra_gbps <= FASTEST_PCIE_GBPS)
            model.nvlinks = 0;
        if (!strcmp(model.kind, platform->gpu))
            return model;
    }
    sim_fail(SIM_BAD_INPUT, "the platform %s does not say what kind of gpu it has", platform->name);
}

static int attribute(int *value, int which, int gpu)
{
    struct gpu_model model = gpu_model();
    int status = cuda_device_attribute(value, which, gpu);
    if (which == 16)
        *value = model.processors;
    else if (which == 75)
        *value = model.major;
    else if (which == 97) /* the most shared memory that a block can ask for */
        *value = SHARED_MEMORY_BYTES;
    else if (which == 103) /* memory can be exported as a descriptor */
        *value = 1;
    else if (which == 132) /* multicast */
        *value = model.major >= FIRST_WITH_MULTICAST && model.nvlinks &&
                 sim_config()->platform.nccl_nvls;
    return status;
}

struct uuid {
    uint64_t host, gpu;
};

static int get_uuid(struct uuid *uuid, int gpu)
{
    *uuid = (struct uuid){1 + sim_host_of(sim_rank()), gpu};
    return cuda_check_gpu(gpu);
}

/* The start of cudaDeviceProp, which every release lays out alike, and as much as all have. */
struct properties {
    char name[256];
    struct uuid uuid;
    char luid[16];
    size_t memory;
    char rest[400];
};

static int get_properties(struct properties *properties, int gpu)
{
    *properties = (struct properties){.memory = MEMORY_BYTES};
    snprintf(properties->name, sizeof properties->name, "%s", gpu_model().name);
    return get_uuid(&properties->uuid, gpu);
}

static uint64_t *own_blocks(void)
{
    static uint64_t *by_rank;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    return &by_rank[sim_rank()];
}

uint64_t gpu_kernel_blocks(void)
{
    return *own_blocks();
}

/* The runtime's form passes the grid as a structure, whose first member arrives in the same place.
 */
static int launch(const void *kernel, unsigned blocks)
{
    (void)kernel;
    *own_blocks() = blocks;
    return CUDA_OK;
}

static int launch_configured(const unsigned *grid, const void *kernel)
{
    return launch(kernel, grid[0]);
}

static int same_handle(const void **handle, const void *object)
{
    *handle = object;
    return CUDA_OK;
}

static int capture_status(struct stream *stream, int *status)
{
    return cuda_stream_is_capturing(stream, status);
}

static int stream_id(const void *stream, const void **id)
{
    return same_handle(id, stream);
}

static int succeed(void)
{
    return CUDA_OK;
}

const struct sim_symbol gpu_model_symbols[] = {
    {"cudaDeviceGetAttribute", (void *)attribute},
    {"cuDeviceGetAttribute", (void *)attribute},
    {"cuDeviceGetUuid", (void *)get_uuid},
    {"cudaGetDeviceProperties", (void *)get_properties},
    {"cudaDeviceCanAccessPeer", (void *)cuda_can_access_peer},
    {"cudaDeviceEnablePeerAccess", (void *)succeed},
    {"cudaDeviceSetLimit", (void *)succeed},
    {"cudaFuncGetAttributes", (void *)succeed},
    {"cudaFuncSetAttribute", (void *)succeed},
    {"cudaGetFuncBySymbol", (void *)same_handle},
    {"cudaLaunchKernel", (void *)launch},
    {"cudaLaunchKernelExC", (void *)launch_configured},
    {"cuLaunchKernel", (void *)launch},
    {"cuLaunchKernelEx", (void *)launch_configured},
    {"cudaStreamGetCaptureInfo", (void *)capture_status},
    {"cudaStreamGetId", (void *)stream_id},
    {"cudaMemPoolCreate", (void *)same_handle},
    {"cudaMemPoolSetAttribute", (void *)succeed},
    {"cudaMemPoolDestroy", (void *)succeed},
    {"cudaIpcGetMemHandle", (void *)cuda_ipc_export},
    {"cudaIpcOpenMemHandle", (void *)cuda_ipc_open},
    {"cudaIpcCloseMemHandle", (void *)succeed},
    {"cuMemExportToShareableHandle", (void *)cuda_physical_export},
    {"cuMemImportFromShareableHandle", (void *)cuda_physical_import},
    {"cuMemRetainAllocationHandle", (void *)cuda_physical_at},
    {"cuMemGetAllocationPropertiesFromHandle", (void *)cuda_physical_describe},
    {"cuMulticastCreate", (void *)cuda_multicast_create},
    {"cuMulticastGetGranularity", (void *)cuda_granularity},
    {"cuMulticastAddDevice", (void *)succeed},
    {"cuMulticastBindMem", (void *)succeed},
    {"cuMulticastUnbind", (void *)succeed},
    {NULL, NULL},
};
