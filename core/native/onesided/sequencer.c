#include "core/native/onesided/sequencer.h"

#include "core/native/context.h"
#include "core/native/onesided/origin.h"
#include "core/native/pipeline/pipeline.h"

#include <stdlib.h>
#include <string.h>

enum {
    AWAITED_BYTES_MAX = 1 << 20, /* bounds the replies that a target has to queue */
    REPLY_COST = 32,
    COMBINED_PUT_MAX = 1024,
};

static bool is_large(const ry_request *request)
{
    return request->buffer.length > request->context->eager_limit;
}

static bool fetches(const ry_request *request)
{
    return request->kind == REQUEST_GET || request->kind == REQUEST_ATOMIC;
}

static size_t reply_cost(const ry_request *request)
{
    bool has_payload = fetches(request) && !is_large(request);
    return REPLY_COST + (has_payload ? request->buffer.length : 0);
}

static void await_reply(struct remote *remote, ry_request *request)
{
    request_issue(request);
    request->puts_before = remote->accesses.puts;
    request->records_before = request->sequencer->records;
    list_append(&remote->accesses.awaiting, &request->queue);
    remote->accesses.awaited_bytes += reply_cost(request);
}

static void count_record(struct sequencer *sequencer, const struct access *access)
{
    sequencer->records++;
    if (sequencer->remote->context->direct.endpoint)
        unapplied_add(&sequencer->unapplied, access);
}

static bool append_put(struct sequencer *sequencer, const struct access *access, uint32_t flags,
                       const void *rest, size_t length)
{
    size_t signal_size = access->signal.window ? sizeof access->signal : 0;
    struct put_record *record =
        remote_append(sequencer->remote, NATIVE_PUT, sizeof *record + signal_size + length);
    if (!record)
        return false;
    *record = (struct put_record){access->window, flags | (signal_size ? PUT_SIGNAL : 0),
                                  access->offset, sequencer->comm};
    if (signal_size)
        memcpy(record + 1, &access->signal, sizeof access->signal);
    memcpy((char *)(record + 1) + signal_size, rest, length);
    count_record(sequencer, access);
    if (!(flags & (PUT_OFFERED | PUT_CONFIRM))) {
        sequencer->remote->accesses.puts++;
        sequencer->remote->accesses.last_put = remote_mark(sequencer->remote);
    }
    return true;
}

static bool is_small_device_put(const ry_request *request)
{
    return request->kind == REQUEST_PUT && request->buffer.on_device && !is_large(request);
}

/* Moves the sources of the queue's next small puts into host memory, with one wait for them all. */
static void prefetch(struct sequencer *sequencer)
{
    ry_context *context = sequencer->remote->context;
    ry_request *puts[BATCH_ENTRIES];
    const void *fetched[BATCH_ENTRIES];
    unsigned count = 0, seen = 0;
    list_for_each (request, &sequencer->queued, ry_request, queue) {
        bool orders = request->kind == REQUEST_FENCE || request->kind == REQUEST_FLUSH;
        if (request->delays || orders || seen++ == BATCH_ENTRIES)
            break;
        if (is_small_device_put(request) &&
            (fetched[count] = batch_fetch(context, &request->buffer)))
            puts[count++] = request;
    }
    batch_settle(context);
    for (unsigned i = 0; i < count && !context->gpu.broken; i++) {
        size_t length = puts[i]->buffer.length;
        if ((puts[i]->scratch = malloc(length)))
            puts[i]->buffer =
                (struct extent){memcpy(puts[i]->scratch, fetched[i], length), length, false};
    }
}

/* These return false if the connection is ending, and the request stays queued until it has. */

static bool issue_small_put(struct sequencer *sequencer, ry_request *request)
{
    const struct access *access = &request->access;
    size_t length = request->buffer.length;
    if (request->buffer.on_device && request->queue.next != &sequencer->queued)
        prefetch(sequencer);
    const void *bytes = extent_view(request->context, &request->buffer, 0, length);
    if (bytes && !append_put(sequencer, access, access->confirmed ? PUT_CONFIRM : 0, bytes, length))
        return false;
    if (bytes && access->confirmed)
        await_reply(sequencer->remote, request);
    else
        request_finish(request, bytes ? RY_OK : RY_SYSTEM_ERROR);
    return true;
}

