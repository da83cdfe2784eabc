#include "core/native/context.h"

#include "core/base/clock.h"
#include "core/endpoint/transport.h"
#include "core/native/counter.h"
#include "core/native/flow.h"
#include "core/native/join.h"
#include "core/native/queue.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS_MAX = 1 << 20,
    FLOWS_MAX = 1 << 30,
    DEFAULT_ROOM_BYTES = 4 << 20,
    DEFAULT_ROOM_MESSAGES = 1 << 17,
    KNOWN_FLAGS = RY_CONTEXT_PROGRESS_THREAD | RY_CONTEXT_HOST_ONLY,
};

#define DEFAULT_SETUP_TIMEOUT RY_SECONDS(60)
#define ROOM_MAX (UINT64_C(1) << 48)

static ry_result read_options(ry_context_options *options, const ry_context_options *given,
                              launcher_observer **observer)
{
    ry_result result = sized_read(options, sizeof *options, given, "ry_context_options");
    if (!result && options->flags & ~KNOWN_FLAGS)
        result = report(RY_UNSUPPORTED, "unknown context flags %#x", options->flags & ~KNOWN_FLAGS);
    if (!result && !options->allgather)
        result = launcher_fill(options, observer);
    if (result)
        return result;
    if (options->ranks < 1 || options->ranks > RANKS_MAX)
        return report(RY_INVALID, "ranks is %d, not from 1 to %d", options->ranks, RANKS_MAX);
    if (options->rank < 0 || options->rank >= options->ranks)
        return report(RY_INVALID, "there is no rank %d among %d", options->rank, options->ranks);
    if (!options->timeout_ns)
        options->timeout_ns = DEFAULT_SETUP_TIMEOUT;
    if (!options->unexpected_bytes)
        options->unexpected_bytes = DEFAULT_ROOM_BYTES;
    if (!options->unexpected_messages)
        options->unexpected_messages = DEFAULT_ROOM_MESSAGES;
    return RY_OK;
}

static ry_context *allocate(const ry_context_options *options)
{
    ry_context *context = calloc(1, sizeof *context);
    struct remote *remotes = calloc(options->ranks, sizeof *remotes);
    if (!context || !remotes) {
        free(context);
        free(remotes);
        return NULL;
    }
    context->rank = options->rank;
    context->ranks = options->ranks;
    context->remotes = remotes;
    context->lost_rank = -1;
    context->room = (struct allowance){smaller(options->unexpected_messages, ROOM_MAX),
                                       smaller(options->unexpected_bytes, ROOM_MAX)};
    struct list *lists[] = {&context->due,      &context->polled,      &context->comms,
                            &context->barriers, &context->in_callback, &context->queues};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    pool_init(&context->requests, sizeof(ry_request));
    pool_init(&context->comm_pool, sizeof(ry_comm));
    pool_init(&context->counter_pool, sizeof(ry_counter));
    pool_init(&context->heap_pool, sizeof(ry_memory));
    pool_init(&context->flows, sizeof(struct flow));
    pool_init(&context->pieces, sizeof(struct piece));
    slots_init(&context->flow_ids, FLOWS_MAX);
    matcher_init(&context->matcher);
    comm_init(&context->shared, context);
    gates_init(&context->gates);
    for (int rank = 0; rank < context->ranks; rank++)
        remote_init(&remotes[rank], context, rank);
    context->gpu.present =
        !(options->flags & RY_CONTEXT_HOST_ONLY) && cuda_streams_load(&context->gpu.cuda);
    return context;
}

void context_end_all(ry_context *context)
{
    list_for_each (comm, &context->comms, ry_comm, of_context)
        comm_abort_all(comm);
    for (int rank = 0; rank < context->ranks; rank++)
        remote_close(&context->remotes[rank]);
    /* What is left waits only for copies on the GPU. */
    struct patience patience = patience_start(RY_FOREVER);
    for (int rank = 0; rank < context->ranks; rank++)
        do
            engine_progress(context);
        while (!list_empty(&context->remotes[rank].flows) &&
               patience_pause(&patience, context, false));
    queues_stop(context);
}

/* Leaves the lock released. */
static void close_locked(ry_context *context, int64_t timeout_ns)
{
    if (context->closed) {
        context_unlock(context);
        return;
    }
    engine_submit(context);
    context->closed = true;
    worker_stop(context);
    context_end_all(context);
    list_for_each (comm, &context->comms, ry_comm, of_context)
        comm_run_callbacks(comm, comm);
    context->network.settings.linger_ms =
        timeout_ns < 0 ? UINT_MAX : smaller(timeout_ns / MILLISECOND, UINT_MAX);
    context_unlock(context);
    endpoint_shut_down(context->endpoint);
}

