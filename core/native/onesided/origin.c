#include "core/native/onesided/origin.h"

#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

enum {
    STAGED_PART = 2 << 20
};

/* What is kept for a peer that has exposed a window. */
struct origin {
    struct direct_route route;
    struct range_tree windows;
    struct list sealing; /* operations, in the order of their answers */
};

struct far_window {
    struct range_node by_id;
    struct exposure exposure;
    size_t users;
    bool withdrawn;
};

struct direct_operation {
    struct direct_access access;
    struct list of_sealing;
    ry_request *request;
    size_t done;
    unsigned tries;
    /* Where the NICs find the bytes: in the request's buffer, or part by part in one of ours. */
    char *staged;
    size_t capacity;
    struct buffer *pooled;
    struct region *region;
};

static struct far_window *find(const struct origin *origin, uint64_t id)
{
    struct range_node *node =
        origin && id <= UINT32_MAX ? range_tree_find(&origin->windows, id, 1) : NULL;
    return node ? owner_of(node, struct far_window, by_id) : NULL;
}

static void forget(struct origin *origin, struct far_window *window)
{
    range_tree_remove(&origin->windows, &window->by_id);
    free(window);
}

static void answer(struct remote *remote, enum withdrawal_answer what)
{
    remote_send(remote, NATIVE_WITHDRAWN, &(struct withdrawn_record){what},
                sizeof(struct withdrawn_record));
}

bool origin_reaches(const struct remote *remote, const ry_request *request)
{
    const struct origin *origin = remote->accesses.origin;
    if (!origin || !request->buffer.length || request->kind == REQUEST_ATOMIC)
        return false;
    const struct far_window *window = find(origin, request->access.window);
    return window && !window->withdrawn && direct_rails(&origin->route, &window->exposure);
}

/* A small buffer is copied, which is quicker than to register it, unless that is done and the copy
 * would have to wait for a GPU. */
static bool find_memory(ry_context *context, struct direct_operation *operation)
{
    ry_request *request = operation->request;
    struct extent *buffer = &request->buffer;
    enum direction direction = request->kind == REQUEST_PUT ? SOURCE : SINK;
    bool small = buffer->length <= context->eager_limit;
    operation->capacity = buffer->length;
    if (!small || (buffer->on_device && !buffer->may_be_in_use))
        extent_register_or_stage(context, buffer, direction, &operation->region);
    if (operation->region)
        return true;
    if (small) {
        if (!(operation->pooled = buffer_take(&context->endpoint->buffers, buffer->length)))
            return false;
        operation->staged = operation->pooled->data;
        return true;
    }
    operation->capacity = smaller(buffer->length, STAGED_PART);
    operation->staged = malloc(operation->capacity);
    const struct extent part = {operation->staged, operation->capacity};
    struct cause cause;
    return part.start && !extent_acquire(context, &part, REGION_LOCAL, &operation->region, &cause);
}

static void release(struct direct_operation *operation)
{
    ry_request *request = operation->request;
    ry_context *context = request->context;
    if (operation->region)
        region_release(&context->endpoint->domain, operation->region, operation->capacity);
    if (operation->pooled)
        buffer_release(operation->pooled);
    else
        free(operation->staged);
    operation->staged = NULL;
    request->direct = NULL;
    pool_return(&context->direct_operations, operation);
}

static void leave_to_records(struct direct_operation *operation)
{
    ry_request *request = operation->request;
    release(operation);
    request->ops->resume(request);
}

static bool copy_part(struct direct_operation *operation)
{
    ry_request *request = operation->request;
    const struct extent own = {operation->staged, operation->access.local.size},
                        part = extent_part(&request->buffer, operation->done, own.length);
    return operation->access.writes ? extent_copy(request->context, &own, &part)
                                    : extent_copy(request->context, &part, &own);
}

static bool start_part(struct direct_operation *operation)
{
    const ry_request *request = operation->request;
    struct direct_access *access = &operation->access;
    access->local = (struct span){
        operation->staged ?: request->buffer.start,
        smaller(operation->capacity, request->buffer.length - operation->done),
        operation->pooled ? operation->pooled->region : operation->region,
    };
    access->remote = request->far_window->exposure;
    access->remote.address += request->access.offset + operation->done;
    if (operation->staged && access->writes && !copy_part(operation))
        return false;
    direct_start(access);
    return true;
}

static void recover(struct remote *remote, struct direct_operation *operation)
{
    const struct direct_access *access = &operation->access;
    if (!access->unsealed && !remote->context->closed && ++operation->tries < RAILS_MAX &&
        origin_reaches(remote, operation->request) && start_part(operation))
        return;
    if (!access->unsealed || remote->gone) {
        leave_to_records(operation);
        return;
    }
    struct seal_record record = {0};
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        if (access->unsealed & 1U << rail)
            record.ports[rail] = access->remote.ports[rail];
    list_append(&remote->accesses.origin->sealing, &operation->of_sealing);
    remote_send(remote, NATIVE_SEAL, &record, sizeof record);
}

