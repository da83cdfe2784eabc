#include "traces/job/job.h"

#include "traces/format/trace.h"
#include "traces/job/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    USUAL_NODE = 8,
    USUAL_ITERATIONS = 20,
};

static const char *const algorithms[] = {"ring", "tree", "nvls", "nvls_tree", "pat", "auto"};
static const char *const protocols[] = {"ll", "ll128", "simple", "auto"};

static int position_of_name(const char *const *names, int count, const char *name)
{
    int at = 0;
    while (at < count && !(name && strcasecmp(names[at], name) == 0))
        at++;
    return at;
}

const char *algorithm_name(enum algorithm algorithm)
{
    return algorithms[algorithm];
}

const char *protocol_name(enum protocol protocol)
{
    return protocols[protocol];
}

enum algorithm algorithm_named(const char *name)
{
    return position_of_name(algorithms, ALGORITHM_ANY, name);
}

enum protocol protocol_named(const char *name)
{
    return position_of_name(protocols, PROTOCOL_ANY, name);
}

int job_position(const struct job *job, uint32_t comm, int64_t rank)
{
    return (int)index_find(&job->positions, KEY(comm, rank));
}

bool job_is_measured(const struct job *job)
{
    for (size_t i = 0; i < job->shape_count; i++)
        if (job->measured[i].count)
            return true;
    return false;
}

bool job_takes_part(const struct job *job, const struct shape *shape, int rank)
{
    int position = job_position(job, shape->comm, rank);
    if (shape->op == TRACE_SEND)
        return position == shape->root || position == shape->target;
    return position >= 0;
}

void job_isolate_shapes(struct job *job)
{
    job->benchmark = true;
    job->operation_count = job->shape_count;
    for (size_t i = 0; i < job->shape_count; i++)
        job->operations[i] = i;
    for (int index = 0; index < job->rank_count; index++) {
        struct job_rank *rank = &job->ranks[index];
        rank->entry_count = 0;
        for (size_t i = 0; i < job->shape_count; i++)
            if (job_takes_part(job, &job->shapes[i], index))
                rank->entries[rank->entry_count++] = (struct entry){.operation = i,
                                                                    .next = NO_INDEX,
                                                                    .issue_ns = TRACE_NONE,
                                                                    .start_ns = TRACE_NONE,
                                                                    .duration_ns = TRACE_NONE};
    }
}

size_t job_batch_length(const struct job_rank *rank, size_t first)
{
    size_t end = first + 1;
    while (end < rank->entry_count && rank->entries[end].joins)
        end++;
    return end - first;
}

struct loader {
    struct job *job;
    enum job_level level;
    struct table comms;
    struct collective_loader *collectives;
    struct call_loader *calls;
};

static bool add_comm(struct loader *loader, const struct trace_event *event, struct error *error)
{
    struct job *job = loader->job;
    uint32_t *known = index_at(&loader->comms, KEY(event->comm));
    if (table_count(&job->positions) + event->size > JOB_MAX_ENTRIES / 16)
        return error_set(error, "the comms have over %d members in all", JOB_MAX_ENTRIES / 16);
    *known = job->comm_count;
    struct job_comm *comm = PUSH(job->comms, job->comm_count);
    *comm = (struct job_comm){.id = event->comm, .size = event->size};
    comm->channels = MIN(MAX(event->channels, 0), JOB_MAX_CHANNELS);
    comm->nccl_version = MAX(event->nccl_version, 0);
    NEW_ARRAY(comm->members, comm->size);
    bool listed = event->members.count == (size_t)comm->size;
    for (int i = 0; i < comm->size; i++) {
        comm->members[i] = listed ? event->members.items[i] : i;
        *index_at(&job->positions, KEY(*known, comm->members[i])) = i;
    }
    return true;
}

/* A ring that a log cut short is left out, and the modelled one stands in for it. */
static void add_ring(struct job_comm *comm, const struct trace_event *event)
{
    if (event->channel >= JOB_MAX_CHANNELS || event->members.count != (size_t)comm->size)
        return;
    if (!comm->rings[event->channel])
        NEW_ARRAY(comm->rings[event->channel], comm->size);
    for (int i = 0; i < comm->size; i++)
        comm->rings[event->channel][i] = event->members.items[i];
}

static void add_span(struct job_rank *rank, const struct trace_event *event)
{
    if (event->time_ns == TRACE_NONE || event->duration_ns == TRACE_NONE)
        return;
    int64_t start_ns = MAX(event->start_ns, event->time_ns);
    struct job_span span = {start_ns, start_ns + event->duration_ns, event->time_ns};
    if (strcmp(event->name, "step") == 0)
        *PUSH(rank->steps, rank->step_count) = span;
    else if (strcmp(event->name, "compute") == 0)
        *PUSH(rank->computation, rank->computation_count) = span;
}

