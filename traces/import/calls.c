/* Writes one process's calls, with their dependencies. A call's id is its record's number.
 *
 * A plugin cannot see why NCCL posts when it does, so two causes are inferred: a call needs the
 * slot of the one 8 before it on its connection, and a send needs the data last received on its
 * channel. A native program's call follows whatever finished since its previous call. */
#include "traces/import/process.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 8,
    MAX_AFTER = 4096
};

struct recorded_connection {
    const struct process_end *end;
    const struct actor *actor; /* NULL until it is declared */
    int64_t number, posted;
    uint32_t recent[SLOTS], last_done, last_needed;
};

/* A plugin may hand one thread a request that another has yet to record the end of. */
struct recorded_request {
    uint32_t open, displaced, latest;
};

struct last_arrival {
    uint32_t call, collective;
};

struct writing {
    struct trace_writer *writer;
    struct table connections, requests;
    struct table contexts; /* of const struct seat *, by a context's or communicator's address */
    struct table arrivals; /* the last on each channel, and on any */
    VECTOR(int64_t) finished;
    int64_t calls, declared;
};

/* What NCCL's profiler said of a call. */
struct purpose {
    const struct seat *seat;
    uint32_t collective;
    int64_t channel, peer;
};

static struct purpose purpose_of(const struct process *process, const struct record *call)
{
    const struct record *work = process_record(process, call->call.other, RECORD_WORK);
    const struct record *collective =
        work ? process_record(process, work->work.collective, RECORD_COLLECTIVE) : NULL;
    const struct seat *seat =
        collective ? table_find(&process->seats, KEY(collective->collective.comm)) : NULL;
    if (!seat)
        return (struct purpose){NULL, 0, TRACE_NONE, TRACE_NONE};
    return (struct purpose){seat, work->work.collective, work->work.channel,
                            group_rank(seat->group, work->peer)};
}

