/* Writes a run's times as a trace that `calibrate` can fit and `replay` can compare itself with. */
#include "traces/replay/report.h"

#include "traces/format/trace.h"

#include <math.h>
#include <stdlib.h>

static void write_ranks(struct trace_writer *writer, const struct job *job)
{
    for (int i = 0; job->widest_node > 1 && i < job->rank_count; i++) {
        char host[32];
        snprintf(host, sizeof host, "node%d", job->ranks[i].node);
        struct trace_event event = trace_event_of(TRACE_RANK);
        event.rank = i;
        event.host = host;
        trace_writer_add(writer, &event);
    }
}

static void write_listing(struct trace_writer *writer, struct trace_event event, const int *members,
                          int count)
{
    int64_t *items = store_zeroed(count, sizeof *items);
    for (int i = 0; i < count; i++)
        items[i] = members[i];
    event.members = (struct trace_list){items, count};
    trace_writer_add(writer, &event);
    free(items);
}

static void write_comm(struct trace_writer *writer, const struct plan *plan, size_t number)
{
    const struct job_comm *comm = &plan->job->comms[number];
    struct trace_event event = trace_event_of(TRACE_COMM);
    event.comm = comm->id;
    event.size = comm->size;
    event.channels = plan->graphs[number].channels;
    event.nccl_version = comm->nccl_version ? comm->nccl_version : TRACE_NONE;
    write_listing(writer, event, comm->members, comm->size);
    event = trace_event_of(TRACE_RING);
    event.comm = comm->id;
    for (event.channel = 0; event.channel < JOB_MAX_CHANNELS; event.channel++)
        if (comm->rings[event.channel])
            write_listing(writer, event, comm->rings[event.channel], comm->size);
}

static struct trace_event operation_event(const struct plan *plan, const double *shape_ns,
                                          uint32_t operation)
{
    static const char *const types[] = {
        [1] = "int8", [2] = "float16", [4] = "float32", [8] = "float64"};
    uint32_t number = plan->job->operations[operation];
    const struct shape *shape = &plan->job->shapes[number];
    const struct job_comm *comm = &plan->job->comms[shape->comm];
    struct trace_event event = trace_event_of(TRACE_COLLECTIVE);
    event.comm = comm->id;
    event.op = shape->op;
    event.bytes = shape->bytes;
    event.datatype = types[shape->element_bytes];
    event.duration_ns = llround(shape_ns[number]);
    if (shape->channels)
        event.channels = shape->channels;
    if (shape->root && shape->op != TRACE_SEND)
        event.root = comm->members[shape->root];
    if (!op_is_exchange(shape->op)) {
        event.algorithm = algorithm_name(plan->schedules[number].algorithm);
        event.protocol = protocol_name(plan->schedules[number].protocol);
    }
    return event;
}

static void write_entries(struct trace_writer *writer, const struct plan *plan,
                          const double *shape_ns, int index)
{
    const struct job *job = plan->job;
    const struct job_rank *rank = &job->ranks[index];
    for (size_t i = 0, batch = 0; i < rank->entry_count; i++) {
        const struct entry *entry = &rank->entries[i];
        const struct shape *shape = job_shape_of(job, entry);
        const int *members = job->comms[shape->comm].members;
        struct trace_event event = operation_event(plan, shape_ns, entry->operation);
        batch += !entry->joins;
        if (!job->benchmark) {
            event.rank = index;
            event.group = batch;
            event.time_ns = entry->issue_ns;
        }
        if (shape->op == TRACE_SEND) {
            bool sends = members[shape->root] == index;
            event.op = sends ? TRACE_SEND : TRACE_RECV;
            event.peer = members[sends ? shape->target : shape->root];
        }
        trace_writer_add(writer, &event);
    }
}

bool report_save_trace(const char *path, const struct plan *plan,
                       const struct replay_result *result, struct error *error)
{
    const struct job *job = plan->job;
    struct trace_writer *writer = trace_writer_open(path, error);
    if (!writer)
        return false;
    write_ranks(writer, job);
    for (size_t i = 0; i < job->comm_count; i++)
        write_comm(writer, plan, i);
    for (int i = 0; i < (job->benchmark ? 1 : job->rank_count); i++)
        write_entries(writer, plan, result->shape_ns, i);
    struct trace_header header = {.ranks = job->rank_count, .source = "replay"};
    header.note = result->outcome.digest ? "the times are simulated" : NULL;
    return trace_writer_commit(writer, &header, error);
}
