#include "sim/gpu/hip.h"

#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libamdhip64.so"

static long release = 6;

bool hip_take_library(const char *file)
{
    file = basename(file);
    if (strncmp(file, LIBRARY, strlen(LIBRARY)) != 0)
        return false;
    if (file[strlen(LIBRARY)] == '.')
        release = strtol(file + strlen(LIBRARY) + 1, NULL, 10);
    return true;
}

bool hip_is_call(const char *name)
{
    return !strncmp(name, "hip", 3) && isupper(name[3]);
}

struct hip_pointer_attributes {
    int type, gpu;
    const void *device, *host;
    int is_managed;
    unsigned flags;
};

/* HIP 6 put "unregistered" before the other types, as CUDA has it. Before, that was an error. */
static int describe_pointer(struct hip_pointer_attributes *attributes, const void *pointer)
{
    const struct sim_allocation *allocation = sim_device_find(pointer, 1);
    int host_type = release >= 6;
    if (allocation)
        *attributes = (struct hip_pointer_attributes){host_type + 1, allocation->gpu, pointer};
    else if (cuda_is_pinned(pointer))
        *attributes =
            (struct hip_pointer_attributes){host_type, cuda_current_gpu(), pointer, pointer};
    else if (release >= 6)
        *attributes = (struct hip_pointer_attributes){.gpu = -2};
    else
        return CUDA_INVALID_VALUE;
    return CUDA_OK;
}

void *hip_find_call(const char *name, char *twin, size_t size)
{
    static const char *const renamed[][2] = {
        {"hipHostMalloc", "cudaHostAlloc"},
        {"hipHostFree", "cudaFreeHost"},
        {"hipExtMallocWithFlags", "cudaMalloc"},
        /* These number their attributes and releases otherwise. */
        {"hipDeviceGetAttribute", ""},
        {"hipRuntimeGetVersion", ""},
        {"hipDriverGetVersion", ""},
    };
    snprintf(twin, size, "cuda%s", name + 3);
    for (size_t i = 0; i < sizeof renamed / sizeof *renamed; i++)
        if (!strcmp(name, renamed[i][0]))
            snprintf(twin, size, "%s", renamed[i][1]);
    return strcmp(name, "hipPointerGetAttributes") ? NULL : (void *)describe_pointer;
}
