/* Streams and events. Each stream is a simulated thread of its rank that works through a queue. */
#include "sim/engine/thread.h"
#include "sim/gpu/cuda.h"
#include "sim/gpu/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    NON_BLOCKING = 1,
    LAST_DEFAULT_HANDLE = 2,
    /* Guesses. */
    CALL_NS = 500,
    STEP_NS = 2000,
    BYTES_A_NS = 25
};

/* A place in a stream's queue. */
struct gpu_event {
    struct stream *stream;
    uint64_t count;
    int gpu; /* an event can be recorded only on the GPU that made it */
    bool destroyed;
};

struct stream_work {
    struct stream_work *next;
    void (*run)(const struct stream_work *work);
    void *to;
    const void *from;
    void *staged; /* freed with the work */
    size_t size;
    uint64_t value;
    int test;
    void (*function)(void *);
    struct gpu_event awaited;
};

/* Streams and events are never freed, so a stale handle is an error and not a crash. */
struct stream {
    struct stream *next;
    struct stream_work *first, *last;
    uint64_t queued, done;
    int gpu;
    bool blocking, destroyed, working;
};

/* The rank's default stream on that GPU, from which its others there hang. */
static struct stream *default_on(int gpu)
{
    static struct stream *by_rank;
    size_t gpus = sim_config()->platform.gpus ?: 1;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * gpus * sizeof *by_rank);
    struct stream *stream = &by_rank[sim_rank() * gpus + gpu];
    stream->gpu = gpu;
    return stream;
}

static struct stream *default_stream(void)
{
    return default_on(cuda_current_gpu());
}

static bool is_default(const struct stream *stream)
{
    return stream == default_on(stream->gpu);
}

static int check_captures(const struct stream *stream)
{
    return is_default(stream) ? capture_check_default_stream(stream->gpu, true) : CUDA_OK;
}

static struct stream *resolve(struct stream *handle)
{
    if ((uintptr_t)handle <= LAST_DEFAULT_HANDLE)
        return default_stream();
    return handle->destroyed ? NULL : handle;
}

static struct gpu_event tail_of(struct stream *stream)
{
    return (struct gpu_event){.stream = stream, .count = stream->queued, .gpu = stream->gpu};
}

static bool reached(struct gpu_event event)
{
    return !event.stream || event.stream->done >= event.count;
}

static void await(struct gpu_event event)
{
    while (!reached(event))
        thread_wait(event.stream, "a wait for a CUDA stream", SIM_FOREVER);
}

static void *work_through(void *argument)
{
    struct stream *stream = argument;
    for (struct stream_work *work; (work = stream->first);) {
        sim_sleep(STEP_NS + work->size / BYTES_A_NS);
        work->run(work);
        stream->first = work->next;
        free(work->staged);
        free(work);
        stream->done++;
        thread_notify(thread_current->process, stream, INT_MAX);
        sim_wake(sim_rank());
        if (!stream->first && !stream->destroyed)
            thread_wait(&stream->first, NULL, 10 * SIM_MS);
    }
    stream->working = false;
    return NULL;
}

