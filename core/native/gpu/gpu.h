/* A context's GPU: its own stream for copies, and pinned memory to stage through. All of it is made
 * at the first use, because allocating later can wait for a stream that waits for us. */
#ifndef RAILYARD_CORE_NATIVE_GPU_GPU_H
#define RAILYARD_CORE_NATIVE_GPU_GPU_H

#include "core/fabric/cuda.h"
#include "core/include/railyard.h"
#include "core/native/memory/staging.h"

enum {
    GATE_WORDS = 16384,
};

struct gpu_state {
    const struct cuda_driver *cuda; /* NULL without a GPU, or in a host-only context */
    struct CUctx_st *context;       /* the device's primary one; NULL until the first use */
    int device;
    bool broken; /* a copy has failed after it was started */
    struct CUstream_st *stream;
    struct staging staging; /* pinned, in one allocation with the next two and the batch's bytes */
    uint32_t *gate_words;
    char *view;

    /* For default_stream.c: allocations that it has dealt with, as a direct-mapped cache. */
    uint64_t synchronous[1021];
    bool default_stream_stuck;
};

/* One call to the driver in our own CUDA context, whichever thread makes it. */
#define GPU_CALL(gpu, call)                                                                        \
    ({                                                                                             \
        struct cuda_visit visit_ = cuda_enter((gpu)->context);                                     \
        int status_ = (gpu)->cuda->call;                                                           \
        cuda_leave(visit_);                                                                        \
        status_;                                                                                   \
    })

/* `device` is -1 for the caller's current one. Harmless once it is open. */
ry_result gpu_open(ry_context *context, int device);
void gpu_close(ry_context *context);

/* Logs and reports a failed CUDA call. */
ry_result gpu_check(const ry_context *context, int status, const char *call);
/* RY_OK, RY_PENDING or an error. */
ry_result gpu_query(const ry_context *context, struct CUevent_st *event);

/* Copies run in order. These return false if CUDA failed. */
bool gpu_start_copy(ry_context *context, void *to, const void *from, size_t size);
bool gpu_await_copies(ry_context *context);
/* Both of those. */
bool gpu_copy(ry_context *context, void *to, const void *from, size_t size);
/* Starts a copy to or from a slot, whose event tells when it is done. */
bool gpu_copy_staged(ry_context *context, struct staging_slot *slot, void *to, const void *from,
                     size_t size);

#endif
