#include "core/native/base/relay.h"

#include "core/native/base/tree.h"
#include "core/native/context.h"

enum {
    LOSSES_MAX = 8 /* lost ranks that are passed on; past that the job is ending */
};

void relay_send(struct remote *from, enum native_record type, const void *body, size_t size)
{
    remotes_for_each (remote, from->context)
        if (remote->neighbour && remote != from)
            remote_send(remote, type, body, size);
}

/* A rank that another has lost may still be there for this one, which therefore asks it. */
static void suspect(ry_context *context, int rank)
{
    struct remote *remote = context->closed ? NULL : remote_use(context, rank);
    if (!remote)
        return;
    remote->suspected = true;
    remote->suspected_at = context->endpoint->now;
    remote_watch(remote);
}

static void spread(struct remote *from, const struct gone_record *news)
{
    struct relay *relay = &from->context->relay;
    struct gone_record *broken = &relay->broken;
    bool lost = news->result == RY_PEER_LOST;
    if (!broken->result)
        *broken = (struct gone_record){news->rank, news->result, UINT64_MAX, UINT64_MAX};
    bool is_news = news->barriers < broken->barriers || news->windows < broken->windows ||
                   (lost ? relay->losses < LOSSES_MAX : !relay->heard_of_close);
    if (!is_news)
        return;
    /* Blame a lost rank first: one that closed was probably reacting to it. */
    const struct gone_record *cause = lost && broken->result != RY_PEER_LOST ? news : broken;
    *broken =
        (struct gone_record){cause->rank, cause->result, smaller(news->barriers, broken->barriers),
                             smaller(news->windows, broken->windows)};
    relay->heard_of_close |= !lost;
    relay->losses += lost;
    relay_send(from, NATIVE_GONE, news, sizeof *news);
    if (lost)
        suspect(from->context, (int)news->rank);
}

void relay_note_end(struct remote *remote)
{
    const ry_context *context = remote->context;
    if (!context->remotes.sparse || !remote->neighbour || context->closed)
        return;
    int behind = remote->rank > context->rank
                     ? tree_size(remote->rank, context->ranks)
                     : context->ranks - tree_size(context->rank, context->ranks);
    spread(remote, &(struct gone_record){remote->rank, remote->gone, remote->accesses.barriers,
                                         remote->accesses.announcements / larger(behind, 1)});
}

bool relay_take_gone(struct remote *remote, const struct gone_record *record)
{
    const ry_context *context = remote->context;
    if (!context->remotes.sparse || !remote->neighbour ||
        record->rank >= (uint32_t)context->ranks ||
        (record->result != RY_PEER_LOST && record->result != RY_CLOSED))
        return false;
    spread(remote, record);
    return true;
}
