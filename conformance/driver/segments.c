#include "conformance/driver/segments.h"

enum {
    PINNED = 1,
    ON_DEVICE = 1,
    READ_AND_WRITE = 3,
};

static void *function(struct rank *rank, const char *name)
{
    struct error error;
    void *driver = rank_library_open(rank, "libcuda.so.1", &error);
    void *address = driver ? rank_library_symbol(rank, driver, name) : NULL;
    if (!address)
        rank_skip(rank, "there is no CUDA driver with %s", name);
    return address;
}

static void require(struct rank *rank, int status, const char *name)
{
    if (status)
        rank_skip(rank, "this GPU offers no such memory: %s gave error %d", name, status);
}

#define DRIVER(name, parameters, ...)                                                              \
    require(rank, ((int(*) parameters)function(rank, #name))(__VA_ARGS__), #name)

char *segments_map(struct rank *rank, size_t size, bool for_nics)
{
    struct {
        int type, handle_types, location_type, gpu;
        void *windows_metadata;
        unsigned char compression, for_nics, reserved[6];
    } properties = {.type = PINNED, .location_type = ON_DEVICE, .for_nics = for_nics};
    DRIVER(cuCtxGetDevice, (int *), &properties.gpu);
    char *range;
    DRIVER(cuMemAddressReserve, (char **, size_t, size_t, void *, uint64_t), &range, size, 0, NULL,
           0);
    for (size_t offset = 0; offset < size; offset += size / 2) {
        uint64_t handle;
        DRIVER(cuMemCreate, (uint64_t *, size_t, void *, uint64_t), &handle, size / 2, &properties,
               0);
        DRIVER(cuMemMap, (void *, size_t, size_t, uint64_t, uint64_t), range + offset, size / 2, 0,
               handle, 0);
    }
    const int access[] = {ON_DEVICE, properties.gpu, READ_AND_WRITE};
    DRIVER(cuMemSetAccess, (void *, size_t, const int *, size_t), range, size, access, 1);
    return range;
}
