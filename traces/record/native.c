/* Preloaded into a program on the native API, this stands in front of librailyard. An operation is
 * recorded before it is posted, since it may block for ever, and its end through its callback. */
#include "railyard.h"
#include "traces/format/event.h"
#include "traces/record/journal.h"

#include <dlfcn.h>
#include <string.h>

static void *find_real(void **cache, const char *name)
{
    void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (function)
        return function;
    /* A language's extension module brings the library in where RTLD_NEXT does not look. */
    function = dlsym(RTLD_NEXT, name) ?: dlsym(dlopen("librailyard.so.0", RTLD_NOW), name);
    __atomic_store_n(cache, function, __ATOMIC_RELAXED);
    return function;
}

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static void *cache;                                                                        \
        (__typeof__(name) *)find_real(&cache, #name);                                              \
    })

struct native_operation {
    ry_comm *comm;
    enum trace_op op;
    size_t bytes;
    int64_t tag;
    const int *peers;
    size_t count;
    const int64_t *tags;
    struct record *records; /* a call for each peer, then the program's own callback */
    ry_options options;
};

static enum trace_state state_of(ry_result result)
{
    if (result == RY_OK)
        return TRACE_FINISHED;
    return result == RY_CANCELLED ? TRACE_CANCELLED : TRACE_FAILED;
}

static _Atomic int context_ranks;

/* A trace knows only the context's ranks. */
static int in_context(const ry_comm *comm, int peer)
{
    __typeof__(ry_comm_context_rank) *translate = REAL(ry_comm_context_rank);
    return translate && peer >= 0 ? translate(comm, peer) : peer;
}

static void completed(const ry_status *status, void *argument)
{
    struct record *call = argument, *done = journal_begin(journal_now());
    call->flags |= RECORD_ANSWERED;
    if (done) {
        done->op = state_of(status->result);
        done->flags = RECORD_NATIVE | (status->tag < 0 ? RECORD_UNTAGGED : 0);
        done->peer = in_context((const ry_comm *)(uintptr_t)call->call.object, status->peer);
        done->call.bytes = status->length;
        done->call.tag = status->tag;
        done->call.other = journal_number(call);
        journal_publish(done, RECORD_DONE);
    }
    while (call->kind == RECORD_CALL)
        call++;
    if (call->closure.callback)
        call->closure.callback(status, call->closure.argument);
}

/* Returns the options to post with. Those of another version of the header are left alone. */
static const ry_options *begin(struct native_operation *operation, const ry_options *options)
{
    bool has_callback =
        operation->op != TRACE_FENCE &&
        (!options || (options->size == sizeof *options && !(options->flags & RY_UNORDERED)));
    if (!operation->peers || !operation->count || operation->count > TRACE_MAX_RANKS ||
        !(operation->records = journal_take(operation->count + has_callback)))
        return options;
    int64_t now = journal_now();
    for (size_t i = 0; i < operation->count; i++) {
        struct record *call = &operation->records[i];
        int64_t tag = operation->tags ? operation->tags[i] : operation->tag;
        call->op = operation->op;
        call->flags = RECORD_NATIVE | (i ? RECORD_JOINED : 0) | (tag < 0 ? RECORD_UNTAGGED : 0) |
                      (has_callback ? 0 : RECORD_AT_ONCE);
        call->peer = in_context(operation->comm, operation->peers[i]);
        call->time_ns = now;
        call->call.object = (uintptr_t)operation->comm;
        call->call.bytes = operation->bytes;
        call->call.tag = tag;
        journal_publish(call, RECORD_CALL);
    }
    if (!has_callback)
        return options;
    operation->options = options ? *options : (ry_options){.size = sizeof(ry_options)};
    struct record *closure = &operation->records[operation->count];
    closure->closure.callback = (void (*)(const void *, void *))operation->options.callback;
    closure->closure.argument = operation->options.argument;
    if (!operation->options.callback)
        operation->options.flags |= RY_PASSIVE_CALLBACK;
    operation->options.callback = completed;
    operation->options.argument = operation->records;
    return &operation->options;
}