static bool add_event(struct loader *loader, const struct trace_event *event, struct error *error)
{
    struct job *job = loader->job;
    if (event->bytes > JOB_MAX_BYTES)
        return error_set(error, "%" PRId64 " bytes is over the limit of 1 TiB", event->bytes);
    if (event->channels > JOB_MAX_CHANNELS && loader->level != JOB_CALLS)
        return error_set(error, "%" PRId64 " channels is over the limit of %d, which is NCCL's too",
                         event->channels, JOB_MAX_CHANNELS);
    switch (event->type) {
    case TRACE_RANK:
        if (event->host && !job->ranks[event->rank].host)
            job->ranks[event->rank].host = strdup(event->host);
        if (event->name && !*job->gpu)
            snprintf(job->gpu, sizeof job->gpu, "%s", event->name);
        return true;
    case TRACE_COMM:
        return add_comm(loader, event, error);
    case TRACE_RING:
        add_ring(&job->comms[index_find(&loader->comms, KEY(event->comm))], event);
        return true;
    case TRACE_COLLECTIVE:
        job->iterations = event->iterations > 0 ? event->iterations : job->iterations;
        job->timed_on_first_rank |= event->timed_rank == 0;
        return loader->level == JOB_CALLS ||
               collective_loader_add(loader->collectives,
                                     index_find(&loader->comms, KEY(event->comm)), event, error);
    case TRACE_MARK:
        add_span(&job->ranks[event->rank], event);
        return true;
    case TRACE_CONNECTION:
        return call_loader_add(loader->calls, event, error);
    case TRACE_CALL:
    case TRACE_DONE:
    case TRACE_CANCEL:
    case TRACE_GROUP_START:
    case TRACE_GROUP_END:
        return loader->level == JOB_COLLECTIVES || call_loader_add(loader->calls, event, error);
    default:
        return true;
    }
}

/* A line without a rank stands for every member, so a short file can ask for gigabytes. */
static bool count_ahead(const char *path, struct error *error)
{
    struct stat status;
    struct trace_event event;
    struct error unused;
    bool again = stat(path, &status) == 0 && S_ISREG(status.st_mode) && strcmp(path, "-") != 0;
    struct trace_reader *reader = again ? trace_reader_open(path, &unused) : NULL;
    if (!reader)
        return true;
    struct table sizes = TABLE_OF(int64_t);
    int64_t entries = 0;
    while (entries <= JOB_MAX_ENTRIES && trace_reader_next(reader, &event, &unused) == 1)
        if (event.type == TRACE_COMM)
            *(int64_t *)table_get(&sizes, KEY(event.comm), NULL) = event.size;
        else if (event.type == TRACE_COLLECTIVE)
            entries += event.rank >= 0 ? 1 : *(int64_t *)table_get(&sizes, KEY(event.comm), NULL);
    table_free(&sizes);
    trace_reader_close(reader);
    return entries <= JOB_MAX_ENTRIES ||
           error_set(error, "%s: the ranks run over %d operations in all", path, JOB_MAX_ENTRIES);
}

static bool read_events(struct loader *loader, struct trace_reader *reader, const char *path,
                        struct error *error)
{
    struct trace_event event;
    int status;
    int64_t until_count = JOB_MAX_ENTRIES / 128 / loader->job->rank_count;
    while ((status = trace_reader_next(reader, &event, error)) == 1) {
        bool for_all =
            event.type == TRACE_COLLECTIVE && event.rank < 0 && loader->level != JOB_CALLS;
        if (for_all && until_count-- == 0 && !count_ahead(path, error))
            return false;
        if (!add_event(loader, &event, error))
            return error_set(error, "%s:%" PRId64 ": %s", path, trace_reader_line(reader),
                             error->text);
    }
    return status == 0;
}

/* The ranks that had a connection were on different hosts in NCCL's eyes, whatever their names. */
static bool connected_within_a_host(const struct job *job)
{
    for (size_t i = 0; i < job->link_count; i++) {
        const int *ends = job->links[i].ranks;
        if (ends[0] >= 0 && ends[1] >= 0 && job->ranks[ends[0]].node == job->ranks[ends[1]].node)
            return job->node_count == 1;
    }
    return false;
}

