#include "core/native/remote.h"

#include "core/native/barrier.h"
#include "core/native/context.h"
#include "core/native/flow.h"
#include "core/native/message.h"
#include "core/native/target.h"
#include "core/native/track.h"

#include <stdlib.h>
#include <string.h>

enum {
    OWN_BACKLOG = 256 * 1024
};

#define KIND(type, take, fixed, payload) [(type)-NATIVE_JOIN] = {take, fixed, payload}

/* A handler gets at least the fixed part, and more only if there may be a payload. */
static const struct {
    bool (*take)(struct remote *remote, const void *body, size_t size);
    size_t fixed;
    bool payload;
} kinds[NATIVE_RECORDS_END - NATIVE_JOIN] = {
    KIND(NATIVE_EAGER, message_take_eager, sizeof(struct eager_record), true),
    KIND(NATIVE_OFFER, message_take_offer, sizeof(struct offer_record), false),
    KIND(NATIVE_CREDIT, message_take_credit, sizeof(struct credit_record), false),
    KIND(NATIVE_PULL, source_take_pull, sizeof(struct pull_record), false),
    KIND(NATIVE_PIECE, sink_take_piece, sizeof(struct piece_record), true),
    KIND(NATIVE_FINISH, source_take_finish, sizeof(struct finish_record), false),
    KIND(NATIVE_WINDOW, window_take_announcement, sizeof(struct window_record), false),
    KIND(NATIVE_PUT, target_take_put, sizeof(struct put_record), true),
    KIND(NATIVE_GET, target_take_get, sizeof(struct get_record), false),
    KIND(NATIVE_FLUSH, target_take_flush, 0, false),
    KIND(NATIVE_REPLY, track_take_reply, sizeof(struct reply_record), true),
    KIND(NATIVE_FAULT, track_take_fault, sizeof(struct fault_record), false),
    KIND(NATIVE_BARRIER, barrier_take_entry, 0, false),
};

static bool take_record(struct remote *remote, unsigned type, const void *body, size_t size)
{
    size_t index = type - NATIVE_JOIN;
    if (index >= COUNT_OF(kinds) || !kinds[index].take || size < kinds[index].fixed ||
        size - kinds[index].fixed >
            (kinds[index].payload ? remote->context->endpoint->record_max : 0))
        return false;
    bool good = remote->gone || kinds[index].take(remote, body, size);
    engine_run_chores(remote->context);
    return good;
}

static void end(struct remote *remote, ry_result result, const char *why)
{
    ry_context *context = remote->context;
    if (remote->gone)
        return;
    remote->gone = result;
    cause_write(&remote->why, "%s", why);
    context->peers_gone += !remote->own;
    if (result == RY_PEER_LOST && context->lost_rank < 0)
        context->lost_rank = remote->rank;
    flows_fail(remote);
    tracks_fail(remote);
    messages_fail(remote);
    barriers_advance(context);
    engine_run_chores(context);
}

static bool on_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    return take_record(connection->client, type, body, size);
}

static void on_end(struct connection *connection)
{
    end(connection->client, connection->error == -ESHUTDOWN ? RY_CLOSED : RY_PEER_LOST,
        connection->cause.text);
}

const struct connection_handlers remote_handlers = {on_record, on_end};

void remote_init(struct remote *remote, ry_context *context, int rank)
{
    remote->context = context;
    remote->rank = rank;
    remote->own = remote->joined = rank == context->rank;
    chore_init(&remote->sender, message_send_queued);
    list_init(&remote->sends);
    list_init(&remote->awaiting);
    list_init(&remote->flows);
}

void remote_free_own(struct remote *remote)
{
    free(remote->filling.bytes);
    free(remote->delivering.bytes);
}

static size_t own_size(size_t body_size)
{
    return sizeof(struct record_header) + round_up(body_size, WIRE_ALIGNMENT);
}

static void *append_own(struct remote *remote, enum native_record type, size_t size)
{
    struct own_records *records = &remote->filling;
    size_t used = records->used + own_size(size);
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
    if (remote->gone)
        return NULL;
    if (remote->own)
        return append_own(remote, type, size);
    remote->context->unsubmitted = true;
    return connection_append(remote->connection, type, size);
}

bool remote_send(struct remote *remote, enum native_record type, const void *body, size_t size)
{
    void *record = remote_append(remote, type, size);
    if (record && size)
        memcpy(record, body, size);
    remote->context->urgent = true;
    return record;
}

bool remote_backlogged(const struct remote *remote)
{
    return remote->own ? remote->filling.used >= OWN_BACKLOG
                       : connection_backlogged(remote->connection);
}

bool remote_deliver_own(struct remote *remote)
{
    if (remote->why.text[0])
        end(remote, RY_PEER_LOST, remote->why.text);
    struct own_records records = remote->filling;
    if (!records.used)
        return false;
    remote->filling = remote->delivering;
    for (size_t at = 0; at < records.used;) {
        const struct record_header *header = (void *)(records.bytes + at);
        take_record(remote, header->type, header + 1, header->size);
        at += own_size(header->size);
    }
    records.used = 0;
    remote->delivering = records;
    return true;
}

void remotes_watch(ry_context *context)
{
    for (int rank = 0; rank < context->ranks; rank++) {
        struct remote *remote = &context->remotes[rank];
        bool wanted = context->waiting_for_anyone || remote->waiting || !list_empty(&remote->flows);
        if (remote->connection && !remote->gone && remote->watched != wanted) {
            connection_expect(remote->connection, wanted ? 1 : -1);
            remote->watched = wanted;
        }
    }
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

void remote_close(struct remote *remote)
{
    flows_cancel_flushes(remote);
    end(remote, RY_CLOSED, "the context is closed");
    if (remote->connection)
        connection_close(remote->connection);
    remote->connection = NULL;
}

ry_result remote_report(const ry_context *context, int rank, ry_result result)
{
    const struct remote *remote = rank >= 0 ? &context->remotes[rank] : NULL;
    if (result == RY_CLOSED && context->closed)
        return context_check_open(context);
    if (remote && remote->gone == RY_CLOSED && result == RY_CLOSED)
        return report(result, "rank %d has closed its context", rank);
    if (remote && remote->gone && result == RY_PEER_LOST)
        return report(result, "rank %d is lost: %s", rank, remote->why.text);
    if (result == RY_CLOSED && remote)
        return report(result, "the window or communicator was closed, here or on rank %d", rank);
    if (result == RY_CLOSED)
        return report(result, "the communicator was closed");
    if (remote)
        return report(result, "an operation with rank %d failed with %s", rank,
                      result_name(result));
    return report(result, "an operation failed with %s", result_name(result));
}

ry_result remotes_check_all(const ry_context *context)
{
    if (context->closed)
        return context_check_open(context);
    if (context->lost_rank >= 0)
        return remote_report(context, context->lost_rank, RY_PEER_LOST);
    if (context->ranks > 1 && context->peers_gone == context->ranks - 1)
        return report(RY_CLOSED, "every other rank has closed its context");
    return RY_OK;
}

ry_result result_from_wire(uint64_t result)
{
    bool passed_on = result == RY_OK || result == RY_OUT_OF_RANGE || result == RY_NO_MEMORY ||
                     result == RY_CLOSED || result == RY_PEER_LOST;
    return passed_on ? (ry_result)result : RY_SYSTEM_ERROR;
}