static void succeed(struct direct_operation *operation)
{
    ry_request *request = operation->request;
    if (!request->access.signal.window) {
        release(operation);
        request_finish(request, RY_OK);
        return;
    }
    request->buffer = (struct extent){0};
    request_release_heap(request);
    leave_to_records(operation);
}

static void go_on(struct direct_operation *operation)
{
    if (operation->staged && !operation->access.writes && !copy_part(operation)) {
        leave_to_records(operation);
        return;
    }
    operation->done += operation->access.local.size;
    if (operation->done == operation->request->buffer.length)
        succeed(operation);
    else if (!start_part(operation))
        leave_to_records(operation);
}

static void part_finished(struct direct_access *access)
{
    struct direct_operation *operation = owner_of(access, struct direct_operation, access);
    ry_context *context = operation->request->context;
    /* When the process exits, the request's buffer may be gone. */
    if (access->error || context->closed)
        recover(remote_of(context, operation->request->peer), operation);
    else
        go_on(operation);
    if (!context->closed)
        chores_run(context);
}

bool origin_start(struct remote *remote, ry_request *request)
{
    ry_context *context = remote->context;
    struct origin *origin = remote->accesses.origin;
    struct direct_operation *operation = pool_take(&context->direct_operations);
    if (!operation)
        return false;
    *operation = (struct direct_operation){
        .access = {&origin->route, request->kind == REQUEST_PUT, .finished = part_finished},
        .request = request,
    };
    request->far_window = find(origin, request->access.window);
    if (request->buffer.on_device)
        batch_settle(context); /* a NIC would not wait for earlier copies */
    if (!find_memory(context, operation) || !start_part(operation)) {
        release(operation);
        request->far_window = NULL;
        return false;
    }
    request->far_window->users++;
    request->direct = operation;
    context->remotes.unsubmitted = context->remotes.urgent = true;
    return true;
}

void origin_leave_window(const ry_request *request)
{
    struct remote *remote = remote_of(request->context, request->peer);
    if (--request->far_window->users == 0 && request->far_window->withdrawn) {
        forget(remote->accesses.origin, request->far_window);
        answer(remote, WITHDRAWN_AT_LAST);
    }
}

uint64_t origin_progress(const ry_request *request)
{
    return request->direct->done + request->direct->access.moved;
}

static struct origin *origin_of(struct remote *remote)
{
    struct access_peer *peer = &remote->accesses;
    if (!peer->origin && (peer->origin = calloc(1, sizeof *peer->origin))) {
        direct_route_init(&peer->origin->route, &remote->context->direct, remote->connection);
        list_init(&peer->origin->sealing);
    }
    return peer->origin;
}

/* Without memory for it, or without direct access here, the window is left to records. */
bool origin_take_exposure(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct exposure_record *record = body;
    if (!window_may_be_announced(remote->context, record->window))
        return false;
    struct origin *origin = remote->context->direct.endpoint ? origin_of(remote) : NULL;
    struct far_window *window = find(origin, record->window);
    if (origin && !window && (window = calloc(1, sizeof *window)))
        range_tree_insert(&origin->windows, &window->by_id, record->window, 1);
    if (window)
        window->exposure = record->exposure;
    return true;
}

bool origin_take_withdrawal(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    struct origin *origin = remote->accesses.origin;
    struct far_window *window = find(origin, ((const struct withdrawal_record *)body)->window);
    answer(remote, window && window->users && !window->withdrawn ? WITHDRAWN_SOON : WITHDRAWN_NOW);
    if (window && window->users)
        window->withdrawn = true;
    else if (window)
        forget(origin, window);
    return true;
}

static bool stop_sealing(const struct remote *remote)
{
    const struct origin *origin = remote->accesses.origin;
    struct direct_operation *oldest =
        origin ? list_first(&origin->sealing, struct direct_operation, of_sealing) : NULL;
    if (oldest) {
        list_remove(&oldest->of_sealing);
        leave_to_records(oldest);
    }
    return oldest;
}

bool origin_take_sealed(struct remote *remote, const void *body, size_t size)
{
    (void)body;
    (void)size;
    return stop_sealing(remote);
}

void origin_fail(struct remote *remote)
{
    while (stop_sealing(remote))
        continue;
}

void origins_init(ry_context *context)
{
    pool_init(&context->direct_operations, sizeof(struct direct_operation));
}

void origins_free(ry_context *context)
{
    remotes_for_each (remote, context) {
        struct origin *origin = remote->accesses.origin;
        while (origin && origin->windows.root)
            forget(origin, owner_of(origin->windows.root, struct far_window, by_id));
        free(origin);
    }
    pool_destroy(&context->direct_operations);
}