static ry_result end(const struct native_operation *operation, ry_result result,
                     ry_request **request)
{
    struct record *call = operation->records;
    if (!call)
        return result;
    call->call.request = request ? (uintptr_t)*request : 0;
    bool refused = result != RY_OK && result != RY_TIMED_OUT && !(call->flags & RECORD_ANSWERED);
    for (size_t i = 0; refused && i < operation->count; i++)
        journal_publish(&call[i], RECORD_EMPTY);
    return result;
}

#define ONE_PEER(kind, length, with_tag)                                                           \
    {                                                                                              \
        comm, kind, length, with_tag, &peer, .count = 1                                            \
    }

ry_result ry_send(ry_comm *comm, const void *buffer, size_t length, int peer, int64_t tag,
                  const ry_options *options, ry_request **request)
{
    struct native_operation send = ONE_PEER(TRACE_SEND, length, tag);
    options = begin(&send, options);
    return end(&send, REAL(ry_send)(comm, buffer, length, peer, tag, options, request), request);
}

ry_result ry_send_multi(ry_comm *comm, const void *buffer, size_t length, const int *peers,
                        size_t count, int64_t tag, const int64_t *tags, const ry_options *options,
                        ry_request **request)
{
    struct native_operation send = {comm, TRACE_SEND, length, tag, peers, count, .tags = tags};
    options = begin(&send, options);
    return end(&send,
               REAL(ry_send_multi)(comm, buffer, length, peers, count, tag, tags, options, request),
               request);
}

ry_result ry_recv(ry_comm *comm, void *buffer, size_t capacity, int peer, int64_t tag,
                  const ry_options *options, ry_request **request)
{
    struct native_operation recv = ONE_PEER(TRACE_RECV, capacity, tag);
    options = begin(&recv, options);
    return end(&recv, REAL(ry_recv)(comm, buffer, capacity, peer, tag, options, request), request);
}

ry_result ry_put(ry_comm *comm, const void *source, size_t length, ry_window *window, int peer,
                 size_t offset, const ry_options *options, ry_request **request)
{
    struct native_operation put = ONE_PEER(TRACE_PUT, length, -1);
    options = begin(&put, options);
    return end(&put, REAL(ry_put)(comm, source, length, window, peer, offset, options, request),
               request);
}

ry_result ry_get(ry_comm *comm, void *destination, size_t length, ry_window *window, int peer,
                 size_t offset, const ry_options *options, ry_request **request)
{
    struct native_operation get = ONE_PEER(TRACE_GET, length, -1);
    options = begin(&get, options);
    return end(&get,
               REAL(ry_get)(comm, destination, length, window, peer, offset, options, request),
               request);
}

/* A copy between two peers is a get and then a put. */
ry_result ry_copy(ry_comm *comm, const ry_place *to, const ry_place *from, size_t length,
                  const ry_options *options, ry_request **request)
{
    int peers[2] = {0};
    struct native_operation copy = {comm, TRACE_PUT, length, -1, peers, .count = 0};
    bool gets = from && from->window;
    if (gets)
        peers[copy.count++] = from->peer;
    if (to && to->window)
        peers[copy.count++] = to->peer;
    options = begin(&copy, options);
    if (gets && copy.records)
        copy.records->op = TRACE_GET;
    return end(&copy, REAL(ry_copy)(comm, to, from, length, options, request), request);
}

ry_result ry_signal(ry_comm *comm, ry_window *window, int peer, size_t offset, uint64_t add,
                    const ry_options *options, ry_request **request)
{
    struct native_operation signal = ONE_PEER(TRACE_SIGNAL, sizeof add, -1);
    options = begin(&signal, options);
    return end(&signal, REAL(ry_signal)(comm, window, peer, offset, add, options, request),
               request);
}

/* An atomic has the traffic of a get. */
ry_result ry_atomic32(ry_comm *comm, ry_atomic_op op, uint32_t operand, uint32_t compare,
                      uint32_t *previous, ry_window *window, int peer, size_t offset,
                      const ry_options *options, ry_request **request)
{
    struct native_operation atomic = ONE_PEER(TRACE_GET, sizeof operand, -1);
    options = begin(&atomic, options);
    return end(&atomic,
               REAL(ry_atomic32)(comm, op, operand, compare, previous, window, peer, offset,
                                 options, request),
               request);
}

