/* Reads the call level: connections, calls, and what became of them. */
#include "traces/job/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct call_loader {
    struct job *job;
    struct table connections; /* (rank, connection) to twice the link, plus 1 for a receiver */
    struct table links;
    struct table unnamed; /* how many ends without a `link` were seen between two ranks */
    int64_t *last_group;  /* of each rank */
    size_t total;
    bool any_plugin_call;
};

struct call_loader *call_loader_new(struct job *job)
{
    struct call_loader *loader = store_zeroed(1, sizeof *loader);
    loader->job = job;
    NEW_ARRAY(loader->last_group, job->rank_count);
    return loader;
}

void call_loader_free(struct call_loader *loader)
{
    table_free(&loader->connections);
    table_free(&loader->links);
    table_free(&loader->unnamed);
    free(loader->last_group);
    free(loader);
}

bool call_loader_has_calls(const struct call_loader *loader)
{
    return loader->any_plugin_call || loader->job->native;
}

/* Without a `link`, the n-th sending end between two ranks meets the n-th receiving end. */
static uint32_t *link_for(struct call_loader *loader, const struct trace_event *event)
{
    if (event->link != TRACE_NONE)
        return index_at(&loader->links, KEY(event->link));
    bool sends = event->op == TRACE_SEND;
    int64_t from = sends ? event->rank : event->peer, to = sends ? event->peer : event->rank;
    uint32_t *seen = index_at(&loader->unnamed, KEY(from, to, sends));
    ++*seen;
    return index_at(&loader->links, KEY(from, to, *seen));
}

static bool add_connection(struct call_loader *loader, const struct trace_event *event,
                           struct error *error)
{
    struct job *job = loader->job;
    uint32_t *number = link_for(loader, event);
    if (*number == NO_INDEX) {
        *number = job->link_count;
        *PUSH(job->links, job->link_count) = (struct call_link){{-1, -1}, {-1, -1}, 0, 0, false};
    }
    struct call_link *link = &job->links[*number];
    int end = event->op == TRACE_RECV;
    if (link->ranks[end] >= 0)
        return error_set(error, "link %" PRId64 " has two %s ends", event->link,
                         end ? "receiving" : "sending");
    link->ranks[end] = event->rank;
    link->devices[end] = MIN(event->device, INT32_MAX);
    link->channel = MAX(event->channel, link->channel);
    *index_at(&loader->connections, KEY(event->rank, event->connection)) = 2 * *number + end;
    return true;
}