static int by_number(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static int64_t seq_of(const struct process *process, uint32_t collective)
{
    if (!process->collectives.count)
        return TRACE_NONE;
    const uint32_t *pair = bsearch(&collective, process->collectives.items,
                                   process->collectives.count / 2, 2 * sizeof *pair, by_number);
    return pair ? (int64_t)pair[1] : TRACE_NONE;
}

static struct trace_event event_for(enum trace_type type, const struct actor *actor,
                                    const struct record *record)
{
    struct trace_event event = trace_event_of(type);
    event.rank = actor->rank;
    event.time_ns = record->time_ns;
    return event;
}

static void declare(struct writing *writing, const struct process *process,
                    struct recorded_connection *connection, const struct record *call,
                    const struct purpose *purpose)
{
    connection->actor = purpose->seat ? purpose->seat->actor : process->actor;
    connection->number = writing->declared++ % TRACE_MAX_CONNECTIONS;
    struct trace_event event = trace_event_of(TRACE_CONNECTION);
    event.rank = connection->actor->rank;
    event.connection = connection->number;
    event.op = call->op == TRACE_SEND ? TRACE_SEND : TRACE_RECV;
    event.comm = purpose->seat ? purpose->seat->group->index : TRACE_NONE;
    event.channel = purpose->channel;
    event.peer = purpose->peer;
    const struct process_end *end = connection->end;
    if (end) {
        event.device = end->device;
        event.link = end->link;
        if (end->other && (!end->other->process->has_several || event.peer < 0))
            event.peer = end->other->process->actor->rank;
    }
    trace_writer_add(writing->writer, &event);
}

static struct last_arrival *arrival_on(struct writing *writing, const struct actor *actor,
                                       const struct purpose *purpose)
{
    return table_get(&writing->arrivals,
                     KEY((intptr_t)actor, purpose ? (intptr_t)purpose->seat : 0,
                         purpose ? purpose->channel : TRACE_NONE),
                     NULL);
}

/* A collective's first send waits for the collective before it, on whatever channel that ended. */
static uint32_t data_needed(struct writing *writing, const struct actor *actor,
                            const struct purpose *purpose)
{
    const struct last_arrival *here = arrival_on(writing, actor, purpose);
    const struct last_arrival *anywhere = arrival_on(writing, actor, NULL);
    bool begun =
        here->collective == purpose->collective || anywhere->collective == purpose->collective;
    return begun ? here->call : anywhere->call;
}

static void open_request(struct writing *writing, const struct process *process, uint32_t number)
{
    const struct record *call = &process->records[number];
    struct recorded_request *request = table_get(&writing->requests, KEY(call->call.request), NULL);
    if (request->open && process->records[request->open].thread != call->thread)
        request->displaced = request->open;
    request->open = request->latest = number;
}

static void write_plugin_call(struct writing *writing, const struct process *process,
                              uint32_t number, struct trace_event *event)
{
    const struct record *call = &process->records[number];
    struct recorded_connection *connection =
        table_get(&writing->connections, KEY(call->call.object), NULL);
    struct purpose purpose = purpose_of(process, call);
    if (!connection->actor)
        declare(writing, process, connection, call, &purpose);
    int64_t after[2];
    event->after.items = after;
    if (call->op != TRACE_FLUSH && !(call->flags & RECORD_JOINED)) {
        uint32_t *slot = &connection->recent[connection->posted++ % SLOTS];
        uint32_t freed = *slot < connection->last_done ? *slot : connection->last_done;
        if (freed)
            after[event->after.count++] = freed;
        *slot = number;
    }
    uint32_t needed = call->op == TRACE_SEND    ? data_needed(writing, connection->actor, &purpose)
                      : call->op == TRACE_FLUSH ? connection->last_done
                                                : 0;
    if (needed && needed != connection->last_needed)
        after[event->after.count++] = connection->last_needed = needed;
    event->rank = connection->actor->rank;
    event->connection = connection->number;
    if (purpose.seat) {
        event->comm = purpose.seat->group->index;
        event->seq = seq_of(process, purpose.collective);
    }
    if (call->flags & RECORD_JOINED ||
        (number + 1 < process->count && call[1].flags & RECORD_JOINED))
        event->group = connection->recent[(connection->posted + SLOTS - 1) % SLOTS];
    trace_writer_add(writing->writer, event);
    event->after = (struct trace_list){0};
}

static const struct seat **context_at(struct writing *writing, uint64_t address)
{
    return table_get(&writing->contexts, KEY(address), NULL);
}

static void write_call(struct writing *writing, const struct process *process, uint32_t number)
{
    const struct record *call = &process->records[number];
    if (call->op < TRACE_BARRIER || call->op >= TRACE_CONNECT)
        return;
    struct trace_event event = event_for(TRACE_CALL, process->actor, call);
    event.id = number;
    event.op = call->op;
    event.bytes = call->call.bytes;
    event.tag = call->flags & RECORD_UNTAGGED ? TRACE_NONE : (int64_t)call->call.tag;
    if (call->flags & RECORD_NATIVE) {
        const struct seat *seat = *context_at(writing, call->call.object);
        event.comm = seat ? seat->group->index : TRACE_NONE;
        event.peer = seat ? group_rank(seat->group, call->peer) : TRACE_NONE;
        event.after = (struct trace_list){writing->finished.items, writing->finished.count};
        writing->finished.count = 0;
        trace_writer_add(writing->writer, &event);
    } else {
        write_plugin_call(writing, process, number, &event);
    }
    writing->calls++;
    if (call->flags & RECORD_AT_ONCE) {
        struct trace_event done = event_for(TRACE_DONE, process->actor, call);
        done.rank = event.rank;
        done.id = number;
        trace_writer_add(writing->writer, &done);
    } else if (!(call->flags & RECORD_JOINED)) {
        open_request(writing, process, number);
    }
}

static uint32_t close_request(struct writing *writing, const struct process *process,
                              const struct record *done)
{
    struct recorded_request *request = table_find(&writing->requests, KEY(done->call.request));
    if (!request)
        return 0;
    bool older = request->displaced &&
                 (!request->open || process->records[request->displaced].thread == done->thread);
    uint32_t *open = older ? &request->displaced : &request->open, number = *open;
    *open = 0;
    return number;
}

static void finish_call(struct writing *writing, const struct process *process, uint32_t number,
                        const struct record *done, struct trace_event *event)
{
    const struct record *call = &process->records[number];
    if (call->flags & RECORD_NATIVE) {
        const struct seat *seat = *context_at(writing, call->call.object);
        if (call->op == TRACE_RECV && seat && event->state == TRACE_FINISHED) {
            event->peer = group_rank(seat->group, done->peer);
            event->tag = done->flags & RECORD_UNTAGGED ? TRACE_NONE : (int64_t)done->call.tag;
        }
        if (writing->finished.count < MAX_AFTER)
            *vector_push(&writing->finished) = number;
        return;
    }
    struct recorded_connection *connection =
        table_find(&writing->connections, KEY(call->call.object));
    if (!connection || !connection->actor)
        return;
    event->rank = connection->actor->rank;
    /* What test reports for a send or a flush varies by plugin. */
    if (call->op != TRACE_RECV)
        event->bytes = TRACE_NONE;
    if (call->op != TRACE_FLUSH)
        connection->last_done = number;
    if (call->op == TRACE_RECV) {
        struct purpose purpose = purpose_of(process, call);
        *arrival_on(writing, connection->actor, &purpose) =
            *arrival_on(writing, connection->actor, NULL) =
                (struct last_arrival){number, purpose.collective};
    }
}

static void write_done(struct writing *writing, const struct process *process, uint32_t at)
{
    const struct record *done = &process->records[at];
    uint32_t first =
        done->flags & RECORD_NATIVE ? done->call.other : close_request(writing, process, done);
    for (uint32_t number = first;
         number < at && process_record(process, number, RECORD_CALL) &&
         (number == first || process->records[number].flags & RECORD_JOINED);
         number++) {
        struct trace_event event = event_for(TRACE_DONE, process->actor, done);
        event.id = number;
        event.state = done->op <= TRACE_FAILED ? done->op : TRACE_FAILED;
        event.bytes = number == first ? (int64_t)done->call.bytes : TRACE_NONE;
        finish_call(writing, process, number, done, &event);
        trace_writer_add(writing->writer, &event);
    }
}

static void write_cancel(struct writing *writing, const struct process *process,
                         const struct record *cancel)
{
    const struct recorded_request *request =
        table_find(&writing->requests, KEY(cancel->call.request));
    if (!request)
        return;
    struct trace_event event = event_for(TRACE_CANCEL, process->actor, cancel);
    event.id = request->latest;
    event.state = cancel->op ? TRACE_CANCELLED : TRACE_FINISHED;
    trace_writer_add(writing->writer, &event);
}

static void write_group(struct writing *writing, const struct process *process,
                        const struct record *record)
{
    struct trace_event event =
        event_for(record->kind == RECORD_GROUP_START ? TRACE_GROUP_START : TRACE_GROUP_END,
                  process->actor, record);
    const struct seat *seat = *context_at(writing, record->link.object);
    event.comm = seat ? seat->group->index : TRACE_NONE;
    trace_writer_add(writing->writer, &event);
}

static void write_mark(struct writing *writing, const struct process *process,
                       const struct record *mark)
{
    char name[sizeof mark->mark.name + 1] = "";
    struct trace_event event = event_for(TRACE_MARK, process->actor, mark);
    event.name = memcpy(name, mark->mark.name, sizeof mark->mark.name);
    event.rail = mark->peer;
    event.bytes = mark->mark.bytes;
    trace_writer_add(writing->writer, &event);
}

static void write_record(void *context, struct process *process, uint32_t number)
{
    struct writing *writing = context;
    const struct record *record = &process->records[number];
    switch (record->kind) {
    case RECORD_COMM:
        *context_at(writing, record->comm.id) = table_find(&process->seats, KEY(number));
        break;
    case RECORD_NATIVE_COMM:
        *context_at(writing, record->link.object) = *context_at(writing, record->link.parent);
        break;
    case RECORD_ACCEPT:
    case RECORD_CONNECT:
        *(struct recorded_connection *)table_get(&writing->connections, KEY(record->link.object),
                                                 NULL) =
            (struct recorded_connection){.end = table_find(&process->ends, KEY(number))};
        break;
    case RECORD_CALL:
        write_call(writing, process, number);
        break;
    case RECORD_DONE:
        write_done(writing, process, number);
        break;
    case RECORD_CANCEL:
        write_cancel(writing, process, record);
        break;
    case RECORD_GROUP_START:
    case RECORD_GROUP_END:
        write_group(writing, process, record);
        break;
    case RECORD_MARK:
        write_mark(writing, process, record);
        break;
    default:
        break;
    }
}

int64_t process_write_calls(struct process *process, struct trace_writer *writer,
                            struct error *error)
{
    struct writing writing = {writer, TABLE_OF(struct recorded_connection),
                              TABLE_OF(struct recorded_request), TABLE_OF(const struct seat *),
                              .arrivals = TABLE_OF(struct last_arrival)};
    bool written = process_scan(process, error, &writing, write_record);
    table_free(&writing.connections);
    table_free(&writing.requests);
    table_free(&writing.contexts);
    table_free(&writing.arrivals);
    free(writing.finished.items);
    return written ? writing.calls : -1;
}
