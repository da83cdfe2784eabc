/* Another rank as this one sees it, or this rank itself, whose records never leave the process. */
#ifndef RAILYARD_CORE_NATIVE_REMOTE_H
#define RAILYARD_CORE_NATIVE_REMOTE_H

#include "core/endpoint/connection.h"
#include "core/native/engine.h"
#include "core/native/match.h"
#include "core/native/records.h"

struct own_records {
    char *bytes;
    size_t used, capacity;
};

struct remote {
    ry_context *context;
    struct connection *connection;
    int rank;
    bool own, local, joined, watched;
    ry_result gone; /* RY_CLOSED or RY_PEER_LOST, once nothing more can pass */
    size_t waiting; /* requests that depend on it */

    struct chore sender;
    struct list sends;       /* that wait for credit or for the connection */
    struct allowance credit; /* what it still has room for */
    struct allowance taken;  /* of its room here */
    struct allowance owed;   /* free again, and not yet told */
    uint64_t burst_drive;    /* sends since one drive of the context are a burst */
    unsigned burst;

    struct list awaiting; /* requests, in the order of their replies */
    size_t awaited_bytes;
    struct list flows;
    unsigned staged[2]; /* slots held, by direction */
    uint32_t windows;   /* how many it has announced */
    uint64_t barriers;  /* how many it has entered */

    struct own_records filling, delivering;
    struct cause why; /* it is gone */
};

extern const struct connection_handlers remote_handlers;

void remote_init(struct remote *remote, ry_context *context, int rank);
void remote_free_own(struct remote *remote);

/* As connection_append. After NULL the remote is gone, or soon will be. */
void *remote_append(struct remote *remote, enum native_record type, size_t size);
bool remote_send(struct remote *remote, enum native_record type, const void *body, size_t size);
bool remote_backlogged(const struct remote *remote);
/* Handles what this rank has sent to itself. Returns whether there was something. */
bool remote_deliver_own(struct remote *remote);

/* Has silent peers probed while something waits for them, so that their death is noticed. */
void remotes_watch(ry_context *context);
/* Cuts a peer off. */
void remote_abort(struct remote *remote, const char *reason);
void remote_close(struct remote *remote);

/* Sets the last error for a failure that involves `rank`, which may be -1. */
ry_result remote_report(const ry_context *context, int rank, ry_result result);
/* Why a wait for any peer at all might never end, or RY_OK. */
ry_result remotes_check_all(const ry_context *context);

/* A result that a peer sent, made one that an operation can end with. */
ry_result result_from_wire(uint64_t result);

#endif