/* Ids rise, and a line that is no operation carries the id before it. */
uint32_t job_find_call(const struct job_rank *rank, int64_t id)
{
    size_t low = 0, high = rank->call_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rank->calls[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return id >= 0 && low < rank->call_count && rank->calls[low].id == id ? low : NO_INDEX;
}

static struct call *append(struct job_rank *rank, enum call_kind kind)
{
    int64_t id = rank->call_count ? rank->calls[rank->call_count - 1].id : TRACE_NONE;
    struct call *call = PUSH(rank->calls, rank->call_count);
    *call = (struct call){.kind = kind, .id = id, .link = NO_INDEX, .peer = -1};
    call->first_after = rank->after_count;
    return call;
}

static bool attach(struct call_loader *loader, struct job_rank *rank, struct call *call,
                   const struct trace_event *event, struct error *error)
{
    uint32_t end = index_find(&loader->connections, KEY(event->rank, event->connection));
    if (end == NO_INDEX)
        return error_set(error, "connection %" PRId64 " is not declared", event->connection);
    if (event->op != (end % 2 ? TRACE_RECV : TRACE_SEND) && event->op != TRACE_FLUSH &&
        event->op < TRACE_CONNECT)
        return error_set(error, "a %s on a connection that %s", trace_op_name(event->op),
                         end % 2 ? "receives" : "sends");
    if (event->tag > INT32_MAX)
        return error_set(error, "tag %" PRId64 " does not fit a plugin's int", event->tag);
    call->link = end / 2;
    call->tag = MAX(event->tag, 0);
    call->joins = event->op == TRACE_RECV && event->group != TRACE_NONE && call > rank->calls &&
                  loader->last_group[event->rank] == event->group && call[-1].link == call->link &&
                  call[-1].op == TRACE_RECV;
    loader->last_group[event->rank] = event->group;
    loader->any_plugin_call = true;
    return !loader->job->scenario ||
           job_add_step(loader->job, rank, call, end % 2 == 0, event, error);
}

static bool check_native(const struct trace_event *event, struct error *error)
{
    bool needs_peer = event->op == TRACE_SEND || event->op == TRACE_PUT || event->op == TRACE_GET ||
                      event->op == TRACE_SIGNAL;
    if (needs_peer && event->peer == TRACE_NONE)
        return error_set(error, "a %s needs a peer or a connection", trace_op_name(event->op));
    return event->tag <= UINT32_MAX || error_set(error, "a tag has at most 32 bits");
}

static bool add_call(struct call_loader *loader, const struct trace_event *event,
                     struct error *error)
{
    struct job_rank *rank = &loader->job->ranks[event->rank];
    struct call *call = append(rank, CALL_OPERATION);
    if (event->id <= call->id)
        return error_set(error, "the ids of rank %" PRId64 " do not rise", event->rank);
    call->id = event->id;
    call->op = event->op;
    call->peer = event->peer;
    call->tag = event->op == TRACE_SEND ? MAX(event->tag, 0) : event->tag;
    call->bytes = MAX(event->bytes, 0);
    for (size_t i = 0; i < event->after.count; i++) {
        uint32_t before = job_find_call(rank, event->after.items[i]);
        if (before != NO_INDEX) {
            *PUSH(rank->after, rank->after_count) = before;
            call->after_count++;
        }
    }
    if (event->op >= TRACE_CONNECT && !loader->job->scenario) {
        if (call_loader_has_calls(loader))
            return error_set(error, "a trace with a %s must connect before it sends or receives",
                             trace_op_name(event->op));
        loader->job->scenario = true;
        loader->job->first_step_ns = TRACE_MAX_TIME;
    }
    if (event->op == TRACE_FAULT)
        return job_add_step(loader->job, rank, call, false, event, error);
    if (event->connection == TRACE_NONE && loader->job->scenario)
        return error_set(error, "a scenario's %s needs a connection", trace_op_name(event->op));
    if (event->connection != TRACE_NONE)
        return attach(loader, rank, call, event, error);
    loader->job->native = true;
    return check_native(event, error);
}

static void add_outcome(struct job_rank *rank, const struct trace_event *event)
{
    uint32_t position = job_find_call(rank, event->id);
    if (position == NO_INDEX || rank->calls[position].link != NO_INDEX)
        return;
    struct call *call = &rank->calls[position];
    call->cancelled |= event->state == TRACE_CANCELLED;
    if (event->type == TRACE_CANCEL) {
        call->has_cancel = true;
        append(rank, CALL_CANCEL)->target = position;
    } else if (call->op == TRACE_RECV && !call->cancelled) {
        call->peer = call->peer < 0 ? event->peer : call->peer;
        call->tag = call->tag < 0 ? event->tag : call->tag;
    }
}

bool call_loader_add(struct call_loader *loader, const struct trace_event *event,
                     struct error *error)
{
    struct job_rank *rank = &loader->job->ranks[event->rank];
    if (event->type != TRACE_DONE && ++loader->total > JOB_MAX_ENTRIES)
        return error_set(error, "the ranks make over %d calls in all", JOB_MAX_ENTRIES);
    switch (event->type) {
    case TRACE_CONNECTION:
        return add_connection(loader, event, error);
    case TRACE_CALL:
        return add_call(loader, event, error) &&
               (!loader->any_plugin_call || !loader->job->native ||
                error_set(error, "the trace mixes the plugin's calls with the native API's"));
    case TRACE_GROUP_START:
    case TRACE_GROUP_END:
        append(rank, event->type == TRACE_GROUP_START ? CALL_GROUP_START : CALL_GROUP_END);
        return true;
    default:
        add_outcome(rank, event);
        return true;
    }
}