static bool issue_large_put(struct sequencer *sequencer, ry_request *request)
{
    struct pull_offer offer;
    if (!source_open_for(request, &offer)) {
        request_finish(request, RY_NO_MEMORY);
        return true;
    }
    request_issue(request);
    sequencer->active[sequencer->active_count++] = request;
    return append_put(sequencer, &request->access, PUT_OFFERED, &offer, sizeof offer);
}

static bool issue_get(struct sequencer *sequencer, ry_request *request)
{
    struct get_record *record = remote_append(sequencer->remote, NATIVE_GET, sizeof *record);
    if (!record)
        return false;
    *record =
        (struct get_record){request->access.window, request->access.offset, request->buffer.length};
    count_record(sequencer, &request->access);
    await_reply(sequencer->remote, request);
    if (is_large(request))
        sequencer->active[sequencer->active_count++] = request;
    return true;
}

static bool issue_atomic(struct sequencer *sequencer, ry_request *request)
{
    const struct access *access = &request->access;
    struct atomic_update *record = remote_append(sequencer->remote, NATIVE_ATOMIC, sizeof *record);
    if (!record)
        return false;
    *record = (struct atomic_update){access->window,         request->atomic.op,
                                     access->length,         request->buffer.length != 0,
                                     access->offset,         request->atomic.operand,
                                     request->atomic.compare};
    count_record(sequencer, access);
    await_reply(sequencer->remote, request);
    return true;
}

static void finish_flush(struct sequencer *sequencer, ry_request *request, ry_result result)
{
    ry_result failure = sequencer->failure;
    sequencer->failure = RY_OK;
    if (failure || result)
        unheard_forget_accesses(request->comm);
    request_finish(request, result ? result : failure);
}

static bool issue_flush(struct sequencer *sequencer, ry_request *request)
{
    if (sequencer->applied == sequencer->records) {
        finish_flush(sequencer, request, RY_OK);
        return true;
    }
    if (!remote_send(sequencer->remote, NATIVE_FLUSH, NULL, 0))
        return false;
    await_reply(sequencer->remote, request);
    return true;
}

static bool issue(struct sequencer *sequencer, ry_request *request)
{
    if (request->kind == REQUEST_FENCE) {
        sequencer->unapplied.everything |= sequencer->unapplied.count > 0;
        request_finish(request, RY_OK);
        return true;
    }
    if (request->kind == REQUEST_FLUSH)
        return issue_flush(sequencer, request);
    request->context->remotes.urgent |= !request->access.unordered || is_large(request);
    if (request->kind == REQUEST_ATOMIC)
        return issue_atomic(sequencer, request);
    if (request->kind == REQUEST_GET)
        return issue_get(sequencer, request);
    return is_large(request) ? issue_large_put(sequencer, request)
                             : issue_small_put(sequencer, request);
}

static void resume(ry_request *request)
{
    request->sequencer->some_for_records |=
        is_access(request->kind) && request->access.among_direct;
    chore_schedule(request->context, &request->sequencer->chore);
}

typedef bool ordering(const ry_request *earlier, const ry_request *later);

static bool is_held_back(const struct sequencer *sequencer, const ry_request *request,
                         ordering *holds)
{
    for (unsigned i = 0; i < sequencer->active_count; i++)
        if (holds(sequencer->active[i], request))
            return true;
    list_for_each (earlier, &sequencer->direct, const ry_request, queue) {
        if (earlier == request)
            break;
        if (holds(earlier, request))
            return true;
    }
    return false;
}

static void join_direct(struct sequencer *sequencer, ry_request *request)
{
    list_remove(&request->queue);
    list_append(&sequencer->direct, &request->queue);
    request->access.among_direct = true;
    sequencer->direct_count++;
}

static void leave_direct(struct sequencer *sequencer, ry_request *request)
{
    if (is_access(request->kind) && request->access.among_direct) {
        request->access.among_direct = false;
        sequencer->direct_count--;
    }
}

/* With the peer gone, what has nothing to tell it still succeeds. */
static void fail_first(struct sequencer *sequencer, ry_request *request)
{
    if (request->kind == REQUEST_FENCE)
        request_finish(request, RY_OK);
    else if (request->kind == REQUEST_FLUSH)
        finish_flush(sequencer, request,
                     sequencer->applied == sequencer->records ? RY_OK : sequencer->remote->gone);
    else
        request_finish(request, sequencer->remote->gone);
}

