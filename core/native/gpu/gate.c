#include "core/native/gpu/gate.h"

#include "core/native/context.h"

#include <stdlib.h>

/* Values only grow, so a stream that reaches its stall after the gate was reused still passes. */
static void open_and_recycle(ry_context *context, struct gate *gate)
{
    batch_settle(context);
    __atomic_store_n(gate->word, gate->opens_at, __ATOMIC_RELEASE);
    list_remove(&gate->node);
    list_append(&context->gates.free, &gate->node);
    context->gates.busy--;
}

/* With a failure, members end if they still can, and the others go on without waiting. */
static void release_members(ry_context *context, struct gate *gate, ry_result result)
{
    struct list members;
    list_init(&members);
    list_move_all(&members, &gate->members);
    list_remove(&gate->node);
    gate->in_group = true; /* stays ours while members finish */
    while (!list_empty(&members)) {
        ry_request *request = owner_of(members.next, ry_request, of_gate);
        list_remove(&request->of_gate);
        list_append(&gate->members, &request->of_gate);
        if (!result || !request_abort(request, result))
            request_resume(request);
    }
    gate->in_group = false;
    if (list_empty(&gate->members))
        open_and_recycle(context, gate);
}

static bool is_same(struct gate_stream a, struct gate_stream b)
{
    return a.stream == b.stream && a.context == b.context;
}

static void watch_events(struct chore *chore)
{
    ry_context *context = owner_of(chore, ry_context, gates.watcher);
    struct list unseen;
    list_init(&unseen);
    list_move_all(&unseen, &context->gates.armed);
    struct gate_stream stalled = {0}; /* its later events need no query */
    while (!list_empty(&unseen)) {
        struct gate *gate = owner_of(unseen.next, struct gate, node);
        bool behind =
            is_same(gate->on, stalled) && (uintptr_t)stalled.stream != CUDA_STREAM_PER_THREAD;
        ry_result result = behind ? RY_PENDING : gpu_query(context, gate->event);
        if (result == RY_PENDING) {
            stalled = gate->on;
            list_remove(&gate->node);
            list_append(&context->gates.armed, &gate->node);
        } else {
            release_members(context, gate, result);
        }
    }
    if (!list_empty(&context->gates.armed))
        chore_poll(context, chore);
}

void gates_init(struct gates *gates)
{
    list_init(&gates->all);
    list_init(&gates->free);
    list_init(&gates->armed);
    chore_init(&gates->watcher, watch_events);
}

void gates_free(ry_context *context)
{
    list_for_each_safe (gate, &context->gates.all, struct gate, of_context) {
        if (gate->event)
            GPU_CALL(&context->gpu, event_destroy(gate->event));
        free(gate);
    }
}

static ry_result add_to_pool(ry_context *context)
{
    struct gates *gates = &context->gates;
    if (gates->count == GATE_WORDS)
        return report(RY_NO_MEMORY, "%d operations or groups already wait on streams", GATE_WORDS);
    struct gate *gate = calloc(1, sizeof *gate);
    if (!gate)
        return report_no_memory();
    gate->word = &context->gpu.gate_words[gates->count++];
    *gate->word = gate->opens_at;
    list_init(&gate->members);
    list_append(&gates->all, &gate->of_context);
    list_append(&gates->free, &gate->node);
    return RY_OK;
}

/* A default stream is that of the caller's current GPU, or of ours if it has none. */
static ry_result locate_stream(ry_context *context, struct gate_stream *on)
{
    struct gpu_state *gpu = &context->gpu;
    if (!gpu->cuda || !gpu->cuda->wait_value)
        return report(RY_UNSUPPORTED, "streams need a GPU and its CUDA driver, and this context "
                                      "has none; see RY_CAN_STREAMS");
    struct cuda_visit visit = cuda_enter(NULL);
    int status = gpu->cuda->stream_context(on->stream, &on->context);
    cuda_leave(visit);
    if (!status || (uintptr_t)on->stream > CUDA_STREAM_PER_THREAD)
        return gpu_check(context, status, "cuStreamGetCtx");
    ry_result result = gpu_open(context, -1);
    on->context = gpu->context;
    return result;
}

