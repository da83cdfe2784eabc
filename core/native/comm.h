/* A communicator: one thread's groups, callbacks and order of one-sided accesses. */
#ifndef RAILYARD_CORE_NATIVE_COMM_H
#define RAILYARD_CORE_NATIVE_COMM_H

#include "core/native/request.h"

struct ry_comm {
    struct list of_context; /* first: a pool overwrites only this */
    ry_context *context;
    uint64_t id;
    bool closing;
    struct list live;     /* requests that have not finished */
    struct list finished; /* whose callbacks are due */

    unsigned depth;    /* of open groups */
    struct list held;  /* requests */
    struct list gates; /* of the open group */
    bool stream_blocks_accesses;

    struct track **tracks; /* by rank, made on first use */
    struct list used_tracks;
};

void comm_init(ry_comm *comm, ry_context *context);
/* Ends its requests, giving those on the move until the timeout. Runs no callback. */
ry_result comm_close(ry_comm *comm, int64_t timeout_ns);
/* Undoes comm_init, once no request is left. */
void comm_forget(ry_comm *comm);
/* Ends every request that needs no peer to end. */
void comm_abort_all(ry_comm *comm);

ry_result comm_end_group(ry_comm *comm);
void comm_start_held(ry_comm *comm);
/* Those that are due on `owner`, on behalf of `driven`. Releases the lock meanwhile. */
bool comm_run_callbacks(ry_comm *driven, ry_comm *owner);
/* Returns whether anything happened. */
bool comm_drive(ry_comm *comm);

/* Whether this thread is inside one of the context's callbacks. */
bool comm_in_callback(const ry_comm *comm);
ry_result comm_check_may_wait(const ry_comm *comm);

struct wait_kind {
    ry_result (*check)(void *argument); /* RY_PENDING while the wait goes on */
    /* Says what is still awaited. Returns the rank that it depends on, or -1. */
    int (*describe)(void *argument, struct cause *awaited);
};

/* Drives until the wait is over or the time is up. */
ry_result comm_wait(ry_comm *comm, int64_t timeout_ns, const struct wait_kind *kind,
                    void *argument);

#endif
