/* One rank's share of a job: an endpoint, with a connection to every other rank. The endpoint's
 * lock guards all of it, and the internal functions of core/native expect it held. */
#ifndef RAILYARD_CORE_NATIVE_CONTEXT_H
#define RAILYARD_CORE_NATIVE_CONTEXT_H

#include "core/native/batch.h"
#include "core/native/comm.h"
#include "core/native/gate.h"
#include "core/native/gpu.h"
#include "core/native/launcher.h"
#include "core/native/match.h"
#include "core/native/memory.h"
#include "core/native/remote.h"
#include "core/native/report.h"
#include "core/native/window.h"
#include "core/native/worker.h"

struct ry_context {
    struct endpoint *endpoint;
    int rank, ranks;
    struct remote *remotes; /* by rank, this one included */
    size_t eager_limit;
    struct allowance room; /* for each peer's unmatched messages */

    struct list due, polled; /* chores */
    bool unsubmitted;        /* records are queued */
    bool urgent;             /* one of them must not wait for company */
    bool in_call;            /* the lock's holder is one of the caller's threads */
    bool closed;
    uint64_t drives;

    struct list comms;
    struct list in_callback; /* threads */
    ry_comm shared;          /* owns shared receives; first in `comms` */
    uint64_t comms_made;
    uint16_t handles_made;
    struct pool flows, pieces;
    /* What has a handle lives in a pool, so that a stale handle still points at its own kind. */
    struct pool requests, comm_pool, counter_pool, heap_pool;
    struct slots flow_ids;
    struct matcher matcher;

    size_t waiting_for_anyone;
    uint64_t watched_at;
    int peers_gone;
    int lost_rank; /* the first that ended without closing, or -1 */

    struct list barriers; /* requests, in order */
    struct heaps heaps;
    struct windows windows;
    struct list queues;
    struct gpu gpu;
    struct batch batch;
    struct gates gates;
    struct worker worker;
    launcher_observer *observer;
    struct network network;
};

static inline void context_lock(ry_context *context)
{
    endpoint_lock(context->endpoint);
    context->in_call = true;
}

static inline void context_unlock(ry_context *context)
{
    context->in_call = false;
    endpoint_unlock(context->endpoint);
}

/* For `return context_leave(context, ...)`. */
static inline ry_result context_leave(ry_context *context, ry_result result)
{
    context_unlock(context);
    return result;
}

static inline ry_result context_check_open(const ry_context *context)
{
    return context->closed ? report(RY_CLOSED, "the context is closed") : RY_OK;
}

static inline ry_result context_check_rank(const ry_context *context, int rank)
{
    if (rank < 0 || rank >= context->ranks)
        return report(RY_INVALID, "there is no rank %d among %d", rank, context->ranks);
    return RY_OK;
}

/* Ends every connection and request. Callbacks are still to run. */
void context_end_all(ry_context *context);

#endif
