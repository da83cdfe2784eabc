#include "core/native/collectives/collective.h"

#include "core/native/base/tree.h"
#include "core/native/collectives/reduce.h"
#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHILDREN_MAX = 20 /* for 2^20 ranks */
};

enum collective_step {
    HEAR_CHILDREN,
    ASK_PARENT,
    TELL_CHILDREN,
    DELIVER,
};

/* The request's scratch memory, which its messages follow. */
struct collective_state {
    struct collective_call call;
    enum collective_step next;
    uint32_t number;
    int child_count;
    struct collective_header *up, *down, *from_children[CHILDREN_MAX];
};

static int child_of(const struct team *team, int index)
{
    return team->rank + (1 << index);
}

/* The payload that a rank sends up. Rank 0's is the result. */
static size_t up_length(const struct team *team, const struct collective_call *call, int rank)
{
    int size = tree_size(rank, team->ranks);
    if (call->kind == COLLECTIVE_ALL_GATHER)
        return call->length * size;
    bool has_root = call->root >= rank && call->root < rank + size;
    return call->kind == COLLECTIVE_BROADCAST && !has_root ? 0 : call->length;
}

static void fail(ry_request *request, ry_result result, int culprit)
{
    if (request->status.result)
        return;
    request->status.result = result;
    request->status.peer = culprit;
}

static void post(ry_request *request, const struct request_ops *ops, int rank,
                 struct collective_header *message, size_t length)
{
    const struct team *team = request->comm->team;
    const struct collective_state *state = request->scratch;
    ry_request *child = request_create(request->comm, ops, team_to_context(team, rank), request);
    if (!child) {
        struct remote *remote = remote_of(request->context, team_to_context(team, rank));
        if (remote)
            remote_abort(remote, "out of memory");
        fail(request, RY_NO_MEMORY, -1);
        return;
    }
    child->tag = state->number;
    child->space = team_collective_space(team);
    child->buffer = (struct extent){.start = (char *)message, .length = sizeof *message + length};
    request_start(child);
}

static void tell(ry_request *request, int rank, struct collective_header *message, size_t length)
{
    post(request, &send_ops, rank, message, message->result ? 0 : length);
}

static void write_header(const ry_request *request, struct collective_header *header)
{
    const struct collective_state *state = request->scratch;
    *header = (struct collective_header){request->status.result, request->status.peer, state->call};
}

static void read_header(ry_request *request, const struct collective_header *header, int rank)
{
    const struct collective_state *state = request->scratch;
    int sender = team_to_context(request->comm->team, rank);
    if (request->status.result == RY_TRUNCATED)
        request->status.result = RY_MISMATCH;
    bool known = header->culprit >= 0 && header->culprit < request->context->ranks;
    if (header->result)
        fail(request,
             header->result == RY_MISMATCH ? RY_MISMATCH : result_from_wire(header->result),
             known ? header->culprit : sender);
    else if (memcmp(&header->call, &state->call, sizeof state->call) != 0)
        fail(request, RY_MISMATCH, sender);
}

static void combine(ry_request *request, int index)
{
    const struct team *team = request->comm->team;
    const struct collective_state *state = request->scratch;
    const struct collective_call *call = &state->call;
    int child = child_of(team, index);
    read_header(request, state->from_children[index], child);
    if (request->status.result)
        return;
    char *ours = (char *)(state->up + 1);
    const void *theirs = state->from_children[index] + 1;
    size_t offset = call->kind == COLLECTIVE_ALL_GATHER ? call->length * (child - team->rank) : 0;
    if (call->kind == COLLECTIVE_ALL_REDUCE)
        reduce(ours, theirs, call->length, call->type, call->reduction);
    else
        memcpy(ours + offset, theirs, up_length(team, call, child));
}

