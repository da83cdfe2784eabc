#include "traces/format/fields.h"

#include <string.h>

#define BY(type) (1U << TRACE_##type)
// clang-format off
#define FIELD(name, ...) {#name, sizeof #name - 1, offsetof(struct trace_event, name), __VA_ARGS__}
// clang-format on
#define NUMBER(name, most, needed_by) FIELD(name, FIELD_NUMBER, most, needed_by)

const struct field trace_fields[] = {
    FIELD(type, FIELD_TYPE, 0, 0),
    FIELD(rank, FIELD_RANK, 0, ~(BY(COMM) | BY(RING) | BY(COLLECTIVE) | BY(FACT))),
    NUMBER(id, INT64_MAX, BY(CALL) | BY(DONE) | BY(CANCEL)),
    NUMBER(comm, TRACE_MAX_COMMS - 1, BY(COMM) | BY(RING) | BY(COLLECTIVE) | BY(PROGRESS)),
    NUMBER(seq, INT64_MAX, BY(PROGRESS)),
    FIELD(op, FIELD_OP, 0, BY(CONNECTION) | BY(COLLECTIVE) | BY(CALL)),
    NUMBER(bytes, TRACE_MAX_BYTES, 0),
    FIELD(datatype, FIELD_TEXT, 0, 0),
    NUMBER(connection, TRACE_MAX_CONNECTIONS - 1, BY(CONNECTION)),
    FIELD(peer, FIELD_RANK, 0, 0),
    FIELD(root, FIELD_RANK, 0, 0),
    NUMBER(tag, INT64_MAX, 0),
    NUMBER(group, INT64_MAX, 0),
    FIELD(algorithm, FIELD_TEXT, 0, 0),
    FIELD(protocol, FIELD_TEXT, 0, 0),
    NUMBER(channels, TRACE_MAX_CHANNELS, 0),
    NUMBER(nccl_version, INT32_MAX, 0),
    FIELD(state, FIELD_STATE, 0, 0),
    NUMBER(time_ns, TRACE_MAX_TIME, 0),
    NUMBER(start_ns, TRACE_MAX_TIME, 0),
    NUMBER(duration_ns, TRACE_MAX_TIME, 0),
    NUMBER(iterations, INT32_MAX, 0),
    FIELD(timed_rank, FIELD_RANK, 0, 0),
    FIELD(after, FIELD_LIST, 0, 0),
    FIELD(name, FIELD_TEXT, 0, BY(MARK) | BY(FACT)),
    NUMBER(rail, TRACE_MAX_RAILS - 1, 0),
    NUMBER(size, TRACE_MAX_RANKS, BY(COMM)),
    NUMBER(channel, TRACE_MAX_CHANNELS - 1, BY(RING)),
    FIELD(host, FIELD_TEXT, 0, 0),
    NUMBER(pid, INT64_MAX, 0),
    NUMBER(device, INT32_MAX, 0),
    NUMBER(link, INT64_MAX, 0),
    FIELD(members, FIELD_LIST, 0, BY(RING)),
    FIELD(matched_by, FIELD_TEXT, 0, 0),
    NUMBER(position, TRACE_MAX_RANKS - 1, 0),
    NUMBER(count, INT64_MAX, 0),
    NUMBER(region, INT64_MAX, 0),
    NUMBER(offset, TRACE_MAX_BYTES, 0),
    FIELD(memory, FIELD_TEXT, 0, 0),
    FIELD(value, FIELD_TEXT, 0, 0),
    FIELD(address, FIELD_TEXT, 0, 0),
    FIELD(text, FIELD_TEXT, 0, 0),
    {0},
};

static const char *const type_names[TRACE_TYPES] = {
    "rank",   "comm",        "ring",      "connection", "collective", "call", "done",
    "cancel", "group_start", "group_end", "mark",       "progress",   "fact",
};

static const char *const op_names[TRACE_OPS] = {
    "unknown", "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce",   "all_to_all",
    "gather",  "scatter",    "send_recv",  "barrier",        "send",      "recv",     "flush",
    "put",     "get",        "signal",     "fence",          "connect",   "register", "deregister",
    "close",   "abort",      "fault",
};

static const char *const state_names[TRACE_STATES] = {"finished",  "scheduled", "started",
                                                      "cancelled", "failed",    "missing"};

struct trace_event trace_event_of(enum trace_type type)
{
    struct trace_event event = {.type = type};
    event.rank = event.comm = event.seq = event.id = event.connection = event.peer = event.root =
        event.nccl_version = event.tag = event.bytes = event.group = event.size = event.channel =
            event.channels = event.device = event.rail = event.link = event.pid = event.time_ns =
                event.duration_ns = TRACE_NONE;
    event.start_ns = event.iterations = event.timed_rank = event.position = event.count =
        TRACE_NONE;
    event.region = event.offset = TRACE_NONE;
    return event;
}

const char *trace_type_name(enum trace_type type)
{
    return type_names[type];
}

const char *trace_op_name(enum trace_op op)
{
    return op_names[op];
}

const char *trace_state_name(enum trace_state state)
{
    return state_names[state];
}

static int index_of(const char *const *names, int count, const char *name, size_t length)
{
    int i = 0;
    while (i < count && (*names[i] != *name || strlen(names[i]) != length ||
                         memcmp(names[i], name, length) != 0))
        i++;
    return i;
}

enum trace_type trace_type_named(const char *name, size_t length)
{
    return index_of(type_names, TRACE_TYPES, name, length);
}

enum trace_op trace_op_named(const char *name, size_t length)
{
    return index_of(op_names, TRACE_OPS, name, length);
}

enum trace_state trace_state_named(const char *name, size_t length)
{
    return index_of(state_names, TRACE_STATES, name, length);
}
