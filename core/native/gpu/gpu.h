/* A context's GPU: its own stream for copies, and pinned memory to stage through. All of it is made
 * at the first use, because allocating later can wait for a stream that waits for us. */
#ifndef RAILYARD_CORE_NATIVE_GPU_GPU_H
#define RAILYARD_CORE_NATIVE_GPU_GPU_H

#include "core/fabric/cuda_stream.h"
#include "core/fabric/region.h"
#include "core/include/railyard.h"

enum {
    STAGE_SIZE = 512 * 1024,
    STAGES = 16,       /* in each direction, so that neither can starve the other */
    STAGES_A_PEER = 4, /* so that a stalled peer cannot hold them all */
    GATE_WORDS = 16384,
};

struct staging_slot {
    struct staging_slot *next_free;
    char *bytes;
    struct CUevent_st *copied;
};

struct gpu_state {
    bool present, open;
    bool broken; /* a copy has failed after it was started */
    int device;
    struct cuda_streams cuda;
    struct CUstream_st *stream;
    char *pinned; /* holds these, and the bytes of the batch */
    uint32_t *gate_words;
    char *bounce;
    struct staging_slot stages[2 * STAGES], *free_stages[2];
    struct region *stage_region;
};

/* `device` is -1 for the caller's current one. Harmless once it is open. */
ry_result gpu_open(ry_context *context, int device);
void gpu_close(ry_context *context);

/* Logs and reports a failed CUDA call. */
ry_result gpu_check(const ry_context *context, int status, const char *call);
/* Our own threads have no current device until this gives them one. */
void gpu_enter(const ry_context *context);
/* RY_OK, RY_PENDING or an error. */
ry_result gpu_query(const ry_context *context, struct CUevent_st *event);

/* Copies run in order. These return false if CUDA failed. */
bool gpu_start_copy(ry_context *context, void *to, const void *from, size_t size);
bool gpu_await_copies(ry_context *context);
/* Both of those. */
bool gpu_copy(ry_context *context, void *to, const void *from, size_t size);
/* Starts a copy to or from a stage, whose event tells when it is done. */
bool gpu_copy_staged(ry_context *context, struct staging_slot *stage, void *to, const void *from,
                     size_t size);

#endif