/* These return whether the request has left its list. If not, the sequencer will run again. */

static bool try_record(struct sequencer *sequencer, ry_request *request)
{
    struct remote *remote = sequencer->remote;
    if (is_held_back(sequencer, request, ordering_holds_back) ||
        (is_large(request) && sequencer->active_count == SEQUENCER_ACTIVE_MAX))
        return false;
    if (remote->gone) {
        fail_first(sequencer, request);
        return true;
    }
    if (!remote_backlogged(remote) && remote->accesses.awaited_bytes < AWAITED_BYTES_MAX &&
        issue(sequencer, request))
        return true;
    chore_poll(remote->context, &sequencer->chore);
    return false;
}

/* By a fence of our own, which unlike the caller's waits for a reply. */
static void ask_whether_applied(struct sequencer *sequencer, ry_comm *comm)
{
    struct remote *remote = sequencer->remote;
    ry_request *fence = request_create(comm, &access_ops[REQUEST_FENCE], remote->rank, NULL);
    if (!fence) {
        remote_abort(remote, "out of memory");
        return;
    }
    fence->sequencer = sequencer;
    fence->heard = sequencer->asking = true;
    await_reply(remote, fence);
    remote_send(remote, NATIVE_FLUSH, NULL, 0);
}

static bool try_direct(struct sequencer *sequencer, ry_request *request)
{
    bool takes_memory = is_large(request) && request->buffer.staged;
    if (sequencer->direct_count >= (takes_memory ? SLOTS_A_PEER : SEQUENCER_DIRECT_MAX) ||
        (!request->access.unordered && is_held_back(sequencer, request, ordering_holds_bytes)))
        return false;
    if (unapplied_holds_back(&sequencer->unapplied, &request->access)) {
        if (!sequencer->asking)
            ask_whether_applied(sequencer, request->comm);
        return false;
    }
    if (!origin_start(sequencer->remote, request))
        return try_record(sequencer, request);
    request_issue(request);
    join_direct(sequencer, request);
    return true;
}

static bool try_next(struct sequencer *sequencer, ry_request *request)
{
    struct remote *remote = sequencer->remote;
    if (remote->gone)
        return try_record(sequencer, request);
    if (request->delays)
        return false;
    if (!remote->accesses.origin || !is_access(request->kind))
        return try_record(sequencer, request);
    /* A signal needs a record in any case, and a small payload rides with it. */
    bool signals = request->access.signal.window;
    if ((is_large(request) || !signals) && origin_reaches(remote, request))
        return try_direct(sequencer, request);
    if (!signals || !sequencer->direct_count || sequencer->direct_count == SEQUENCER_DIRECT_MAX)
        return try_record(sequencer, request);
    join_direct(sequencer, request);
    resume(request);
    return true;
}

static ry_request *first_for_records(struct sequencer *sequencer)
{
    if (!sequencer->some_for_records)
        return NULL;
    list_for_each (request, &sequencer->direct, ry_request, queue)
        if (!request->direct)
            return request;
    sequencer->some_for_records = false;
    return NULL;
}

static void advance(struct chore *chore)
{
    struct sequencer *sequencer = owner_of(chore, struct sequencer, chore);
    for (ry_request *request; (request = first_for_records(sequencer));) {
        /* It may be freed by the time that it has left. */
        leave_direct(sequencer, request);
        if (!try_record(sequencer, request)) {
            request->access.among_direct = true;
            sequencer->direct_count++;
            break;
        }
    }
    for (ry_request *request; (request = list_first(&sequencer->queued, ry_request, queue));)
        if (!try_next(sequencer, request))
            return;
}

struct sequencer *sequencer_create(ry_comm *comm, int peer)
{
    if (!remote_use(comm->context, peer))
        return NULL;
    if (!comm->sequencers)
        comm->sequencers = calloc(comm->context->ranks, sizeof *comm->sequencers);
    struct sequencer *sequencer = comm->sequencers ? malloc(sizeof *sequencer) : NULL;
    if (!sequencer) {
        report_write("out of memory");
        return NULL;
    }
    *sequencer = (struct sequencer){.remote = remote_of(comm->context, peer), .comm = comm->id};
    chore_init(&sequencer->chore, advance);
    list_init(&sequencer->queued);
    list_init(&sequencer->direct);
    list_append(&comm->used_sequencers, &sequencer->of_comm);
    return comm->sequencers[peer] = sequencer;
}

