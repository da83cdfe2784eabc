#include "core/native/base/remote.h"

#include "core/native/context.h"

#include <stdlib.h>
#include <string.h>

enum {
    OWN_BACKLOG = 256 * 1024
};

/* On tcp a dead process that was never reached gives no sign at all. */
#define SUSPECT_TIME (2 * SECOND)

bool remotes_init(ry_context *context)
{
    struct remotes *remotes = &context->remotes;
    *remotes = (struct remotes){.by_rank = calloc(context->ranks, sizeof *remotes->by_rank),
                                .local = calloc(context->ranks / 8 + 1, 1),
                                .lost_rank = -1};
    list_init(&remotes->all);
    return remotes->by_rank && remotes->local;
}

struct remote *remote_create(ry_context *context, int rank)
{
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote) {
        report_write("out of memory");
        return NULL;
    }
    remote->context = context;
    remote->rank = rank;
    remote->own = remote->joined = rank == context->rank;
    list_init(&remote->accesses.awaiting);
    list_init(&remote->pipelines);
    list_append(&context->remotes.all, &remote->of_context);
    context->remotes.known++;
    return context->remotes.by_rank[rank] = remote;
}

void remotes_free(ry_context *context)
{
    list_for_each_safe (remote, &context->remotes.all, struct remote, of_context) {
        free(remote->filling.bytes);
        free(remote->delivering.bytes);
        free(remote);
    }
    free(context->remotes.by_rank);
    free(context->remotes.local);
}

static void *append_own(struct remote *remote, enum native_record type, size_t size)
{
    struct own_records *records = &remote->filling;
    size_t used = records->used + own_record_size(size);
    if (used > records->capacity) {
        char *bytes = realloc(records->bytes, 2 * used);
        if (!bytes) {
            remote_abort(remote, "out of memory");
            return NULL;
        }
        records->bytes = bytes;
        records->capacity = 2 * used;
    }
    struct record_header *header = (void *)(records->bytes + records->used);
    *header = (struct record_header){type, size};
    records->used = used;
    return header + 1;
}

void *remote_append(struct remote *remote, enum native_record type, size_t size)
{
    if (remote->gone || !remote->joined)
        return NULL;
    if (remote->own)
        return append_own(remote, type, size);
    remote->context->remotes.unsubmitted = true;
    return connection_append(remote->connection, type, size);
}

bool remote_send(struct remote *remote, enum native_record type, const void *body, size_t size)
{
    void *record = remote_append(remote, type, size);
    if (record && size)
        memcpy(record, body, size);
    remote->context->remotes.urgent = true;
    return record;
}

bool remote_backlogged(const struct remote *remote)
{
    return remote->own ? remote->filling.used >= OWN_BACKLOG
                       : !remote->joined || connection_backlogged(remote->connection);
}

void remote_watch(struct remote *remote)
{
    const struct remotes *remotes = &remote->context->remotes;
    if (remote->suspected && !remote->joined &&
        remote->context->endpoint->now - remote->suspected_at >= SUSPECT_TIME)
        remote_abort(remote, "another rank has lost it, and it does not answer this one");
    /* Ranks that are not connected to a neighbour count on us to notice its death. */
    bool wanted = remotes->waiting_for_anyone || remote->waiting || remote->suspected ||
                  !list_empty(&remote->pipelines) || (remotes->sparse && remote->neighbour);
    if (remote->own || remote->gone || !remote->joined || remote->watched == wanted)
        return;
    connection_expect(remote->connection, wanted ? 1 : -1);
    remote->watched = wanted;
}

void remote_abort(struct remote *remote, const char *reason)
{
    if (remote->gone)
        return;
    if (remote->own)
        cause_write(&remote->why, "%s", reason); /* ends at the next delivery */
    else
        connection_fail(remote->connection, -ECONNABORTED, "%s", reason);
}

ry_result remote_report(const ry_context *context, int rank, ry_result result)
{
    const struct remote *remote = rank >= 0 ? remote_of(context, rank) : NULL;
    if (result == RY_CLOSED && context->closed)
        return context_check_open(context);
    if (remote && remote->gone == RY_CLOSED && result == RY_CLOSED && !remote->joined)
        return report(result, "rank %d has closed its context, or cannot be reached: %s", rank,
                      remote->why.text);
    if (rank >= 0 && (!remote || remote->gone == RY_CLOSED) && result == RY_CLOSED)
        return report(result, "rank %d has closed its context", rank);
    if (remote && remote->gone && result == RY_PEER_LOST)
        return report(result, "rank %d is lost: %s", rank, remote->why.text);
    if (rank >= 0 && result == RY_PEER_LOST)
        return report(result, "rank %d is lost, as another rank reports", rank);
    if (result == RY_CLOSED && remote)
        return report(result, "the window or communicator was closed, here or on rank %d", rank);
    if (result == RY_CLOSED)
        return report(result, "the communicator was closed");
    if (rank >= 0)
        return report(result, "an operation with rank %d failed with %s", rank,
                      result_name(result));
    return report(result, "an operation failed with %s", result_name(result));
}

ry_result remotes_check_all(const ry_context *context)
{
    if (context->closed)
        return context_check_open(context);
    if (context->remotes.lost_rank >= 0)
        return remote_report(context, context->remotes.lost_rank, RY_PEER_LOST);
    if (context->ranks > 1 && context->remotes.gone == context->ranks - 1)
        return report(RY_CLOSED, "every other rank has closed its context");
    return RY_OK;
}

ry_result result_from_wire(uint64_t result)
{
    bool passed_on = result == RY_OK || result == RY_OUT_OF_RANGE || result == RY_NO_MEMORY ||
                     result == RY_CLOSED || result == RY_PEER_LOST;
    return passed_on ? (ry_result)result : RY_SYSTEM_ERROR;
}
