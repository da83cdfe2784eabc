#include "core/native/onesided/queue.h"

#include "core/base/clock.h"
#include "core/native/context.h"
#include "core/native/driving/drive.h"
#include "core/native/onesided/access.h"

#define RY_DEVICE_C
#include "core/include/railyard_device.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)RY_DEVICE_OK == RY_OK && (int)RY_DEVICE_TIMED_OUT == RY_TIMED_OUT,
               "the device header mirrors ry_result");
_Static_assert((int)RY_DEVICE_COMPARE_SWAP == RY_ATOMIC_COMPARE_SWAP &&
                   (int)RY_DEVICE_XOR == RY_ATOMIC_XOR,
               "and ry_atomic_op");
_Static_assert(sizeof(struct ry_command) == 64 && sizeof(struct ry_queue) == 256,
               "kernels already compiled rely on these layouts");

enum {
    DEFAULT_DEPTH = 1024,
    DEPTH_MAX = 1 << 20,
};

/* Keeps its own copy of all that it relies on, since a faulty kernel can write the shared part. */
struct drain {
    struct list of_context;
    ry_comm comm;
    ry_queue *queue;
    const struct ry_command *commands;
    uint64_t depth, taken, finished;
    ry_result failure;
    struct cause why;
    ry_request *requests[]; /* by slot */
};

static void fail(struct drain *drain, ry_result result, uint64_t place)
{
    if (drain->failure)
        return;
    drain->failure = result;
    cause_write(&drain->why, "command %llu from a kernel failed: %s", (unsigned long long)place,
                report_last());
    ry_device_store(&drain->queue->failure, result);
}

static ry_result make_request(ry_comm *comm, const struct ry_command *command, ry_request **made)
{
    int peer = (int)command->peer;
    if (command->kind == RY_COMMAND_FLUSH)
        return access_make_sync(comm, REQUEST_FLUSH, peer, made);
    if (command->kind == RY_COMMAND_BARRIER)
        return access_make_sync(comm, REQUEST_BARRIER, RY_ALL_PEERS, made);
    const ry_place place = {window_find(comm->context, command->window), peer, command->offset,
                            NULL};
    if (!place.window)
        return report(RY_INVALID, "there is no open window %u", command->window);
    if (command->kind == RY_COMMAND_SIGNAL)
        return access_make_signal(comm, &place, command->length, false, made);
    if (command->kind == RY_COMMAND_ATOMIC32 || command->kind == RY_COMMAND_ATOMIC64) {
        const struct atomic_update update = {
            .op = smaller(command->atomic_op, UINT8_MAX),
            .width = command->kind == RY_COMMAND_ATOMIC32 ? sizeof(uint32_t) : sizeof(uint64_t),
            .operand = command->length,
            .compare = command->compare};
        return access_make_atomic(comm, &place, &update, (void *)command->address, &(ry_options){0},
                                  made);
    }
    if (command->kind != RY_COMMAND_PUT && command->kind != RY_COMMAND_GET)
        return report(RY_UNSUPPORTED, "its kind, %u, is unknown", command->kind);
    struct access access;
    ry_result result =
        access_describe(comm->context, &place, command->length, &(ry_options){0}, &access);
    return result
               ? result
               : access_make(comm, command->kind == RY_COMMAND_PUT ? REQUEST_PUT : REQUEST_GET,
                             peer, &access, (void *)command->address, command->length, NULL, made);
}

static bool take_command(struct drain *drain)
{
    size_t slot = drain->taken & (drain->depth - 1);
    if (drain->failure || drain->taken - drain->finished == drain->depth ||
        ry_device_load(&drain->commands[slot].number) != drain->taken + 1)
        return false;
    const struct ry_command command = drain->commands[slot];
    ry_request *request = NULL;
    ry_result result = make_request(&drain->comm, &command, &request);
    if (result) {
        if (request)
            request_discard(request);
        fail(drain, result, drain->taken);
        return false;
    }
    request_make_handle(request);
    drain->requests[slot] = request;
    drain->taken++;
    request_start(request);
    return true;
}

static bool retire_command(struct drain *drain)
{
    if (drain->finished == drain->taken)
        return false;
    ry_request *request = drain->requests[drain->finished & (drain->depth - 1)];
    ry_result result = request_outcome(request, NULL);
    if (result == RY_PENDING)
        return false;
    if (result)
        fail(drain, result, drain->finished);
    request_release(request);
    ry_device_store(&drain->queue->finished, ++drain->finished);
    return true;
}

