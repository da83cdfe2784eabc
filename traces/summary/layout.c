#include "traces/summary/layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_OPEN_CALLS = 1 << 16 /* of a rank: a trace need not show its calls' ends at all */
};

struct layout_connection {
    int32_t peer, device;
    int64_t link;
};

void layout_init(struct layout *layout, int64_t ranks)
{
    *layout = (struct layout){ranks, must_have(calloc(ranks, sizeof *layout->ranks)),
                              .connections = TABLE_OF(struct layout_connection)};
}

void layout_free(struct layout *layout)
{
    for (int64_t rank = 0; rank < layout->rank_count; rank++)
        free(layout->ranks[rank].calls.items);
    free(layout->ranks);
    free(layout->comms.items);
    table_free(&layout->connections);
    table_free(&layout->texts);
}

const char *layout_text(struct layout *layout, const char *text)
{
    char copy[512];
    snprintf(copy, sizeof copy, "%s", text ? text : "");
    for (char *at = copy; *at; at++)
        *at = (unsigned char)*at < ' ' || *at == 0x7f ? '?' : *at;
    return text ? table_intern(&layout->texts, copy, strlen(copy)) : NULL;
}

static void add_comm(struct layout *layout, const struct trace_event *event)
{
    struct layout_comm *comm = vector_at(&layout->comms, event->comm);
    size_t size = event->members.count * sizeof(int64_t);
    comm->size = event->size;
    comm->name = layout_text(layout, event->name);
    comm->nccl_version = event->nccl_version;
    if (event->matched_by)
        comm->matching = strcmp(event->matched_by, "order") == 0    ? MATCHED_BY_ORDER
                         : strcmp(event->matched_by, "window") == 0 ? MATCHED_BY_WINDOW
                                                                    : MATCHED_BY_GUESS;
    if (size)
        comm->members = memcpy(arena_take(&layout->texts.arena, size), event->members.items, size);
}

static void start_call(struct layout *layout, const struct trace_event *event,
                       struct open_call *call)
{
    *call = (struct open_call){event->id,   event->time_ns, event->bytes, TRACE_NONE,
                               event->peer, event->comm,    event->rail,  .op = event->op};
    call->on_connection = event->connection >= 0;
    const struct layout_connection *connection =
        table_find(&layout->connections, KEY(event->rank, event->connection));
    if (connection) {
        call->link = connection->link;
        call->peer = call->peer < 0 ? connection->peer : call->peer;
        call->rail = call->rail < 0 ? connection->device : call->rail;
    }
    struct layout_rank *rank = &layout->ranks[event->rank];
    if (rank->calls.count < MAX_OPEN_CALLS)
        *vector_push(&rank->calls) = *call;
}

static int by_id(const void *id, const void *call)
{
    int64_t a = *(const int64_t *)id, b = ((const struct open_call *)call)->id;
    return (a > b) - (a < b);
}

static bool end_call(struct layout_rank *rank, int64_t id, struct open_call *call)
{
    struct open_call *calls = rank->calls.items;
    struct open_call *found =
        calls ? bsearch(&id, calls, rank->calls.count, sizeof *calls, by_id) : NULL;
    if (!found || found->ended)
        return false;
    found->ended = true;
    *call = *found;
    if (2 * ++rank->ended_calls > rank->calls.count) {
        size_t kept = 0;
        for (size_t i = 0; i < rank->calls.count; i++)
            if (!calls[i].ended)
                calls[kept++] = calls[i];
        rank->calls.count = kept;
        rank->ended_calls = 0;
    }
    return true;
}

bool layout_add(struct layout *layout, const struct trace_event *event, struct open_call *call)
{
    switch (event->type) {
    case TRACE_RANK:
        layout->ranks[event->rank].host = layout_text(layout, event->host);
        layout->ranks[event->rank].gpu = layout_text(layout, event->name);
        layout->ranks[event->rank].pid = event->pid < 0 ? 0 : event->pid;
        layout->ranks[event->rank].missing = event->state == TRACE_MISSING;
        return false;
    case TRACE_COMM:
        add_comm(layout, event);
        return false;
    case TRACE_CONNECTION:
        *(struct layout_connection *)table_get(&layout->connections,
                                               KEY(event->rank, event->connection), NULL) =
            (struct layout_connection){event->peer, event->device, event->link};
        return false;
    case TRACE_CALL:
        start_call(layout, event, call);
        return true;
    case TRACE_DONE:
        return end_call(&layout->ranks[event->rank], event->id, call);
    default:
        return false;
    }
}
