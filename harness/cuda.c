#include "harness/cuda.h"

#include "common/units.h"

void *cuda_runtime_open(struct rank *rank, int *devices)
{
    /* In the transport's order, so that both use one runtime. */
    static const char *const names[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0",
                                        "libcudart.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *runtime = rank_library_open(rank, names[i], &(struct error){0});
        int (*count)(int *) =
            runtime ? rank_library_symbol(rank, runtime, "cudaGetDeviceCount") : NULL;
        if (count && count(devices) == 0 && *devices > 0)
            return runtime;
    }
    *devices = 0;
    return NULL;
}
