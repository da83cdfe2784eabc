/* Another rank as this one sees it, or this rank itself, whose records never leave the process. */
#ifndef RAILYARD_CORE_NATIVE_BASE_REMOTE_H
#define RAILYARD_CORE_NATIVE_BASE_REMOTE_H

#include "core/endpoint/connection.h"
#include "core/native/base/chore.h"
#include "core/native/messages/match.h"
#include "core/native/records.h"

struct own_records {
    char *bytes;
    size_t used, capacity;
};

/* What tagged messages keep for each rank. */
struct message_peer {
    struct chore sender;
    struct list sends; /* that wait for credit or for the connection */
    struct chore confirmer;
    struct list undelivered; /* eager sends that would not yet outlive this rank */
    struct allowance credit; /* what it still has room for */
    struct allowance taken;  /* of its room here */
    struct allowance owed;   /* free again, and not yet told */
    uint64_t burst_drive;    /* sends since one drive of the context are a burst */
    unsigned burst;
};

/* What one-sided access keeps for each rank. */
struct access_peer {
    struct list awaiting; /* requests, in the order of their replies */
    size_t awaited_bytes;
    uint64_t puts, puts_confirmed; /* in records; the peer has answered something after these */
    uint32_t last_put;             /* its mark on the connection */
    uint64_t announcements;        /* of windows, those that it has relayed included */
    uint64_t barriers;             /* how many it has entered, or relayed */

    struct origin *origin; /* NULL until it has exposed a window */
    uint32_t withdrawals_asked, withdrawals_delayed, seals_owed;
};

struct remote {
    struct list of_context;
    ry_context *context;
    struct connection *connection;
    int rank;
    bool own, joined, watched;
    bool neighbour; /* connected from the start */
    bool suspected; /* another rank has lost it */
    uint64_t suspected_at;
    ry_result gone; /* RY_CLOSED or RY_PEER_LOST, once nothing more can pass */
    size_t waiting; /* requests that depend on it */

    struct message_peer messages;
    struct access_peer accesses;
    struct list pipelines;
    unsigned staged[2]; /* slots held, by direction */

    struct own_records filling, delivering;
    struct cause why; /* it is gone */
};

struct remotes {
    struct list all;
    struct remote **by_rank; /* NULL until one is used; this rank included */
    uint8_t *local;          /* a bit for each rank */
    int known;
    bool sparse; /* see relay.h */
    struct remote *(*call)(ry_context *context, int rank);
    bool unsubmitted;          /* records are queued */
    bool urgent;               /* one of them must not wait for company */
    size_t waiting_for_anyone; /* requests and waits that depend on no one rank */
    uint64_t watched_at;
    int gone;      /* how many peers */
    int lost_rank; /* the first that ended without closing, or -1 */
};

#define remotes_for_each(item, context)                                                            \
    list_for_each (item, &(context)->remotes.all, struct remote, of_context)

/* False without memory. */
bool remotes_init(ry_context *context);
void remotes_free(ry_context *context);
/* NULL without memory. */
struct remote *remote_create(ry_context *context, int rank);

/* What a record takes among a rank's own. */
static inline size_t own_record_size(size_t body_size)
{
    return sizeof(struct record_header) + round_up(body_size, WIRE_ALIGNMENT);
}

/* As connection_append. After NULL the remote is gone, or soon will be. */
void *remote_append(struct remote *remote, enum native_record type, size_t size);
bool remote_send(struct remote *remote, enum native_record type, const void *body, size_t size);
/* Marks the record just appended, for remote_claim_delivery, which is as connection_claim_delivery.
 */
static inline uint32_t remote_mark(const struct remote *remote)
{
    return remote->own ? 0 : connection_mark(remote->connection);
}

static inline bool remote_claim_delivery(const struct remote *remote, uint32_t mark)
{
    return remote->own || connection_claim_delivery(remote->connection, mark);
}

/* A number that changes while the peer takes our bytes. */
static inline uint64_t remote_progress(const struct remote *remote)
{
    return remote->connection ? connection_moved_at(remote->connection) : 0;
}

bool remote_backlogged(const struct remote *remote);

/* Has a silent peer probed while something waits for it, so that its death is noticed. */
void remote_watch(struct remote *remote);
/* Cuts a peer off. */
void remote_abort(struct remote *remote, const char *reason);

/* Sets the last error for a failure that involves `rank`, which may be -1. */
ry_result remote_report(const ry_context *context, int rank, ry_result result);
/* Why a wait for any peer at all might never end, or RY_OK. */
ry_result remotes_check_all(const ry_context *context);

/* A result that a peer sent, made one that an operation can end with. */
ry_result result_from_wire(uint64_t result);

#endif
