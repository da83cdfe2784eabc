/* One rank's share of a job: an endpoint, and connections to the ranks that it uses. The endpoint's
 * lock guards all of it, and the internal functions of core/native expect it held. */
#ifndef RAILYARD_CORE_NATIVE_CONTEXT_H
#define RAILYARD_CORE_NATIVE_CONTEXT_H

#include "core/native/base/comm.h"
#include "core/native/base/relay.h"
#include "core/native/base/remote.h"
#include "core/native/base/report.h"
#include "core/native/driving/at_exit.h"
#include "core/native/driving/progress_thread.h"
#include "core/native/gpu/batch.h"
#include "core/native/gpu/gate.h"
#include "core/native/gpu/gpu.h"
#include "core/native/memory/extent.h"
#include "core/native/messages/message.h"
#include "core/native/onesided/window.h"
#include "core/native/pipeline/pipeline.h"
#include "core/native/startup/bootstrap.h"
#include "core/native/startup/calling.h"

/* The NCCL plugin runs contexts inside itself, for NCCL's one-sided interfaces. NCCL then chooses
 * the device, takes the log, and orders accesses against its streams. */
struct embedding {
    bool on;
    struct logger logger;
    unsigned device;
};

/* Whatever has a handle lives in a pool, so that a stale handle still points at its own kind. */
struct ry_context {
    struct endpoint *endpoint;
    int rank, ranks;
    size_t eager_limit;
    bool closed;
    wait_observer *observer;
    struct embedding embedding;

    struct chores chores;
    struct remotes remotes;
    struct calling calling;
    struct relay relay;
    struct comms comms;
    struct requests requests;
    struct pool counters;
    struct messages messages;
    struct pipelines pipelines;
    struct heaps heaps;
    struct windows windows;
    struct direct direct;
    struct pool direct_operations;
    struct list barriers; /* requests, in order */
    struct list queues;   /* that kernels fill */
    struct gpu_state gpu;
    struct batch batch;
    struct gates gates;
    struct progress_thread progress_thread;
    struct at_exit at_exit;
    struct network network;
};

/* ry_context_create, which is this with no embedding. Called without a lock. */
ry_result context_create(const ry_context_options *options, struct embedding embedding,
                         ry_context **context);

/* NULL for a rank that has not been used. */
static inline struct remote *remote_of(const ry_context *context, int rank)
{
    return context->remotes.by_rank[rank];
}

/* Starts to connect if need be. NULL without memory, and reported. */
static inline struct remote *remote_use(ry_context *context, int rank)
{
    return remote_of(context, rank) ?: context->remotes.call(context, rank);
}

static inline void context_lock(ry_context *context)
{
    endpoint_lock(context->endpoint);
}

static inline void context_unlock(ry_context *context)
{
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

#endif