ry_result ry_atomic64(ry_comm *comm, ry_atomic_op op, uint64_t operand, uint64_t compare,
                      uint64_t *previous, ry_window *window, int peer, size_t offset,
                      const ry_options *options, ry_request **request)
{
    struct native_operation atomic = ONE_PEER(TRACE_GET, sizeof operand, -1);
    options = begin(&atomic, options);
    return end(&atomic,
               REAL(ry_atomic64)(comm, op, operand, compare, previous, window, peer, offset,
                                 options, request),
               request);
}

ry_result ry_flush(ry_comm *comm, int peer, const ry_options *options, ry_request **request)
{
    struct native_operation flush = ONE_PEER(TRACE_FLUSH, 0, -1);
    options = begin(&flush, options);
    return end(&flush, REAL(ry_flush)(comm, peer, options, request), request);
}

ry_result ry_barrier(ry_comm *comm, const ry_options *options, ry_request **request)
{
    const int peer = RY_ALL_PEERS;
    struct native_operation barrier = ONE_PEER(TRACE_BARRIER, 0, -1);
    __typeof__(ry_comm_ranks) *count_ranks = REAL(ry_comm_ranks);
    if (count_ranks && count_ranks(comm) < context_ranks)
        barrier.op = TRACE_FLUSH; /* a trace's barrier would hold the other ranks too */
    options = begin(&barrier, options);
    return end(&barrier, REAL(ry_barrier)(comm, options, request), request);
}

ry_result ry_fence(ry_comm *comm, int peer)
{
    struct native_operation fence = ONE_PEER(TRACE_FENCE, 0, -1);
    begin(&fence, NULL);
    return end(&fence, REAL(ry_fence)(comm, peer), NULL);
}

static ry_result note(ry_result result, enum record_kind kind, const void *object,
                      const void *parent)
{
    struct record *record = result == RY_OK ? journal_begin(journal_now()) : NULL;
    if (record) {
        record->flags = RECORD_NATIVE;
        record->link.object = (uintptr_t)object;
        record->link.parent = (uintptr_t)parent;
        journal_publish(record, kind);
    }
    return result;
}

ry_result ry_group_start(ry_comm *comm)
{
    return note(REAL(ry_group_start)(comm), RECORD_GROUP_START, comm, NULL);
}

ry_result ry_group_end(ry_comm *comm)
{
    return note(REAL(ry_group_end)(comm), RECORD_GROUP_END, comm, NULL);
}

ry_result ry_comm_create(ry_context *context, ry_comm **comm)
{
    ry_result result = REAL(ry_comm_create)(context, comm);
    return note(result, RECORD_NATIVE_COMM, result == RY_OK ? *comm : NULL, context);
}

ry_result ry_comm_create_team(ry_context *context, uint32_t id, const int *ranks, size_t count,
                              ry_comm **comm)
{
    ry_result result = REAL(ry_comm_create_team)(context, id, ranks, count, comm);
    return note(result, RECORD_NATIVE_COMM, result == RY_OK ? *comm : NULL, context);
}

ry_result ry_cancel(ry_request *request)
{
    ry_result result = REAL(ry_cancel)(request);
    bool answered = result == RY_OK || result == RY_TOO_LATE;
    struct record *record = answered ? journal_begin(journal_now()) : NULL;
    if (record) {
        record->op = result == RY_OK ? TRACE_CANCELLED : TRACE_FINISHED;
        record->call.request = (uintptr_t)request;
        journal_publish(record, RECORD_CANCEL);
    }
    return result;
}

ry_result ry_context_create(const ry_context_options *options, ry_context **context)
{
    ry_result result = REAL(ry_context_create)(options, context);
    struct record *record = result == RY_OK ? journal_begin(journal_now()) : NULL;
    if (record) {
        record->flags = RECORD_NATIVE;
        record->peer = REAL(ry_rank)(*context);
        record->comm.id = (uintptr_t)*context;
        record->comm.size = REAL(ry_ranks)(*context);
        context_ranks = record->comm.size;
        record->comm.device = -1;
        journal_publish(record, RECORD_COMM);
    }
    return result;
}