static bool serve(struct drain *drain)
{
    ry_context *context = drain->comm.context;
    uint64_t before = drain->taken + drain->finished;
    while (take_command(drain))
        continue;
    progress_submit(context);
    ry_device_store(&drain->queue->lost_rank, context->remotes.lost_rank + 1);
    while (retire_command(drain))
        continue;
    ry_device_store(&drain->queue->now_ns, clock_now());
    ry_device_store(&drain->queue->lost_peer, remotes_check_all(context));
    return drain->taken + drain->finished != before;
}

bool queues_drain(ry_context *context)
{
    bool busy = false;
    list_for_each (drain, &context->queues, struct drain, of_context)
        busy |= serve(drain);
    return busy;
}

void queues_stop(ry_context *context)
{
    list_for_each (drain, &context->queues, struct drain, of_context)
        fail(drain, context_check_open(context), drain->finished);
}

static void free_shared(const ry_context *context, ry_queue *queue)
{
    if (context->gpu.cuda)
        GPU_CALL(&context->gpu, free_host(queue));
    else
        free(queue);
}

static ry_queue *unlink_drain(struct drain *drain)
{
    ry_queue *queue = drain->queue;
    drain->comm.context->remotes.waiting_for_anyone--;
    list_remove(&drain->of_context);
    comm_forget(&drain->comm);
    free(drain);
    return queue;
}

void queues_free(ry_context *context)
{
    list_for_each_safe (drain, &context->queues, struct drain, of_context)
        free_shared(context, unlink_drain(drain));
}

/* Called without the lock, as is free_shared where it can be: both may wait for the GPU. */
static ry_queue *allocate_shared(const ry_context *context, size_t depth)
{
    size_t size = sizeof(ry_queue) + depth * sizeof(struct ry_command);
    void *memory = NULL;
    if (!context->gpu.cuda)
        memory = malloc(size);
    else if (GPU_CALL(&context->gpu, host_alloc(&memory, size, CUDA_HOST_PORTABLE_AND_MAPPED)))
        memory = NULL;
    if (!memory)
        return NULL;
    ry_queue *queue = memset(memory, 0, size);
    queue->depth = depth;
    queue->commands = (struct ry_command *)(queue + 1);
    queue->now_ns = clock_now();
    return queue;
}

static ry_result start_draining(ry_context *context, ry_queue *queue)
{
    ry_result result = context_check_open(context);
    if (!result)
        result = progress_thread_wake(context);
    if (result)
        return result;
    struct drain *drain = calloc(1, sizeof *drain + queue->depth * sizeof *drain->requests);
    if (!drain)
        return report_no_memory();
    comm_init(&drain->comm, context);
    drain->queue = queue;
    drain->commands = queue->commands;
    drain->depth = queue->depth;
    queue->host = drain;
    list_append(&context->queues, &drain->of_context);
    context->remotes.waiting_for_anyone++;
    return RY_OK;
}

ry_result ry_queue_create(ry_context *context, size_t depth, ry_queue **created)
{
    if (!context || !created)
        return report_null(context ? "queue" : "context");
    *created = NULL;
    if (depth > DEPTH_MAX)
        return report(RY_INVALID, "a queue holds at most %d commands, not %zu", DEPTH_MAX, depth);
    size_t rounded = depth ? 1 : DEFAULT_DEPTH;
    while (rounded < depth)
        rounded *= 2;
    context_lock(context);
    ry_result result = context_leave(context, context->gpu.cuda ? gpu_open(context, -1) : RY_OK);
    if (result)
        return result;
    ry_queue *queue = allocate_shared(context, rounded);
    if (!queue)
        return report_no_memory();
    context_lock(context);
    result = context_leave(context, start_draining(context, queue));
    if (result)
        free_shared(context, queue);
    else
        *created = queue;
    return result;
}

ry_result ry_queue_destroy(ry_queue *queue, int64_t timeout_ns)
{
    if (!queue)
        return RY_OK;
    struct drain *drain = queue->host;
    ry_context *context = drain->comm.context;
    struct patience patience = patience_start(timeout_ns);
    context_lock(context);
    bool busy;
    do {
        busy = progress_poll(context);
        busy |= serve(drain);
    } while (drain->finished != drain->taken && patience_pause(&patience, context, busy));
    if (drain->finished != drain->taken)
        fail(drain, report(RY_TIMED_OUT, "it was unfinished when its queue was destroyed"),
             drain->finished);
    comm_close(&drain->comm, 0);
    serve(drain);
    ry_result result =
        drain->failure ? report(drain->failure, "%s", drain->why.text) : unheard_take(&drain->comm);
    unlink_drain(drain);
    context_unlock(context);
    free_shared(context, queue);
    return result;
}
