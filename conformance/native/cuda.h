/* The little of CUDA that the stream cases need, real or simulated. */
#ifndef RAILYARD_CONFORMANCE_NATIVE_CUDA_H
#define RAILYARD_CONFORMANCE_NATIVE_CUDA_H

#include "conformance/native/rig.h"

/* A stream that the case can stall, as a slow kernel would. */
struct case_stream {
    struct rig *rig;
    void *runtime;
    ry_stream stream;
    uint32_t *word; /* pinned */
    uint32_t stalls;
    ry_counter *operations; /* hears of failures that nothing waits for */
};

/* Skips the case without a GPU. `own` is false for the default stream. */
void cuda_stream_open(struct case_stream *stream, struct rig *rig, bool own);
/* Replaces its stream by one that waits for the default stream, and the other way round. */
void stream_renew_blocking(struct case_stream *stream);
void cuda_stream_close(struct case_stream *stream);

void stream_stall(struct case_stream *stream);
void stream_unstall(struct case_stream *stream);
void stream_copy(struct case_stream *stream, void *to, const void *from, size_t size);
bool stream_is_idle(struct case_stream *stream);
/* Waits without driving, then fails the case if an operation on the stream has failed. */
void stream_synchronize(struct case_stream *stream);

enum {
    COPY_BY_ADDRESS = 4
};

/* CUDA(cudaFree, (void *), buffer) calls the runtime or the driver through the `stream` in scope,
 * and fails the case on an error. */
#define CUDA(name, parameters, ...)                                                                \
    stream_check(stream, CUDA_STATUS(name, parameters, __VA_ARGS__), #name)
#define CUDA_STATUS(name, parameters, ...)                                                         \
    ((int(*) parameters)stream_function(stream, #name))(__VA_ARGS__)

void *stream_function(const struct case_stream *stream, const char *name);
void stream_check(const struct case_stream *stream, int status, const char *name);

#define ON(case_stream)                                                                            \
    RY_OPTIONS(.flags = RY_ON_STREAM, .stream = (case_stream)->stream,                             \
               .counter = (case_stream)->operations)

#endif
