#include "core/native/context.h"
#include "core/native/driving/dispatch.h"
#include "core/native/driving/drive.h"
#include "core/native/driving/linger.h"
#include "core/native/messages/message.h"
#include "core/native/onesided/api_window.h"

#include "core/base/clock.h"
#include "core/endpoint/transport.h"
#include "core/native/base/counter.h"
#include "core/native/onesided/origin.h"
#include "core/native/onesided/queue.h"
#include "core/native/pipeline/pipeline.h"
#include "core/native/startup/join.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS_MAX = 1 << 20,
    DEFAULT_ROOM_BYTES = 4 << 20,
    DEFAULT_ROOM_MESSAGES = 1 << 17,
    KNOWN_FLAGS = RY_CONTEXT_PROGRESS_THREAD | RY_CONTEXT_HOST_ONLY,
};

#define DEFAULT_SETUP_TIMEOUT RY_SECONDS(60)
#define ROOM_MAX (UINT64_C(1) << 48)

static ry_result read_options(ry_context_options *options, const ry_context_options *given,
                              wait_observer **observer)
{
    ry_result result = sized_read(options, sizeof *options, given, "ry_context_options");
    if (!result && options->flags & ~KNOWN_FLAGS)
        result = report(RY_UNSUPPORTED, "unknown context flags %#x", options->flags & ~KNOWN_FLAGS);
    if (!result && !options->allgather)
        result = bootstrap_fill(options, observer);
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
    if (!context)
        return NULL;
    context->rank = options->rank;
    context->ranks = options->ranks;
    if (!remotes_init(context) || !calling_init(context)) {
        remotes_free(context);
        free(context);
        return NULL;
    }
    chores_init(&context->chores);
    comms_init(context);
    pool_init(&context->requests.pool, sizeof(ry_request));
    pool_init(&context->counters, sizeof(ry_counter));
    pool_init(&context->heaps.pool, sizeof(ry_memory));
    messages_init(context, (struct allowance){smaller(options->unexpected_messages, ROOM_MAX),
                                              smaller(options->unexpected_bytes, ROOM_MAX)});
    pipelines_init(&context->pipelines);
    pool_init(&context->windows.pool, sizeof(ry_window));
    list_init(&context->windows.exposed);
    origins_init(context);
    list_init(&context->barriers);
    list_init(&context->queues);
    gates_init(&context->gates);
    context->gpu.cuda = options->flags & RY_CONTEXT_HOST_ONLY ? NULL : cuda_driver();
    return context;
}

/* Ends every connection and request. Callbacks are still to run. */
static void end_all(ry_context *context)
{
    list_for_each (comm, &context->comms.all, ry_comm, of_context)
        comm_abort_all(comm);
    direct_close(&context->direct);
    remotes_for_each (remote, context)
        remote_close(remote);
    calling_stop(context);
    /* What is left waits only for copies on the GPU. */
    struct patience patience = patience_start(RY_FOREVER);
    remotes_for_each (remote, context)
        do
            progress_poll(context);
        while (!list_empty(&remote->pipelines) && patience_pause(&patience, context, false));
    queues_stop(context);
}

/* Ends by the deadline, or once nothing has moved for `quiet_ns`. Leaves the lock released. */
static void close_locked(ry_context *context, int64_t timeout_ns, int64_t quiet_ns)
{
    if (context->closed) {
        context_unlock(context);
        return;
    }
    struct patience deadline = patience_start(timeout_ns);
    progress_submit(context);
    bool finished = linger(context, NULL, &deadline, quiet_ns);
    windows_withdraw(context, finished ? (int64_t)smaller(patience_left(&deadline), quiet_ns) : 0);
    context->closed = true;
    progress_thread_stop(context);
    end_all(context);
    list_for_each (comm, &context->comms.all, ry_comm, of_context)
        comm_run_callbacks(comm, comm);
    uint64_t left = finished ? smaller(patience_left(&deadline), quiet_ns) : 0;
    context_unlock(context);
    struct cause logged;
    struct unheard *unheard = &context->comms.shared.unheard;
    if (endpoint_shut_down(context->endpoint, left, &logged) && !unheard->result) {
        *unheard = (struct unheard){.result = RY_PEER_LOST};
        snprintf(unheard->why.text, sizeof unheard->why.text, "%s", logged.text);
    }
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
        pipelines_free(context);
        context_unlock(context);
        endpoint_close(context->endpoint);
        network_close(&context->network);
    }
    comms_free(context);
    messages_free(context);
    origins_free(context);
    pool_destroy(&context->windows.pool);
    pool_destroy(&context->heaps.pool);
    pool_destroy(&context->counters);
    pool_destroy(&context->requests.pool);
    remotes_free(context);
    free(context->calling.handles);
    free(context);
}

