/* The CUDA driver, opened on first use so that the core loads on a machine without it. The driver
 * is the one library that every CUDA program shares, whichever runtime it links and however. */
#ifndef RAILYARD_CORE_FABRIC_CUDA_H
#define RAILYARD_CORE_FABRIC_CUDA_H

#include "core/base/cause.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct CUctx_st;
struct CUstream_st;
struct CUevent_st;

enum {
    CUDA_NOT_READY = 600,
    CUDA_WOULD_SPOIL_CAPTURE = 906, /* the default stream, while a blocking one is captured */
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_STREAM_PER_THREAD = 2, /* a handle that means another stream on each thread */
    CUDA_EVENT_NO_TIMING = 2,
    CUDA_HOST_PORTABLE_AND_MAPPED = 3,
};

/* Each returns a CUresult, for cuda_check. Call them between cuda_enter and cuda_leave. */
struct cuda_driver {
    int (*context_device)(int *device);
    int (*retain_primary)(struct CUctx_st **context, int device);
    int (*release_primary)(int device);
    int (*host_alloc)(void **memory, size_t size, unsigned flags);
    int (*free_host)(void *memory);
    int (*priority_range)(int *least, int *greatest);
    int (*stream_create)(struct CUstream_st **stream, unsigned flags, int priority);
    int (*stream_destroy)(struct CUstream_st *stream);
    int (*stream_context)(struct CUstream_st *stream, struct CUctx_st **context);
    int (*stream_query)(struct CUstream_st *stream);
    int (*stream_synchronize)(struct CUstream_st *stream);
    int (*stream_is_capturing)(struct CUstream_st *stream, int *status);
    int (*copy_async)(void *to, const void *from, size_t size, struct CUstream_st *stream);
    int (*event_create)(struct CUevent_st **event, unsigned flags);
    int (*event_destroy)(struct CUevent_st *event);
    int (*event_record)(struct CUevent_st *event, struct CUstream_st *stream);
    int (*event_query)(struct CUevent_st *event);
    /* Stalls a stream until a word reaches a value, modulo 2^32. NULL before CUDA 11.7. */
    int (*wait_value)(struct CUstream_st *stream, uint64_t address, uint32_t value, unsigned flags);
};

/* NULL and 0 without a driver or a GPU. */
const struct cuda_driver *cuda_driver(void);
int cuda_device_count(void);
/* Where sysfs has the GPU that this thread works on: its current one, or the only one. The caller
 * frees it. NULL if that is not known. */
char *cuda_current_path(void);
/* Turns a CUresult into 0 or -EIO. */
int cuda_check(int status, const char *call, struct cause *cause);

struct cuda_memory {
    int device; /* -1 for host memory, pinned or not */
    bool managed;
    struct CUctx_st *context; /* NULL for cuMemCreate's memory and cudaMallocAsync's */
    uint64_t allocation;      /* never used again in this process */
};

/* Needs no context, and makes none. Returns a CUresult. */
int cuda_describe(const void *pointer, struct cuda_memory *memory);
/* The GPU that holds this memory, or -1 for host memory. */
int cuda_device_of(const void *pointer);

/* What cuda_leave gives back to the calling thread. */
struct cuda_visit {
    int capture_mode;
    bool pushed;
    int retained; /* a device, or -1 */
};

/* Makes a context current, unless it is NULL, and keeps our calls from spoiling a graph capture. */
struct cuda_visit cuda_enter(struct CUctx_st *context);
/* The same, for the context in which GPU memory is used. */
struct cuda_visit cuda_enter_owner(const struct cuda_memory *memory);
void cuda_leave(struct cuda_visit visit);

/* From now on cudaMemcpy and cudaMemset on this memory have finished when they return. Call it
 * after cuda_enter_owner. False if the driver cannot promise that. */
bool cuda_make_synchronous(const void *pointer, const struct cuda_memory *memory);

/* False for host memory too. */
bool cuda_is_one_allocation(const void *start, size_t size);
/* Copies to GPU memory and waits for it, without waiting for the application's streams. */
int cuda_copy(void *to, const void *from, size_t size, struct cause *cause);

#endif
