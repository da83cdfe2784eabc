#include "core/native/driving/dispatch.h"

#include "core/native/context.h"
#include "core/native/messages/message.h"
#include "core/native/onesided/barrier.h"
#include "core/native/onesided/exposure.h"
#include "core/native/onesided/origin.h"
#include "core/native/onesided/sequencer.h"
#include "core/native/onesided/target.h"
#include "core/native/pipeline/pipeline.h"

static bool take_exit(struct remote *remote, const void *body, size_t size)
{
    (void)body;
    (void)size;
    remote_abort(remote, "it exited without closing its context");
    return true;
}

static bool take_gone(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    bool good = relay_take_gone(remote, body);
    barriers_advance(remote->context);
    return good;
}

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
    KIND(NATIVE_REPLY, sequencer_take_reply, sizeof(struct reply_record), true),
    KIND(NATIVE_FAULT, sequencer_take_fault, sizeof(struct fault_record), false),
    KIND(NATIVE_BARRIER, barrier_take_entry, 0, false),
    KIND(NATIVE_ATOMIC, target_take_atomic, sizeof(struct atomic_update), false),
    KIND(NATIVE_EXPOSE, origin_take_exposure, sizeof(struct exposure_record), false),
    KIND(NATIVE_WITHDRAW, origin_take_withdrawal, sizeof(struct withdrawal_record), false),
    KIND(NATIVE_WITHDRAWN, exposure_take_answer, sizeof(struct withdrawn_record), false),
    KIND(NATIVE_SEAL, exposure_take_seal, sizeof(struct seal_record), false),
    KIND(NATIVE_SEALED, origin_take_sealed, 0, false),
    KIND(NATIVE_GONE, take_gone, sizeof(struct gone_record), false),
    KIND(NATIVE_EXIT, take_exit, 0, false),
};

static bool take_record(struct remote *remote, unsigned type, const void *body, size_t size)
{
    size_t index = type - NATIVE_JOIN;
    if (index >= COUNT_OF(kinds) || !kinds[index].take || size < kinds[index].fixed ||
        size - kinds[index].fixed >
            (kinds[index].payload ? remote->context->endpoint->record_max : 0))
        return false;
    bool good = remote->gone || kinds[index].take(remote, body, size);
    chores_run(remote->context);
    return good;
}

void remote_end(struct remote *remote, ry_result result, const char *why)
{
    ry_context *context = remote->context;
    if (remote->gone)
        return;
    remote->gone = result;
    cause_write(&remote->why, "%s", why);
    context->remotes.gone += !remote->own;
    if (result == RY_PEER_LOST && context->remotes.lost_rank < 0)
        context->remotes.lost_rank = remote->rank;
    pipelines_fail(remote);
    origin_fail(remote);
    sequencers_fail(remote);
    messages_fail(remote);
    relay_note_end(remote);
    barriers_advance(context);
    chores_run(context);
}

static bool on_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    return take_record(connection->client, type, body, size);
}

static void on_end(struct connection *connection)
{
    remote_end(connection->client, connection->error == -ESHUTDOWN ? RY_CLOSED : RY_PEER_LOST,
               connection->cause.text);
}

const struct connection_handlers remote_handlers = {on_record, on_end};

bool remote_deliver_own(struct remote *remote)
{
    if (remote->why.text[0])
        remote_end(remote, RY_PEER_LOST, remote->why.text);
    struct own_records records = remote->filling;
    if (!records.used)
        return false;
    remote->filling = remote->delivering;
    for (size_t at = 0; at < records.used;) {
        const struct record_header *header = (void *)(records.bytes + at);
        take_record(remote, header->type, header + 1, header->size);
        at += own_record_size(header->size);
    }
    records.used = 0;
    remote->delivering = records;
    return true;
}

void remote_close(struct remote *remote)
{
    pipelines_cancel_gpu_flushes(remote);
    remote_end(remote, RY_CLOSED, "the context is closed");
    if (remote->connection)
        connection_close(remote->connection);
    remote->connection = NULL;
}