ry_result context_create(const ry_context_options *given, struct embedding embedding,
                         ry_context **created)
{
    if (!created)
        return report_null("context");
    *created = NULL;
    ry_context_options options;
    wait_observer *observer = NULL;
    ry_result result = read_options(&options, given, &observer);
    if (result)
        return result;
    struct patience patience = patience_start(options.timeout_ns);
    ry_context *context = allocate(&options);
    if (!context)
        return report_no_memory();
    context->observer = observer;
    context->embedding = embedding;

    result = join(context, &options, &patience);
    if (context->endpoint) {
        context_lock(context);
        context->progress_thread.always = options.flags & RY_CONTEXT_PROGRESS_THREAD;
        if (!result && context->progress_thread.always)
            result = progress_thread_wake(context);
        if (result)
            close_locked(context, 0, 0);
        else
            context_unlock(context);
    }
    if (result) {
        release(context);
        return result;
    }
    at_exit_add(context);
    *created = context;
    return RY_OK;
}

ry_result ry_context_create(const ry_context_options *options, ry_context **created)
{
    return context_create(options, (struct embedding){0}, created);
}

static ry_result close_checked(ry_context *context, int64_t timeout_ns, int64_t quiet_ns)
{
    context_lock(context);
    if (!list_empty(&context->comms.in_callback))
        return context_leave(context, report(RY_MISUSE, "a callback of the context is running"));
    close_locked(context, timeout_ns, quiet_ns);
    return RY_OK;
}

/* The first failure that no caller has heard of. The others are dropped: all are in the log. */
static ry_result first_unheard(ry_context *context)
{
    ry_result first = RY_OK;
    list_for_each (comm, &context->comms.all, ry_comm, of_context) {
        first = first ? first : unheard_take(comm);
        comm->unheard.result = RY_OK;
    }
    return first;
}

ry_result ry_context_close(ry_context *context, int64_t timeout_ns)
{
    if (!context)
        return report_null("context");
    return close_checked(context, timeout_ns, RY_FOREVER) ?: first_unheard(context);
}

ry_result ry_context_destroy(ry_context *context)
{
    if (!context)
        return RY_OK;
    ry_result result =
        close_checked(context, RY_FOREVER, RY_MILLISECONDS(context->network.settings.linger_ms));
    if (result)
        return result;
    result = first_unheard(context);
    at_exit_remove(context);
    release(context);
    return result;
}

static uint32_t capabilities(const ry_context *context)
{
    const struct gpu_state *gpu = &context->gpu;
    return (gpu->cuda ? RY_CAN_DEVICE_MEMORY : 0) |
           (gpu->cuda && context->network.provider.device_memory ? RY_CAN_DEVICE_DIRECT : 0) |
           (gpu->cuda && gpu->cuda->wait_value ? RY_CAN_STREAMS : 0) |
           (context->network.provider.direct_access ? RY_CAN_DIRECT_ACCESS : 0) |
           (context->progress_thread.always ? RY_CAN_PASSIVE_TARGET : 0);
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
        .unexpected_messages = context->messages.matcher.unmatched.messages,
        .unexpected_bytes = context->messages.matcher.unmatched.bytes,
        .events = context->gates.count,
        .peers = context->remotes.known - 1,
        .nic = device_nic_name(context->endpoint->domain.device, 0),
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
    if (!context || rank < 0 || rank >= context->ranks)
        return -1;
    return context->remotes.local[rank / 8] >> rank % 8 & 1;
}
