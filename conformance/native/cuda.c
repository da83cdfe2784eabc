#include "conformance/native/cuda.h"

#include "harness/cuda.h"

#include <string.h>

enum {
    NOT_READY = 600,
    NON_BLOCKING = 1,
    PORTABLE_AND_MAPPED = 3,
    CUDA_12 = 12000,
};

void *stream_function(const struct case_stream *stream, const char *name)
{
    struct rank *rank = stream->rig->rank;
    struct error error;
    void *library = strncmp(name, "cuda", strlen("cuda")) == 0
                        ? stream->runtime
                        : rank_library_open(rank, "libcuda.so.1", &error);
    void *address = library ? rank_library_symbol(rank, library, name) : NULL;
    if (!address)
        rank_skip(stream->rig->rank, "CUDA lacks %s", name);
    return address;
}

void stream_check(const struct case_stream *stream, int status, const char *name)
{
    if (status)
        rank_fail(stream->rig->rank, "the case's own CUDA calls succeed", "%s gave error %d", name,
                  status);
}

void cuda_stream_open(struct case_stream *stream, struct rig *rig, bool own)
{
    if (!(rig->info.capabilities & RY_CAN_STREAMS) || !rank_has_device(rig->rank))
        rank_skip(rig->rank, "there is no GPU");
    *stream = (struct case_stream){.rig = rig};
    stream->runtime = cuda_runtime_open(rig->rank, &(int){0});
    if (!stream->runtime)
        rank_skip(rig->rank, "there is no CUDA runtime");
    CUDA(cudaHostAlloc, (uint32_t **, size_t, unsigned), &stream->word, sizeof *stream->word,
         PORTABLE_AND_MAPPED);
    *stream->word = 0;
    MUST(counter_create(rig->context, &stream->operations));
    if (own)
        CUDA(cudaStreamCreateWithFlags, (ry_stream *, unsigned), &stream->stream, NON_BLOCKING);
    /* The library's first use of a stream allocates, which might wait for a stalled one. */
    MUST(flush(rig->comm, rig->me,
               RY_OPTIONS(.flags = RY_ON_STREAM | RY_BLOCKING, .stream = stream->stream), NULL));
}

void stream_renew_blocking(struct case_stream *stream)
{
    CUDA(cudaStreamCreate, (ry_stream *), &stream->stream);
}

void cuda_stream_close(struct case_stream *stream)
{
    stream_synchronize(stream);
    if (stream->stream)
        CUDA(cudaStreamDestroy, (ry_stream), stream->stream);
    CUDA(cudaFreeHost, (void *), stream->word);
}

void stream_stall(struct case_stream *stream)
{
    int (*wait_value)(ry_stream, uint64_t, uint32_t, unsigned) = NULL, found;
    CUDA(cudaGetDriverEntryPointByVersion,
         (const char *, void *, unsigned, unsigned long long, int *), "cuStreamWaitValue32",
         &wait_value, CUDA_12, 0, &found);
    if (!wait_value)
        rank_skip(stream->rig->rank, "the CUDA driver lacks cuStreamWaitValue32");
    stream_check(stream, wait_value(stream->stream, (uintptr_t)stream->word, ++stream->stalls, 0),
                 "cuStreamWaitValue32");
}

void stream_unstall(struct case_stream *stream)
{
    __atomic_store_n(stream->word, stream->stalls, __ATOMIC_RELEASE);
}

void stream_copy(struct case_stream *stream, void *to, const void *from, size_t size)
{
    CUDA(cudaMemcpyAsync, (void *, const void *, size_t, int, ry_stream), to, from, size,
         COPY_BY_ADDRESS, stream->stream);
}

bool stream_is_idle(struct case_stream *stream)
{
    int (*query)(ry_stream) = stream_function(stream, "cudaStreamQuery");
    int status = query(stream->stream);
    stream_check(stream, status == NOT_READY ? 0 : status, "cudaStreamQuery");
    return status == 0;
}

void stream_synchronize(struct case_stream *stream)
{
    rank_waiting(stream->rig->rank, -1, "its stream");
    CUDA(cudaStreamSynchronize, (ry_stream), stream->stream);
    struct rig *rig = stream->rig;
    if (rig->context)
        EXPECT(RY_TIMED_OUT, counter_wait(rig->comm, stream->operations, UINT32_MAX, 0));
}