static void place_ranks(struct job *job, int ranks_per_node)
{
    int *firsts = store_zeroed(job->rank_count, sizeof *firsts);
    int *widths = store_zeroed(job->rank_count, sizeof *widths);
    job->node_count = job->widest_node = 0;
    for (int i = 0; i < job->rank_count; i++) {
        struct job_rank *rank = &job->ranks[i];
        int node = job->node_count;
        if (ranks_per_node)
            node = i / ranks_per_node;
        else if (rank->host)
            for (node = 0; node < job->node_count; node++) {
                const char *host = job->ranks[firsts[node]].host;
                if (host && strcmp(host, rank->host) == 0)
                    break;
            }
        if (node == job->node_count)
            firsts[job->node_count++] = i;
        rank->node = node;
        rank->local = widths[node]++;
        job->widest_node = MAX(job->widest_node, widths[node]);
    }
    free(firsts);
    free(widths);
}

static bool finish(struct loader *loader, int ranks_per_node, struct error *error)
{
    struct job *job = loader->job;
    place_ranks(job, ranks_per_node);
    if (!ranks_per_node && connected_within_a_host(job))
        place_ranks(job, 1);
    if (call_loader_has_calls(loader->calls)) {
        job->level = JOB_CALLS;
        job->unsized = job->as_ring = job->unfinished = 0;
        return job_match_calls(job, error) && (!job->scenario || job_finish_steps(job, error));
    }
    if (loader->level == JOB_CALLS)
        return error_set(error, "the trace holds no calls");
    job->level = JOB_COLLECTIVES;
    if (!collective_loader_finish(loader->collectives, error))
        return false;
    if (!job->operation_count)
        return error_set(error, "the trace holds no %s to replay",
                         job->unsized ? "operation of a known kind and size" : "operations");
    job_order_batches(job);
    return true;
}

static bool is_from_nccl_tests(const struct trace_header *header)
{
    return header->source && strcmp(header->source, "nccl-tests") == 0;
}

/* A benchmark of so many ranks has hardly ever run with one GPU in each host. */
static int guess_ranks_per_node(struct job *job, const struct trace_header *header)
{
    bool benchmark = is_from_nccl_tests(header);
    for (int i = 0; i < job->rank_count; i++)
        benchmark &= !job->ranks[i].host;
    job->nodes_guessed =
        benchmark && job->rank_count > USUAL_NODE && job->rank_count % USUAL_NODE == 0;
    return job->nodes_guessed ? USUAL_NODE : 0;
}

static bool load_from(struct job *job, struct trace_reader *reader, const char *path,
                      const struct job_options *options, struct error *error)
{
    int64_t ranks = trace_reader_header(reader)->ranks;
    if (ranks < 1 || ranks > JOB_MAX_RANKS)
        return error_set(error, "%s: %" PRId64 " ranks; a replay takes 1 to %d", path, ranks,
                         JOB_MAX_RANKS);
    job->rank_count = ranks;
    NEW_ARRAY(job->ranks, ranks);
    job->iterations = is_from_nccl_tests(trace_reader_header(reader)) ? USUAL_ITERATIONS : 0;
    struct loader loader = {.job = job, .level = options->level};
    loader.collectives = collective_loader_new(job);
    loader.calls = call_loader_new(job);
    bool loaded = read_events(&loader, reader, path, error);
    int width = options->ranks_per_node ? options->ranks_per_node
                                        : guess_ranks_per_node(job, trace_reader_header(reader));
    if (loaded && !finish(&loader, width, error))
        loaded = error_set(error, "%s: %s", path, error->text);
    collective_loader_free(loader.collectives);
    call_loader_free(loader.calls);
    table_free(&loader.comms);
    return loaded;
}

bool job_load(struct job *job, const char *path, const struct job_options *options,
              struct error *error)
{
    *job = (struct job){0};
    struct trace_reader *reader = trace_reader_open(path, error);
    if (!reader)
        return false;
    bool loaded = load_from(job, reader, path, options, error);
    trace_reader_close(reader);
    if (!loaded)
        job_free(job);
    return loaded;
}

void job_free(struct job *job)
{
    for (int i = 0; i < job->rank_count; i++) {
        free(job->ranks[i].host);
        free(job->ranks[i].entries);
        free(job->ranks[i].steps);
        free(job->ranks[i].computation);
        free(job->ranks[i].calls);
        free(job->ranks[i].after);
    }
    for (size_t i = 0; i < job->comm_count; i++) {
        free(job->comms[i].members);
        for (int channel = 0; channel < JOB_MAX_CHANNELS; channel++)
            free(job->comms[i].rings[channel]);
    }
    free(job->ranks);
    free(job->comms);
    free(job->shapes);
    free(job->measured);
    free(job->operations);
    free(job->links);
    for (size_t i = 0; i < job->call_step_count; i++)
        free(job->call_steps[i].fault);
    free(job->call_steps);
    table_free(&job->positions);
    *job = (struct job){0};
}
