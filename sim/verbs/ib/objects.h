/* libibverbs on InfiniBand and RoCE: what all its objects share, and their asynchronous events. */
#ifndef RAILYARD_SIM_VERBS_IB_OBJECTS_H
#define RAILYARD_SIM_VERBS_IB_OBJECTS_H

#include "sim/verbs/ib/hardware.h"

#include <errno.h>

/* A row that offers NAME as fake_NAME. */
// clang-format off
#define VERB(name) {#name, (void *)fake_##name}
// clang-format on

extern const struct sim_symbol ib_device_verbs[], ib_memory_verbs[], ib_queue_verbs[],
    ib_event_verbs[];

enum ib_kind {
    IB_CONTEXT,
    IB_PD,
    IB_MR,
    IB_CQ,
    IB_QP,
};

/* The first member of each. Objects are kept when they are destroyed, so that a later use shows. */
struct ib_object {
    enum ib_kind kind;
    struct ib_context *context;
    unsigned users;
    unsigned unacknowledged; /* events */
    bool destroyed;
    SLIST_ENTRY(ib_object) of_rank;
};

struct ib_context {
    struct ib_object object;
    const struct ib_device *device;
    struct fault_site site;
    STAILQ_HEAD(, ib_event) events;
    bool was_down, was_gone;
    struct verbs_context extended;
};

struct ib_pd {
    struct ib_object object;
    struct ibv_pd ibv;
};

struct ib_mr {
    struct ib_object object;
    struct ibv_mr ibv;
    struct nic_registration memory;
    unsigned access;
};

/* `handle` is the structure that the caller gets. */
void ib_open(struct ib_object *object, enum ib_kind kind, struct ib_context *context,
             const void *handle);
/* The caller's object. What is null, destroyed or no such object crashes, as it would in the real
 * library. */
void *ib_find(const void *handle, enum ib_kind kind, const char *call);
/* 0, or EBUSY. Waits until the object's events are acknowledged. May switch. */
int ib_close(struct ib_object *object, const char *call);
/* The rank's objects, youngest first, destroyed ones too. */
struct ib_object *ib_first_object(int rank);
uint64_t ib_report_leaks(int rank);

/* Lets a command's time pass. 0, or the error that a fault or a dead NIC gives it. May switch. */
int ib_command(struct ib_context *context, enum fault_call call);
/* Reports it once, and returns `error`. */
int ib_misuse(int rank, int error, const char *call, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

static inline void *ib_refuse(int error)
{
    errno = error;
    return NULL;
}

/* `about` is the CQ or QP that the event names, or null for the device and its ports. */
void ib_raise(struct ib_context *context, struct ibv_async_event event, struct ib_object *about);

/* memory.c: the region that ever had the key, or null. */
const struct ib_mr *ib_region(uint32_t key, bool remote);
/* Adds the range to the buffer, or says in words why the region does not allow that. */
const char *ib_reach(const struct ib_mr *mr, const struct ibv_pd *pd, uint64_t address,
                     size_t length, unsigned access, struct nic_buffer *buffer);

#endif