static void append(struct stream *stream, struct stream_work work)
{
    struct stream_work *copy = memcpy(sim_alloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
    if (!stream->working)
        thread_create(thread_current->process, work_through, stream);
    stream->working = true;
    thread_notify(thread_current->process, &stream->first, 1);
}

static void run_await(const struct stream_work *work)
{
    await(work->awaited);
}

static void follow(struct stream *stream, struct gpu_event event)
{
    if (!reached(event))
        append(stream, (struct stream_work){.run = run_await, .awaited = event});
}

/* The default stream and the blocking ones wait for each other. */
static void join_default(struct stream *stream)
{
    if (stream->blocking)
        follow(stream, tail_of(default_on(stream->gpu)));
    for (struct stream *other = is_default(stream) ? stream->next : NULL; other;
         other = other->next)
        if (other->blocking)
            follow(stream, tail_of(other));
}

/* CUDA orders a NIC's writes before work that is submitted later, and only then. */
static int submit(struct stream *handle, struct stream_work work)
{
    struct stream *stream = resolve(handle);
    int status = stream ? cuda_check_gpu(0) ?: check_captures(stream) : CUDA_INVALID_HANDLE;
    if (status || capture_holds(stream)) {
        free(work.staged);
        return status;
    }
    for (int gpu = 0; gpu < sim_config()->platform.gpus; gpu++)
        sim_device_flush(sim_rank(), gpu);
    join_default(stream);
    append(stream, work);
    sim_spend(CALL_NS);
    return CUDA_OK;
}

int cuda_priority_range(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_OK;
}

int cuda_stream_create(struct stream **stream, unsigned flags)
{
    if (!sim_config()->platform.gpus)
        return CUDA_NO_DEVICE;
    *stream = sim_alloc(sizeof **stream);
    **stream = (struct stream){.next = default_stream()->next,
                               .gpu = cuda_current_gpu(),
                               .blocking = !(flags & NON_BLOCKING)};
    default_stream()->next = *stream;
    return CUDA_OK;
}

int cuda_stream_destroy(struct stream *stream)
{
    if (resolve(stream) != stream)
        return CUDA_INVALID_HANDLE;
    stream->destroyed = true;
    thread_notify(thread_current->process, &stream->first, 1);
    for (struct stream **link = &default_on(stream->gpu)->next; *link;)
        if ((*link)->destroyed && !(*link)->first)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    return CUDA_OK;
}

static int query(struct gpu_event event)
{
    if (reached(event))
        return CUDA_OK;
    sim_idle();
    return CUDA_NOT_READY;
}

int cuda_stream_query(struct stream *stream)
{
    if (!(stream = resolve(stream)))
        return CUDA_INVALID_HANDLE;
    int status = check_captures(stream) ?: capture_check_unsafe_call(stream);
    for (struct stream *other = is_default(stream) ? stream->next : NULL; other && !status;
         other = other->next)
        if (other->blocking)
            status = query(tail_of(other));
    return status ? status : query(tail_of(stream));
}

int cuda_stream_synchronize(struct stream *stream)
{
    if (!(stream = resolve(stream)))
        return CUDA_INVALID_HANDLE;
    int status = check_captures(stream) ?: capture_check_unsafe_call(stream);
    if (status)
        return status;
    if (is_default(stream))
        join_default(stream);
    await(tail_of(stream));
    return CUDA_OK;
}

int cuda_stream_is_capturing(struct stream *stream, int *capturing)
{
    if (!(stream = resolve(stream)))
        return CUDA_INVALID_HANDLE;
    *capturing = capture_holds(stream);
    return is_default(stream) ? capture_check_default_stream(stream->gpu, false) : CUDA_OK;
}

int cuda_stream_begin_capture(struct stream *stream, int mode)
{
    if (!(stream = resolve(stream)))
        return CUDA_INVALID_HANDLE;
    return is_default(stream) ? CUDA_CAPTURE_FORBIDS
                              : capture_begin(stream, stream->blocking ? stream->gpu : -1, mode);
}

int cuda_stream_end_capture(struct stream *stream, void **graph)
{
    *graph = NULL;
    return resolve(stream) ? capture_end(resolve(stream)) : CUDA_INVALID_HANDLE;
}

int cuda_stream_context(struct stream *stream, uintptr_t *context)
{
    return resolve(stream) ? cuda_context_retain(context, resolve(stream)->gpu)
                           : CUDA_INVALID_HANDLE;
}

int cuda_synchronize(void)
{
    if (capture_check_unsafe_call(NULL))
        return CUDA_CAPTURE_FORBIDS;
    for (struct stream *stream = default_stream(); stream; stream = stream->next)
        await(tail_of(stream));
    return CUDA_OK;
}

static bool is_usable(const void *address, size_t size)
{
    return address && (!sim_is_device(address) || sim_device_find(address, size));
}

static void *bytes_of(const void *address, size_t size)
{
    void *bytes = sim_is_device(address) ? sim_device_bytes(address, size) : (void *)address;
    if (!bytes)
        sim_fail(SIM_CRASH, "a CUDA stream used device memory that had been freed");
    return bytes;
}

static bool is_pageable(const void *address)
{
    return !sim_is_device(address) && !cuda_is_pinned(address);
}

static void run_copy(const struct stream_work *work)
{
    memmove(bytes_of(work->to, work->size), bytes_of(work->from, work->size), work->size);
}

/* As in CUDA, pageable memory is read before the call returns, and written before it too. */
int cuda_copy_async(void *to, const void *from, size_t size, struct stream *stream)
{
    if (cuda_is_struck())
        return CUDA_OUT_OF_MEMORY;
    if (!size)
        return CUDA_OK;
    if (!is_usable(to, size) || !is_usable(from, size))
        return CUDA_INVALID_VALUE;
    struct stream_work work = {.run = run_copy, .to = to, .from = from, .size = size};
    if (is_pageable(from) && !is_pageable(to))
        work.from = work.staged = memcpy(sim_resize(NULL, size), from, size);
    int status = submit(stream, work);
    return status || !is_pageable(to) ? status : cuda_stream_synchronize(stream);
}

/* Whether the plain cudaMemcpy and cudaMemset must wait for their work on this memory. */
static bool is_synchronous(const void *address)
{
    const struct sim_allocation *device = sim_device_find(address, 1);
    const struct host_allocation *managed = cuda_find_managed(address);
    unsigned flags = 0;
    cuda_context_get_flags(&flags);
    return flags & CUDA_CONTEXT_SYNC_MEMOPS || (device && device->synchronous && !device->pooled) ||
           (managed && managed->synchronous);
}

/* As in CUDA, a copy to the GPU may still be on its way on return, unless it is from pinned memory.
 * One from pageable memory first waits for earlier work. */
int cuda_copy(void *to, const void *from, size_t size)
{
    int status = is_pageable(from) ? cuda_stream_synchronize(NULL) : CUDA_OK;
    if (!status)
        status = cuda_copy_async(to, from, size, NULL);
    bool returns_early = sim_is_device(to) && (sim_is_device(from) || is_pageable(from)) &&
                         !is_synchronous(to) && !is_synchronous(from);
    return status || returns_early ? status : cuda_stream_synchronize(NULL);
}

static void run_fill(const struct stream_work *work)
{
    if (sim_is_device(work->to))
        sim_device_fill(bytes_of(work->to, work->size), (int)work->value, work->size);
    else
        memset(work->to, (int)work->value, work->size);
}

int cuda_fill_async(void *to, int byte, size_t size, struct stream *stream)
{
    if (!size)
        return CUDA_OK;
    if (!is_usable(to, size) || is_pageable(to))
        return CUDA_INVALID_VALUE;
    return submit(stream,
                  (struct stream_work){.run = run_fill, .to = to, .size = size, .value = byte});
}

int cuda_fill(void *to, int byte, size_t size)
{
    int status = cuda_fill_async(to, byte, size, NULL);
    bool returns_early = sim_is_device(to) && !is_synchronous(to);
    return status || returns_early ? status : cuda_stream_synchronize(NULL);
}

static void run_function(const struct stream_work *work)
{
    work->function(work->to);
}

int cuda_host_function(struct stream *stream, void (*function)(void *), void *argument)
{
    return submit(stream,
                  (struct stream_work){.run = run_function, .function = function, .to = argument});
}

static bool value_passes(const struct stream_work *work)
{
    uint64_t value = 0;
    memcpy(&value, bytes_of(work->to, work->size), work->size);
    int unused_bits = 64 - 8 * (int)work->size;
    switch (work->test & 3) {
    case 0:
        return (int64_t)((value - work->value) << unused_bits) >= 0;
    case 1:
        return value == work->value;
    case 2:
        return value & work->value;
    default:
        return ~(value | work->value) << unused_bits;
    }
}

/* The value may come from a plain store, which the simulator cannot see, so this polls. */
static void run_wait_value(const struct stream_work *work)
{
    while (!value_passes(work))
        thread_rest();
    enum {
        FLUSH = 1 << 30
    };
    for (int gpu = 0; work->test & FLUSH && gpu < sim_config()->platform.gpus; gpu++)
        sim_device_flush(sim_rank(), gpu);
}

static void run_write_value(const struct stream_work *work)
{
    memcpy(bytes_of(work->to, work->size), &work->value, work->size);
}

static int submit_value(struct stream *stream, struct stream_work work)
{
    if (!is_usable(work.to, work.size) || is_pageable(work.to) || (uintptr_t)work.to % work.size)
        return CUDA_INVALID_VALUE;
    return submit(stream, work);
}

int cuda_wait_value(struct stream *stream, void *address, uint64_t value, size_t size, int test)
{
    return submit_value(
        stream,
        (struct stream_work){
            .run = run_wait_value, .to = address, .size = size, .value = value, .test = test});
}

int cuda_write_value(struct stream *stream, void *address, uint64_t value, size_t size)
{
    return submit_value(
        stream,
        (struct stream_work){.run = run_write_value, .to = address, .size = size, .value = value});
}

static bool is_live(const struct gpu_event *event)
{
    return event && !event->destroyed;
}

int cuda_event_create(struct gpu_event **event)
{
    if (!sim_config()->platform.gpus)
        return CUDA_NO_DEVICE;
    *event = sim_alloc(sizeof **event);
    (*event)->gpu = cuda_current_gpu();
    return CUDA_OK;
}

int cuda_event_destroy(struct gpu_event *event)
{
    if (!is_live(event))
        return CUDA_INVALID_HANDLE;
    event->destroyed = true;
    return CUDA_OK;
}

int cuda_event_record(struct gpu_event *event, struct stream *stream)
{
    if (!is_live(event) || !(stream = resolve(stream)) || event->gpu != stream->gpu)
        return CUDA_INVALID_HANDLE;
    if (check_captures(stream))
        return CUDA_CAPTURE_IMPLICIT;
    join_default(stream);
    *event = tail_of(stream);
    return CUDA_OK;
}

int cuda_event_query(struct gpu_event *event)
{
    return is_live(event) ? capture_check_unsafe_call(NULL) ?: query(*event) : CUDA_INVALID_HANDLE;
}

int cuda_event_synchronize(struct gpu_event *event)
{
    if (!is_live(event))
        return CUDA_INVALID_HANDLE;
    if (capture_check_unsafe_call(NULL))
        return CUDA_CAPTURE_FORBIDS;
    await(*event);
    return CUDA_OK;
}

int cuda_stream_wait_event(struct stream *stream, struct gpu_event *event)
{
    if (!is_live(event) || !(stream = resolve(stream)))
        return CUDA_INVALID_HANDLE;
    follow(stream, *event);
    return CUDA_OK;
}