static void take_step(ry_request *request, enum collective_step step)
{
    const struct team *team = request->comm->team;
    const struct collective_state *state = request->scratch;
    const struct collective_call *call = &state->call;
    int parent = tree_parent(team->rank);
    if (step == HEAR_CHILDREN) {
        for (int i = 0; i < state->child_count; i++)
            post(request, &receive_ops, child_of(team, i), state->from_children[i],
                 up_length(team, call, child_of(team, i)));
    } else if (step == ASK_PARENT) {
        for (int i = 0; i < state->child_count; i++)
            combine(request, i);
        write_header(request, state->up);
        if (team->rank) {
            tell(request, parent, state->up, up_length(team, call, team->rank));
            post(request, &receive_ops, parent, state->down, up_length(team, call, 0));
        }
    } else {
        read_header(request, state->down, parent);
        write_header(request, state->down);
        for (int i = state->child_count; i-- > 0;)
            tell(request, child_of(team, i), state->down, up_length(team, call, 0));
    }
}

static void advance(struct chore *chore)
{
    ry_request *request = owner_of(chore, ry_request, collective.chore);
    struct collective_state *state = request->scratch;
    while (!request->delays && !request_awaits_children(request)) {
        if (state->next != DELIVER) {
            take_step(request, state->next++);
            continue;
        }
        if (!request->status.result && request->collective.output)
            memcpy(request->collective.output, state->down + 1, request->status.length);
        request_finish(request, request->status.result);
        return;
    }
}

static void resume(ry_request *request)
{
    chore_schedule(request->context, &request->collective.chore);
}

static void start(ry_request *request)
{
    ((struct collective_state *)request->scratch)->number = request->comm->team->collectives++;
    request->state = REQUEST_ISSUED;
    request_start_children(request);
}

static void finished(const ry_request *request)
{
    list_remove((struct list *)&request->collective.chore.node);
}

static const struct request_ops collective_ops[] = {
    [COLLECTIVE_BARRIER] = {REQUEST_COLLECTIVE, "a barrier", start, resume, request_abort_parent,
                            finished},
    [COLLECTIVE_BROADCAST] = {REQUEST_COLLECTIVE, "a broadcast", start, resume,
                              request_abort_parent, finished},
    [COLLECTIVE_ALL_GATHER] = {REQUEST_COLLECTIVE, "an all-gather", start, resume,
                               request_abort_parent, finished},
    [COLLECTIVE_ALL_REDUCE] = {REQUEST_COLLECTIVE, "an all-reduce", start, resume,
                               request_abort_parent, finished},
};

static size_t room_for(size_t length)
{
    return sizeof(struct collective_header) + round_up(length, sizeof(uint64_t));
}

static struct collective_header *carve(char **next, size_t length)
{
    void *message = *next;
    *next += room_for(length);
    return message;
}

static struct collective_state *allocate(const struct team *team,
                                         const struct collective_call *call)
{
    int children = 0;
    size_t own = up_length(team, call, team->rank), whole = up_length(team, call, 0);
    size_t size =
        sizeof(struct collective_state) + room_for(own) + (team->rank ? room_for(whole) : 0);
    for (; 1 << children < tree_size(team->rank, team->ranks); children++)
        size += room_for(up_length(team, call, child_of(team, children)));
    struct collective_state *state = calloc(1, size);
    if (!state)
        return NULL;
    char *next = (char *)(state + 1);
    *state = (struct collective_state){*call, .child_count = children, .up = carve(&next, own)};
    state->down = team->rank ? carve(&next, whole) : state->up;
    for (int i = 0; i < children; i++)
        state->from_children[i] = carve(&next, up_length(team, call, child_of(team, i)));
    return state;
}

ry_result collective_make(ry_comm *comm, const struct collective_call *call, const void *input,
                          void *output, ry_request **made)
{
    ry_request *request = *made = request_create(comm, &collective_ops[call->kind], -1, NULL);
    if (!request)
        return RY_NO_MEMORY;
    chore_init(&request->collective.chore, advance);
    struct collective_state *state = request->scratch = allocate(comm->team, call);
    if (!state)
        return report_no_memory();
    request->status.length = up_length(comm->team, call, 0);
    request->collective.output = request->status.length ? output : NULL;
    if (input && call->length)
        memcpy(state->up + 1, input, call->length);
    return RY_OK;
}
