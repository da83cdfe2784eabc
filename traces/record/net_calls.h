/* Records the plugin's calls, whatever their version. The job keeps the plugin's own pointers:
 * requests and connections are matched up afterwards, by `railyard import`. */
#ifndef RAILYARD_TRACES_RECORD_NET_CALLS_H
#define RAILYARD_TRACES_RECORD_NET_CALLS_H

#include "nccl/common.h"
#include "traces/format/event.h"
#include "traces/record/journal.h"

/* Each takes the plugin's result, and returns it. */
ncclResult_t note_listen(ncclResult_t result, int device, const void *handle, size_t handle_size,
                         void *const *listener);
ncclResult_t note_accept(ncclResult_t result, const void *listener, void *const *connection);
/* A plugin keeps its progress in the handle, so that is hashed before the first of the calls. */
uint64_t before_connect(const void *handle, size_t handle_size);
ncclResult_t note_connect(ncclResult_t result, int device, const void *handle, uint64_t hash,
                          void *const *connection);

struct posting {
    int64_t time_ns;
    enum trace_op op;
    const void *connection;
    int count;
    const size_t *sizes; /* or else */
    const int *narrow_sizes;
    const int *tags;      /* may be NULL */
    void *const *request; /* NULL for a call that blocks */
};

ncclResult_t note_post(ncclResult_t result, const struct posting *posting);
ncclResult_t note_test(ncclResult_t result, const void *request, const int *done, const int *sizes);

/* NCCL's profiler says, right after each post, which work it was for. */
void attribute_last_post(const struct record *work);

#endif
