/* The profiler plugin: it learns each communicator's rank and each collective from NCCL. A context
 * or handle is the address of a record, which is brought up to date in place. */
#include "traces/record/net_calls.h"
#include "traces/record/profiler_abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

/* In the low bits of a handle. */
enum role {
    AS_COLLECTIVE,
    AS_WORK,
    AS_STEP,
    AS_KERNEL,
    ROLE_BITS = 3
};

static void *handle_of(struct record *record, enum role role)
{
    return record ? (char *)record + role : NULL;
}

static enum role role_of(const void *handle)
{
    return (uintptr_t)handle & ROLE_BITS;
}

static struct record *record_of(void *handle)
{
    return handle ? (struct record *)((char *)handle - role_of(handle)) : NULL;
}

/* Tells apart the ranks of a process that drives several GPUs. */
static int current_device(void)
{
    int device = -1;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    int (*get_device)(int *) = driver ? dlsym(driver, "cuCtxGetDevice") : NULL;
    if (get_device && get_device(&device) != 0)
        device = -1;
    if (driver)
        dlclose(driver);
    return device;
}

static ncclResult_t init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes,
                            int ranks, int rank, ncclDebugLogger_t logger)
{
    (void)name, (void)nodes, (void)logger;
    struct record *comm = *context = journal_begin(journal_now());
    *mask = PROFILE_GROUP | PROFILE_COLLECTIVE | PROFILE_TRANSFER | PROFILE_PROXY_OP |
            PROFILE_PROXY_STEP | PROFILE_KERNEL;
    if (comm) {
        comm->peer = rank;
        comm->comm.id = hash;
        comm->comm.size = ranks;
        comm->comm.device = current_device();
        journal_publish(comm, RECORD_COMM);
    }
    return ncclSuccess;
}

static ncclResult_t init_v1(void **context, int *mask)
{
    return init_v4(context, mask, NULL, 0, 0, 0, -1, NULL);
}

static ncclResult_t init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes,
                            int ranks, int rank, ncclDebugLogger_t logger)
{
    return init_v4(context, mask, name, hash, nodes, ranks, rank, logger);
}

static void fill(struct record *record, const char *function, const char *datatype, size_t count,
                 int peer)
{
    record->peer = peer;
    record->collective.count = count;
    record->collective.function = journal_name(function);
    record->collective.datatype = journal_name(datatype);
}

static void fill_collective(struct record *record, const struct profiler_call_v2 *call,
                            const struct profiler_tuning_v2 *tuning)
{
    fill(record, call->function, call->datatype, call->count, call->root);
    record->collective.channels = tuning->channels;
    record->collective.algorithm = journal_name(tuning->algorithm);
    record->collective.protocol = journal_name(tuning->protocol);
}

