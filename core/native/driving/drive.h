/* Driving a communicator: its groups, callbacks and waits, and its end. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_DRIVE_H
#define RAILYARD_CORE_NATIVE_DRIVING_DRIVE_H

#include "core/native/base/comm.h"
#include "core/native/driving/progress.h"

void comms_init(ry_context *context);
/* Once no request is left. */
void comms_free(ry_context *context);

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

/* Drives, for a caller that may be in a loop of its own. A launcher that watches for hangs is told
 * of `awaited`, or if that is NULL of the oldest request. */
void comm_poll(ry_comm *comm, const ry_request *awaited);
/* For a call that has driven, and has no failure of its own to return. */
ry_result comm_take_unheard(ry_comm *comm);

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
