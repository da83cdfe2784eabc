/* NCCL's profiler interface, versions 1 (NCCL 2.23) to 5 (2.28), as far as we read it. Later NCCL
 * releases load version 5. */
#ifndef RAILYARD_TRACES_RECORD_PROFILER_ABI_H
#define RAILYARD_TRACES_RECORD_PROFILER_ABI_H

#include "nccl/common.h"

enum profiler_event_type {
    PROFILE_GROUP = 1 << 0,
    PROFILE_COLLECTIVE = 1 << 1,
    PROFILE_TRANSFER = 1 << 2,
    PROFILE_PROXY_OP = 1 << 3,
    PROFILE_PROXY_STEP = 1 << 4,
    PROFILE_KERNEL = 1 << 6, /* from version 3 */
};

/* The states that a step enters right after the plugin takes its isend or irecv. */
enum profiler_state {
    PROFILE_SEND_WAIT = 9,
    PROFILE_RECV_WAIT = 10
};

/* Before version 4, a collective or a transfer begins with its communicator. */
struct profiler_comm_v1 {
    const char *name;
    uint64_t hash;
};

struct profiler_collective_v1 {
    struct profiler_comm_v1 comm;
    uint64_t seq;
    uint8_t function;
    const void *input, *output;
    size_t count;
    int root;
    uint8_t datatype;
    uint32_t reduction;
    size_t traffic;
    uint8_t channels, warps, algorithm, protocol;
};

struct profiler_transfer_v1 {
    struct profiler_comm_v1 comm;
    uint8_t function;
    const void *buffer;
    uint8_t datatype;
    size_t count;
    int peer;
};

struct profiler_call_v2 {
    uint64_t seq;
    const char *function;
    const void *input, *output;
    size_t count;
    int root;
    const char *datatype;
};

struct profiler_tuning_v2 {
    uint8_t channels, warps;
    const char *algorithm, *protocol;
};

struct profiler_transfer_v2 {
    const char *function;
    const void *buffer;
    const char *datatype;
    size_t count;
    int peer;
    uint8_t channels; /* from version 4 */
};

struct profiler_event {
    uint8_t type; /* the low byte of 64 bits from version 5; the types that we ask for fit in it */
    void *parent;
    int rank;
    union {
        struct profiler_comm_v1 comm_v1;
        struct profiler_collective_v1 collective_v1;
        struct profiler_transfer_v1 transfer_v1;
        struct {
            struct profiler_comm_v1 comm;
            struct profiler_call_v2 call;
            size_t traffic;
            struct profiler_tuning_v2 tuning;
        } collective_v2;
        struct {
            struct profiler_comm_v1 comm;
            struct profiler_call_v2 call;
            struct profiler_tuning_v2 tuning;
        } collective_v3;
        struct {
            struct profiler_call_v2 call;
            struct profiler_tuning_v2 tuning;
        } collective_v4;
        struct {
            struct profiler_comm_v1 comm;
            struct profiler_transfer_v2 transfer;
        } transfer_v2;
        struct profiler_transfer_v2 transfer_v4;
        struct {
            int pid;
            uint8_t channel;
            int peer, steps, chunk_size, is_send;
        } proxy_op;
    };
};

struct profiler_table {
    const char *name;
    union {
        ncclResult_t (*v1)(void **context, int *mask);
        ncclResult_t (*v4)(void **context, int *mask, const char *name, uint64_t hash, int nodes,
                           int ranks, int rank, ncclDebugLogger_t logger);
        ncclResult_t (*v5)(void **context, uint64_t hash, int *mask, const char *name, int nodes,
                           int ranks, int rank, ncclDebugLogger_t logger);
    } init;
    ncclResult_t (*start_event)(void *context, void **handle, struct profiler_event *event);
    ncclResult_t (*stop_event)(void *handle);
    ncclResult_t (*record_state)(void *handle, int state, void *details);
    ncclResult_t (*finalize)(void *context);
};

NCCL_ASSERT_FIELD(struct profiler_event, collective_v1.protocol, 107, 1);
NCCL_ASSERT_FIELD(struct profiler_event, transfer_v1.peer, 72, 4);
NCCL_ASSERT_FIELD(struct profiler_event, collective_v2.tuning.protocol, 120, 8);
NCCL_ASSERT_FIELD(struct profiler_event, collective_v3.tuning.protocol, 112, 8);
NCCL_ASSERT_FIELD(struct profiler_event, collective_v4.tuning.protocol, 96, 8);
NCCL_ASSERT_FIELD(struct profiler_event, transfer_v2.transfer.peer, 72, 4);
NCCL_ASSERT_FIELD(struct profiler_event, transfer_v4.channels, 60, 1);
NCCL_ASSERT_FIELD(struct profiler_event, proxy_op.is_send, 44, 4);

#endif