static ry_result refuse_capture(const ry_context *context, ry_stream stream)
{
    int capturing = 0, status = context->gpu.cuda->stream_is_capturing(stream, &capturing);
    if (status == CUDA_WOULD_SPOIL_CAPTURE || (!status && capturing))
        return report(RY_UNSUPPORTED, "the stream is being captured into a CUDA graph");
    return gpu_check(context, status, "cuStreamIsCapturing");
}

/* Readies the pool's last free gate for this stream. An event can be recorded only in the CUDA
 * context that made it. */
static ry_result prepare_gate(ry_context *context, struct gate_stream on)
{
    const struct cuda_driver *cuda = context->gpu.cuda;
    ry_result result = refuse_capture(context, on.stream);
    if (!result)
        result = gpu_open(context, -1);
    if (!result && list_empty(&context->gates.free))
        result = add_to_pool(context);
    if (result)
        return result;
    struct gate *gate = owner_of(context->gates.free.previous, struct gate, node);
    if (gate->event && gate->on.context == on.context)
        return RY_OK;
    if (gate->event)
        cuda->event_destroy(gate->event);
    int status = cuda->event_create(&gate->event, CUDA_EVENT_NO_TIMING);
    if (status)
        gate->event = NULL;
    return gpu_check(context, status, "cuEventCreate");
}

ry_result gate_for_stream(ry_context *context, struct list *group, ry_stream stream,
                          struct gate **found)
{
    struct gate_stream on = {stream, NULL};
    ry_result result = locate_stream(context, &on);
    if (result)
        return result;
    list_for_each (gate, group, struct gate, node) {
        if (is_same(gate->on, on)) {
            *found = gate;
            return RY_OK;
        }
    }
    struct cuda_visit visit = cuda_enter(on.context);
    result = prepare_gate(context, on);
    cuda_leave(visit);
    if (result)
        return result;
    struct gate *gate = owner_of(context->gates.free.previous, struct gate, node);
    list_remove(&gate->node);
    list_append(group, &gate->node);
    gate->on = on;
    gate->opens_at++;
    gate->in_group = true;
    context->gates.busy++;
    *found = gate;
    return RY_OK;
}

/* All events come first: streams may wait for each other, as all do for the default one. */
static ry_result enqueue(const ry_context *context, struct list *group)
{
    const struct cuda_driver *cuda = context->gpu.cuda;
    list_for_each (gate, group, struct gate, node) {
        struct cuda_visit visit = cuda_enter(gate->on.context);
        int status = cuda->event_record(gate->event, gate->on.stream);
        cuda_leave(visit);
        if (status)
            return gpu_check(context, status, "cuEventRecord");
    }
    list_for_each (gate, group, struct gate, node) {
        struct cuda_visit visit = cuda_enter(gate->on.context);
        int status = cuda->wait_value(gate->on.stream, (uintptr_t)gate->word, gate->opens_at, 0);
        cuda_leave(visit);
        if (status)
            return gpu_check(context, status, "cuStreamWaitValue32");
    }
    return RY_OK;
}

ry_result gates_arm(ry_context *context, struct list *group)
{
    /* A full stream blocks these calls until the progress thread, which needs the lock, has drained
     * it. */
    context_unlock(context);
    ry_result result = enqueue(context, group);
    context_lock(context);
    while (!list_empty(group)) {
        struct gate *gate = owner_of(group->next, struct gate, node);
        if (result || list_empty(&gate->members)) {
            release_members(context, gate, result);
            continue;
        }
        gate->in_group = false;
        list_remove(&gate->node);
        list_append(&context->gates.armed, &gate->node);
        chore_poll(context, &context->gates.watcher);
    }
    return result;
}

void gates_drop(ry_context *context, struct list *group)
{
    while (!list_empty(group))
        release_members(context, owner_of(group->next, struct gate, node), RY_CLOSED);
}

void gate_join(struct gate *gate, ry_request *request)
{
    request->gate = gate;
    list_append(&gate->members, &request->of_gate);
    request_delay(request);
}

void gate_leave(ry_context *context, ry_request *request)
{
    struct gate *gate = request->gate;
    list_remove(&request->of_gate);
    request->gate = NULL;
    if (list_empty(&gate->members) && !gate->in_group)
        open_and_recycle(context, gate);
}
