/* CUDA streams, events and pinned memory, for the native API. */
#ifndef RAILYARD_CORE_FABRIC_CUDA_STREAM_H
#define RAILYARD_CORE_FABRIC_CUDA_STREAM_H

#include "core/fabric/cuda.h"

#include <stdint.h>

struct CUstream_st;
struct CUevent_st;

enum {
    CUDA_NOT_READY = 600,
    CUDA_COPY_DEFAULT = 4,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_STREAM_PER_THREAD = 2, /* a handle that means another stream on each thread */
    CUDA_EVENT_NO_TIMING = 2,
    CUDA_HOST_PORTABLE_AND_MAPPED = 3,
};

/* Each returns a cudaError_t, for cuda_check. */
struct cuda_streams {
    int (*get_device)(int *device);
    int (*set_device)(int device);
    int (*host_alloc)(void **memory, size_t size, unsigned flags);
    int (*free_host)(void *memory);
    int (*priority_range)(int *least, int *greatest);
    int (*stream_create)(struct CUstream_st **stream, unsigned flags, int priority);
    int (*stream_destroy)(struct CUstream_st *stream);
    int (*stream_synchronize)(struct CUstream_st *stream);
    int (*stream_is_capturing)(struct CUstream_st *stream, int *status);
    int (*copy_async)(void *to, const void *from, size_t size, int kind,
                      struct CUstream_st *stream);
    int (*event_create)(struct CUevent_st **event, unsigned flags);
    int (*event_destroy)(struct CUevent_st *event);
    int (*event_record)(struct CUevent_st *event, struct CUstream_st *stream);
    int (*event_query)(struct CUevent_st *event);
    /* The driver's: stalls a stream until a word reaches a value, modulo 2^32. May be NULL. */
    int (*wait_value)(struct CUstream_st *stream, uint64_t address, uint32_t value, unsigned flags);
};

/* False without a GPU, or with a runtime that lacks one of the calls. */
bool cuda_streams_load(struct cuda_streams *cuda);

#endif
