/* libnvidia-ml, as far as NCCL draws its topology from it. A handle is the GPU's number plus one.
 * Every NVLink leads to a switch, and none leaves the host. */
#include "sim/engine/engine.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/model.h"
#include "sim/platform/pci.h"

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NOT_FOUND = 6,
    FAR_END_SWITCH = 2,
    FIELD_NVLINK_STATE = 165,
};

static struct pci_function function_of(uintptr_t handle)
{
    return pci_gpu(&sim_config()->platform, (int)handle - 1);
}

static int succeed(void)
{
    return NVML_OK;
}

static int unsupported(void)
{
    return NVML_NOT_SUPPORTED;
}

static const char *status_text(int status)
{
    return status == NVML_NOT_SUPPORTED ? "not supported" : "no such GPU or link";
}

static int by_index(int gpu, uintptr_t *handle)
{
    *handle = gpu + 1;
    return cuda_check_gpu(gpu) ? NVML_INVALID_ARGUMENT : NVML_OK;
}

static int by_address(const char *address, uintptr_t *handle)
{
    unsigned bus = 0, slot = 0;
    sscanf(address, "%*x:%x:%x", &bus, &slot);
    for (int gpu = 0; !by_index(gpu, handle); gpu++)
        if (function_of(*handle).bus == bus && function_of(*handle).slot == slot)
            return NVML_OK;
    return NVML_NOT_FOUND;
}

static int index_of(uintptr_t handle, unsigned *index)
{
    *index = handle - 1;
    return NVML_OK;
}

static int capability(uintptr_t handle, int *major, int *minor)
{
    (void)handle;
    *major = gpu_model().major;
    *minor = 0;
    return NVML_OK;
}

static int peer_status(uintptr_t handle, uintptr_t peer, int access, int *status)
{
    (void)handle, (void)peer, (void)access;
    *status = NVML_OK;
    return NVML_OK;
}

static int link_state(uintptr_t handle, int link, unsigned *active)
{
    (void)handle;
    *active = link < gpu_model().nvlinks;
    return *active ? NVML_OK : NVML_INVALID_ARGUMENT;
}

static int link_capability(uintptr_t handle, int link, int which, unsigned *has)
{
    (void)which;
    return link_state(handle, link, has);
}

struct pci_description {
    char address[16];
    unsigned domain, bus, device, identity, subsystem;
};

static int describe(uintptr_t handle, struct pci_description *description)
{
    struct pci_function function = function_of(handle);
    *description =
        (struct pci_description){.bus = function.bus,
                                 .device = function.slot,
                                 .identity = (unsigned)function.device << 16 | function.vendor};
    return cuda_bus_id(description->address, sizeof description->address, (int)handle - 1);
}

/* The address that NVML gives for a switch which a virtual machine does not show. */
static int describe_far_end(uintptr_t handle, int link, struct pci_description *description)
{
    *description = (struct pci_description){.address = "FFFFFFF:FFFF:FF"};
    return link_state(handle, link, &(unsigned){0});
}

static int kind_of_far_end(uintptr_t handle, int link, int *kind)
{
    *kind = FAR_END_SWITCH;
    return link_state(handle, link, &(unsigned){0});
}

static int pcie_generation(uintptr_t handle, unsigned *generation)
{
    *generation = __builtin_ctz((unsigned)function_of(handle).gts); /* 8 GT/s is the third */
    return NVML_OK;
}

static int pcie_width(uintptr_t handle, unsigned *lanes)
{
    *lanes = function_of(handle).lanes;
    return NVML_OK;
}

struct nvml_field {
    int id, link;
    long long time, latency;
    int type, status;
    unsigned value, high_half;
};

static int read_fields(uintptr_t handle, int count, struct nvml_field *fields)
{
    for (struct nvml_field *field = fields; field < fields + count; field++)
        field->status = field->id == FIELD_NVLINK_STATE
                            ? link_state(handle, field->link, &field->value)
                            : NVML_NOT_SUPPORTED;
    return NVML_OK;
}

const struct sim_symbol nvml_symbols[] = {
    {"nvmlInit", (void *)succeed},
    {"nvmlInit_v2", (void *)succeed},
    {"nvmlShutdown", (void *)succeed},
    {"nvmlErrorString", (void *)status_text},
    {"nvmlDeviceGetCount", (void *)cuda_device_count},
    {"nvmlDeviceGetCount_v2", (void *)cuda_device_count},
    {"nvmlDeviceGetHandleByIndex", (void *)by_index},
    {"nvmlDeviceGetHandleByPciBusId", (void *)by_address},
    {"nvmlDeviceGetIndex", (void *)index_of},
    {"nvmlDeviceGetCudaComputeCapability", (void *)capability},
    {"nvmlDeviceGetP2PStatus", (void *)peer_status},
    {"nvmlDeviceGetNvLinkState", (void *)link_state},
    {"nvmlDeviceGetNvLinkCapability", (void *)link_capability},
    {"nvmlDeviceGetNvLinkRemotePciInfo", (void *)describe_far_end},
    {"nvmlDeviceGetNvLinkRemoteDeviceType", (void *)kind_of_far_end},
    {"nvmlDeviceGetPciInfo_v3", (void *)describe},
    {"nvmlDeviceGetCurrPcieLinkGeneration", (void *)pcie_generation},
    {"nvmlDeviceGetCurrPcieLinkWidth", (void *)pcie_width},
    {"nvmlDeviceGetFieldValues", (void *)read_fields},
    {"nvmlDeviceGetGpuFabricInfoV", (void *)unsupported},
    {"nvmlSystemGetConfComputeState", (void *)unsupported},
    {"nvmlSystemGetConfComputeSettings", (void *)unsupported},
    {NULL, NULL},
};