void sequencers_free(ry_comm *comm)
{
    list_for_each_safe (sequencer, &comm->used_sequencers, struct sequencer, of_comm) {
        list_remove(&sequencer->chore.node);
        free(sequencer);
    }
    free(comm->sequencers);
}

static void start(ry_request *request)
{
    list_append(&request->sequencer->queued, &request->queue);
    chore_schedule(request->context, &request->sequencer->chore);
}

static bool abort_if_queued(ry_request *request, ry_result result)
{
    if (request->state == REQUEST_ISSUED)
        return false;
    request_finish(request, result);
    return true;
}

static void forget(const ry_request *request)
{
    struct sequencer *sequencer = request->sequencer;
    for (unsigned i = 0; i < sequencer->active_count; i++)
        if (sequencer->active[i] == request)
            sequencer->active[i] = sequencer->active[--sequencer->active_count];
    leave_direct(sequencer, (ry_request *)request);
    if (request->far_window)
        origin_leave_window(request);
    bool caller_knows = (request->parent ? request->parent : request)->blocking ||
                        request->status.result == RY_CANCELLED;
    if (is_access(request->kind) && !caller_knows && !sequencer->failure)
        sequencer->failure = request->status.result;
    if (!list_empty(&sequencer->queued) || sequencer->direct_count)
        chore_schedule(request->context, &sequencer->chore);
}

const struct request_ops access_ops[] = {
    [REQUEST_PUT] = {REQUEST_PUT, "a put", start, resume, abort_if_queued, forget},
    [REQUEST_GET] = {REQUEST_GET, "a get", start, resume, abort_if_queued, forget},
    [REQUEST_ATOMIC] = {REQUEST_ATOMIC, "an atomic", start, resume, abort_if_queued, forget},
    [REQUEST_FENCE] = {REQUEST_FENCE, "a fence", start, resume, abort_if_queued, forget},
    [REQUEST_FLUSH] = {REQUEST_FLUSH, "a flush", start, resume, abort_if_queued, forget},
};

/* It leaves at the next drive, or when an access before it ends. */
static ry_request *start_combined(struct sequencer *sequencer, ry_comm *comm,
                                  const struct access *access)
{
    ry_context *context = comm->context;
    chore_schedule(context, &sequencer->chore);
    chores_run(context);
    void *bytes = malloc(context->eager_limit);
    ry_request *put =
        bytes ? request_create(comm, &access_ops[REQUEST_PUT], sequencer->remote->rank, NULL)
              : NULL;
    if (!put) {
        free(bytes);
        return NULL;
    }
    put->sequencer = sequencer;
    put->state = REQUEST_STARTED;
    put->buffer.start = put->scratch = bytes;
    put->access = (struct access){
        .window = access->window, .unordered = true, .combined = true, .offset = access->offset};
    list_append(&sequencer->queued, &put->queue);
    chore_poll(context, &sequencer->chore);
    return put;
}

/* Small puts that each go on where the last ended become one write. */
static bool combine(struct sequencer *sequencer, const struct extent *source,
                    const struct access *access)
{
    bool queued = !list_empty(&sequencer->queued);
    const struct list *latest = queued ? &sequencer->queued : &sequencer->direct;
    if (list_empty(latest) || source->length > COMBINED_PUT_MAX)
        return false;
    ry_request *put = owner_of(latest->previous, ry_request, queue);
    const struct access *last = &put->access;
    if (put->kind != REQUEST_PUT || !last->unordered || (queued && !last->combined) ||
        last->window != access->window || last->offset + last->length != access->offset)
        return false;
    if ((!queued || last->length + source->length > put->context->eager_limit) &&
        !(put = start_combined(sequencer, put->comm, access)))
        return false;
    memcpy(put->buffer.start + put->buffer.length, source->start, source->length);
    put->access.length = put->buffer.length += source->length;
    return true;
}

bool sequencer_put_at_once(struct sequencer *sequencer, const struct extent *source,
                           const struct access *access)
{
    struct remote *remote = sequencer->remote;
    if (access->signal.window || source->on_device || !source->length || remote->gone)
        return false;
    if (remote->accesses.origin)
        return combine(sequencer, source, access);
    return list_empty(&sequencer->queued) && source->length <= remote->context->eager_limit &&
           !remote_backlogged(remote) &&
           append_put(sequencer, access, 0, source->start, source->length);
}