static void release(ry_context *context)
{
    if (context->endpoint) {
        context_lock(context);
        queues_free(context);
        windows_free(context);
        heaps_free(context);
        gates_free(context);
        gpu_close(context);
        context_unlock(context);
        endpoint_close(context->endpoint);
        network_close(&context->network);
    }
    list_for_each_safe (comm, &context->comms, ry_comm, of_context)
        comm_forget(comm);
    matcher_destroy(&context->matcher);
    slots_destroy(&context->flow_ids);
    struct pool *pools[] = {&context->flows,     &context->pieces,       &context->requests,
                            &context->comm_pool, &context->counter_pool, &context->heap_pool};
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        pool_destroy(pools[i]);
    remote_free_own(&context->remotes[context->rank]);
    free(context->remotes);
    free(context);
}

ry_result ry_context_create(const ry_context_options *given, ry_context **created)
{
    if (!created)
        return report_null("context");
    *created = NULL;
    ry_context_options options;
    launcher_observer *observer = NULL;
    ry_result result = read_options(&options, given, &observer);
    if (result)
        return result;
    struct patience patience = patience_start(options.timeout_ns);
    ry_context *context = allocate(&options);
    if (!context)
        return report_no_memory();
    context->observer = observer;

    result = join(context, &options, &patience);
    if (context->endpoint) {
        context_lock(context);
        context->worker.always = options.flags & RY_CONTEXT_PROGRESS_THREAD;
        if (!result && context->worker.always)
            result = worker_wake(context);
        if (result)
            close_locked(context, 0);
        else
            context_unlock(context);
    }
    if (result)
        release(context);
    else
        *created = context;
    return result;
}

static ry_result close_checked(ry_context *context, int64_t timeout_ns)
{
    context_lock(context);
    if (!list_empty(&context->in_callback))
        return context_leave(context, report(RY_MISUSE, "a callback of the context is running"));
    close_locked(context, timeout_ns);
    return RY_OK;
}

ry_result ry_context_close(ry_context *context, int64_t timeout_ns)
{
    return context ? close_checked(context, timeout_ns) : report_null("context");
}

ry_result ry_context_destroy(ry_context *context)
{
    if (!context)
        return RY_OK;
    ry_result result = close_checked(context, RY_MILLISECONDS(context->network.settings.linger_ms));
    if (!result)
        release(context);
    return result;
}

static uint32_t capabilities(const ry_context *context)
{
    const struct gpu *gpu = &context->gpu;
    return (gpu->present ? RY_CAN_DEVICE_MEMORY : 0) |
           (gpu->present && context->network.provider.device_memory ? RY_CAN_DEVICE_DIRECT : 0) |
           (gpu->present && gpu->cuda.wait_value ? RY_CAN_STREAMS : 0) |
           (context->worker.always ? RY_CAN_PASSIVE_TARGET : 0);
}

ry_result ry_context_info(ry_context *context, ry_info *info)
{
    if (!context || !info)
        return report_null(context ? "info" : "context");
    uint32_t size = info->size;
    if (size < offsetof(ry_info, rank))
        return report(RY_INVALID, "ry_info.size is %u; set it to sizeof(ry_info)", size);
    context_lock(context);
    const ry_info ours = {
        .size = size,
        .capabilities = capabilities(context),
        .rank = context->rank,
        .ranks = context->ranks,
        .provider = context->network.provider.name,
        .transport = context->network.transport->name,
        .rails = context->endpoint->rail_count,
        .eager_limit = context->eager_limit,
        .unexpected_messages = context->matcher.unmatched.messages,
        .unexpected_bytes = context->matcher.unmatched.bytes,
        .events = context->gates.count,
    };
    memcpy(info, &ours, smaller(size, sizeof ours));
    return context_leave(context, RY_OK);
}

int ry_rank(const ry_context *context)
{
    return context ? context->rank : -1;
}

int ry_ranks(const ry_context *context)
{
    return context ? context->ranks : 0;
}

int ry_is_local(const ry_context *context, int rank)
{
    return context && rank >= 0 && rank < context->ranks ? context->remotes[rank].local : -1;
}