/* Version 1 gives the values of NCCL's enums, which are recorded as numerals. */
static void fill_v1(struct record *record, const struct profiler_event *event)
{
    static const char *const functions[] = {"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                            "AllReduce", "SendRecv", "Send",      "Recv"};
    const struct profiler_collective_v1 *all = &event->collective_v1;
    const struct profiler_transfer_v1 *one = &event->transfer_v1;
    char datatype[4], algorithm[4], protocol[4];
    bool transfer = event->type == PROFILE_TRANSFER;
    snprintf(datatype, sizeof datatype, "%u", transfer ? one->datatype : all->datatype);
    const char *function = functions[(transfer ? one->function : all->function) % 8];
    if (transfer) {
        fill(record, function, datatype, one->count, one->peer);
        return;
    }
    snprintf(algorithm, sizeof algorithm, "%u", all->algorithm);
    snprintf(protocol, sizeof protocol, "%u", all->protocol);
    fill_collective(
        record,
        &(struct profiler_call_v2){
            .function = function, .datatype = datatype, .count = all->count, .root = all->root},
        &(struct profiler_tuning_v2){all->channels, 0, algorithm, protocol});
}

static struct record *start_collective(int version, struct record *comm,
                                       const struct profiler_event *event)
{
    struct record *record = comm ? journal_begin(journal_now()) : NULL;
    if (!record)
        return NULL;
    if (version < 4) {
        comm->comm.id = event->comm_v1.hash;
        comm->peer = event->rank;
    }
    const struct profiler_transfer_v2 *transfer =
        version < 4 ? &event->transfer_v2.transfer : &event->transfer_v4;
    if (version == 1)
        fill_v1(record, event);
    else if (event->type == PROFILE_TRANSFER)
        fill(record, transfer->function, transfer->datatype, transfer->count, transfer->peer);
    else if (version == 2)
        fill_collective(record, &event->collective_v2.call, &event->collective_v2.tuning);
    else if (version == 3)
        fill_collective(record, &event->collective_v3.call, &event->collective_v3.tuning);
    else
        fill_collective(record, &event->collective_v4.call, &event->collective_v4.tuning);
    if (version >= 4 && event->type == PROFILE_TRANSFER)
        record->collective.channels = transfer->channels;
    record->flags = version >= 3 ? RECORD_WATCHED : 0;
    record->collective.comm = journal_number(comm);
    record->collective.batch = comm->comm.batch;
    journal_publish(record, RECORD_COLLECTIVE);
    return record;
}

/* With PXN this process moves another's data, and the parent is an address in that process. */
static struct record *start_work(const struct profiler_event *event)
{
    struct record *collective = event->proxy_op.pid == getpid() ? record_of(event->parent) : NULL;
    struct record *work = collective ? journal_begin(0) : NULL;
    if (!work)
        return NULL;
    __atomic_add_fetch(&collective->collective.open, 1, __ATOMIC_RELAXED);
    work->peer = event->proxy_op.peer;
    work->work.channel = event->proxy_op.channel;
    work->work.collective = journal_number(collective);
    journal_publish(work, RECORD_WORK);
    return work;
}

static struct record *start_kernel(struct record *collective)
{
    if (!collective)
        return NULL;
    __atomic_add_fetch(&collective->collective.open, 1, __ATOMIC_RELAXED);
    if (!(collective->flags & RECORD_STARTED))
        collective->time_ns = journal_now();
    collective->flags |= RECORD_STARTED;
    return collective;
}

static ncclResult_t start_event(int version, struct record *comm, void **handle,
                                const struct profiler_event *event)
{
    *handle = NULL;
    if (event->type == PROFILE_GROUP && comm)
        comm->comm.batch++;
    else if (event->type == PROFILE_COLLECTIVE || event->type == PROFILE_TRANSFER)
        *handle = handle_of(start_collective(version, comm, event), AS_COLLECTIVE);
    else if (event->type == PROFILE_PROXY_OP)
        *handle = handle_of(start_work(event), AS_WORK);
    else if (event->type == PROFILE_PROXY_STEP)
        *handle = handle_of(record_of(event->parent), AS_STEP);
    else if (event->type == PROFILE_KERNEL)
        *handle = handle_of(start_kernel(record_of(event->parent)), AS_KERNEL);
    /* Before version 4, NCCL reports a group's collectives only if the group has a handle. */
    if (event->type == PROFILE_GROUP)
        *handle = handle_of(comm, AS_COLLECTIVE);
    return ncclSuccess;
}

/* A collective's own event stops when it is enqueued; its kernels and work show its real end. */
static ncclResult_t stop_event(void *handle)
{
    struct record *collective = role_of(handle) == AS_KERNEL ? record_of(handle) : NULL;
    if (role_of(handle) == AS_WORK)
        collective = journal_record(record_of(handle)->work.collective);
    if (collective) {
        collective->collective.end_ns = journal_now();
        __atomic_sub_fetch(&collective->collective.open, 1, __ATOMIC_RELEASE);
    }
    return ncclSuccess;
}

static ncclResult_t record_state(void *handle, int state, void *details)
{
    (void)details;
    if (role_of(handle) == AS_STEP && (state == PROFILE_SEND_WAIT || state == PROFILE_RECV_WAIT))
        attribute_last_post(record_of(handle));
    return ncclSuccess;
}

static ncclResult_t finalize(void *context)
{
    (void)context;
    return ncclSuccess;
}

#define PROFILER(version, init_shape)                                                              \
    static ncclResult_t start_event_v##version(void *context, void **handle,                       \
                                               struct profiler_event *event)                       \
    {                                                                                              \
        return start_event(version, context, handle, event);                                       \
    }                                                                                              \
    EXPORTED const struct profiler_table ncclProfiler_v##version = {                               \
        "railyard-record",      {.init_shape = init_##init_shape},                                 \
        start_event_v##version, stop_event,                                                        \
        record_state,           finalize}

PROFILER(1, v1);
PROFILER(2, v1);
PROFILER(3, v1);
PROFILER(4, v4);
PROFILER(5, v5);