static void got(struct pipeline *pipeline)
{
    request_finish(pipeline->request, pipeline->result);
}

static void take_payload(struct remote *remote, ry_request *request, const void *payload)
{
    const struct extent *buffer = &request->buffer;
    if (!is_large(request)) {
        bool stored = extent_store(remote->context, buffer, 0, payload, buffer->length);
        request_finish(request, stored ? RY_OK : RY_SYSTEM_ERROR);
    } else if ((request->pipeline = sink_open(remote, payload, buffer, got))) {
        request->pipeline->request = request;
    } else {
        request_finish(request, RY_NO_MEMORY);
    }
}

static void stop_awaiting(struct remote *remote, ry_request *request)
{
    list_remove(&request->queue);
    remote->accesses.awaited_bytes -= reply_cost(request);
}

static void note_applied(const ry_request *answered)
{
    struct sequencer *sequencer = answered->sequencer;
    sequencer->applied = answered->records_before;
    sequencer->asking &= answered->kind != REQUEST_FENCE;
    if (sequencer->applied == sequencer->records)
        sequencer->unapplied = (struct unapplied){0};
}

bool sequencer_take_reply(struct remote *remote, const void *body, size_t size)
{
    const struct reply_record *record = body;
    ry_request *request = list_first(&remote->accesses.awaiting, ry_request, queue);
    if (!request)
        return false;
    ry_result result = result_from_wire(record->result);
    bool has_payload = !result && fetches(request);
    size_t payload = is_large(request) ? sizeof(struct pull_offer) : request->buffer.length;
    if (size != sizeof *record + (has_payload ? payload : 0))
        return false;
    stop_awaiting(remote, request);
    remote->accesses.puts_confirmed = larger(remote->accesses.puts_confirmed, request->puts_before);
    note_applied(request);
    if (has_payload) {
        take_payload(remote, request, record + 1);
    } else if (request->kind == REQUEST_FLUSH) {
        finish_flush(request->sequencer, request, result);
    } else {
        request_finish(request, result);
    }
    return true;
}

bool sequencer_take_fault(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct fault_record *record = body;
    list_for_each (comm, &remote->context->comms.all, ry_comm, of_context) {
        struct sequencer *sequencer = comm->sequencers ? comm->sequencers[remote->rank] : NULL;
        if (!sequencer || sequencer->comm != record->comm)
            continue;
        ry_result result = result_from_wire(record->result) ?: RY_SYSTEM_ERROR;
        if (!sequencer->failure)
            sequencer->failure = result;
        unheard_keep(comm, result, true, "an earlier put failed at rank %d with %s", remote->rank,
                     result_name(result));
    }
    return true;
}

size_t puts_undelivered(struct remote *remote)
{
    struct access_peer *peer = &remote->accesses;
    if (peer->puts_confirmed != peer->puts && remote_claim_delivery(remote, peer->last_put))
        peer->puts_confirmed = peer->puts;
    return peer->puts - peer->puts_confirmed;
}

static void write_off_puts(struct remote *remote)
{
    size_t count = puts_undelivered(remote);
    remote->accesses.puts_confirmed = remote->accesses.puts;
    /* A ry_flush that is under way reports those puts itself. */
    const ry_request *last = list_empty(&remote->accesses.awaiting)
                                 ? NULL
                                 : owner_of(remote->accesses.awaiting.previous, ry_request, queue);
    bool flushing =
        last && last->kind == REQUEST_FLUSH && last->puts_before == remote->accesses.puts;
    if (count && (!flushing || remote->context->closed))
        unheard_keep(&remote->context->comms.shared, remote->gone, true,
                     "%zu put%s to rank %d may not have arrived: %s", count, count == 1 ? "" : "s",
                     remote->rank, remote->why.text);
}

void sequencers_fail(struct remote *remote)
{
    write_off_puts(remote);
    while (!list_empty(&remote->accesses.awaiting)) {
        ry_request *request = owner_of(remote->accesses.awaiting.next, ry_request, queue);
        stop_awaiting(remote, request);
        request_finish(request, remote->gone);
    }
    list_for_each (comm, &remote->context->comms.all, ry_comm, of_context)
        if (comm->sequencers && comm->sequencers[remote->rank])
            chore_schedule(remote->context, &comm->sequencers[remote->rank]->chore);
}
