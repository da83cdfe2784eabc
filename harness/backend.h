/*
 * The seam between the harness and a world. The simulated world is a shared library,
 * lib/railyard/librailyard-sim.so, that exports `const struct world_backend railyard_sim_backend`.
 * It links nothing of the harness, and calls back through struct world_host alone.
 */
#ifndef RAILYARD_HARNESS_BACKEND_H
#define RAILYARD_HARNESS_BACKEND_H

#include "harness/world.h"

#define WORLD_SIM_LIBRARY "librailyard-sim.so"
#define WORLD_FLOWS_LIBRARY "librailyard-flows.so"
#define WORLD_SIM_SYMBOL "railyard_sim_backend"

enum {
    WORLD_CHANNELS = 2
}; /* separate out-of-band queues between each two ranks */

/* All that is reported here reaches the parent at once, so it survives a crash. */
struct world_host {
    const struct world_options *options; /* ranks and limits have their defaults filled in */
    const char *library_folder;          /* lib/railyard, as an absolute path */

    /* The body of a rank. Returns when the rank's function has. */
    void (*run_rank)(int rank, int node, int local_index);
    /* For how long no rank has advanced, as seen by these calls; at stall_ns it is a hang. */
    uint64_t (*quiet_ns)(uint64_t now_ns);
    /* Whom a rank said that it waits for, or -1. */
    int (*awaited_peer)(int rank);

    /* A WORLD_MISUSE does not return when the options say that it fails the run. */
    void (*entry)(enum world_entry_kind kind, int rank, uint64_t value, const char *text);
    void (*event)(const struct world_event *event);
    /* Ends the process. For a hang the harness says who waits for what, and `detail` adds the
     * fabric's side. Either text may be NULL. */
    __attribute__((noreturn)) void (*end)(enum world_verdict verdict, int rank,
                                          const char *observed, const char *detail);
};

/* Each call after `run` is made by the rank concerned, or by one of its threads. */
struct world_backend {
    /* In the parent before every fork: check the options, and load what is slow to load. The
     * parent also forks live ranks, so start no thread and leave libfabric uninitialised. May be
     * NULL. */
    bool (*prepare)(const struct world_host *host, struct error *error);
    /* In a fresh child, with the options' environment set: runs host->run_rank for every rank,
     * and returns when all have returned or died. False if it could not start. */
    bool (*run)(const struct world_host *host, struct error *error);
    /* Once as the process ends, whatever the verdict but a crash: report counters. May be NULL. */
    void (*conclude)(void);

    /* These three are also called outside any rank, and from a signal handler. */
    int (*current_rank)(void); /* -1 outside any rank */
    uint64_t (*now_ns)(void);
    uint64_t (*digest)(void); /* may be NULL */

    void (*sleep)(uint64_t ns);
    void (*idle)(void);
    void (*idle_until)(uint64_t deadline_ns); /* NULL means `idle` */
    void (*wake)(int rank);                   /* may be NULL */

    void (*send)(int to, int channel, const void *data, size_t size);
    /* Copies at most `capacity` bytes and gives the whole message's size; or as rank_receive. */
    ssize_t (*receive)(int from, int channel, void *data, size_t capacity, bool wait);

    void *(*thread_start)(void (*function)(void *), void *argument);
    void (*thread_join)(void *thread);

    void *(*library_open)(const char *path, struct error *error);
    void *(*library_symbol)(void *library, const char *name);
    void (*library_close)(void *library);

    bool (*has_device)(void);
    bool (*is_device)(const void *address); /* for a signal handler; may be NULL */
    void *(*device_alloc)(size_t size);     /* NULL when out of memory */
    void (*device_free)(void *buffer);
    void (*device_write)(void *to, const void *from, size_t size);
    void (*device_read)(void *to, const void *from, size_t size);
    void (*device_peek)(void *to, const void *from, size_t size);
    int (*device_export)(void *buffer, size_t size); /* may be NULL */

    void (*die)(void); /* does not return */
    void (*pause)(uint64_t ns);

    /* NULL in a world without faults or counters. */
    bool (*inject)(const char *fault, struct error *error);
    void (*stop_faults)(void);
    bool (*counter)(const char *name, uint64_t *value);
    void (*watch_effects)(sim_effect_watcher *watcher);

    /* NULL live. Whether a fault has killed the rank or holds it still. */
    bool (*is_stopped)(int rank);
    /* NULL live; for a signal handler. The call that lent the buffer which a NIC is touching now,
     * and if known the rank that made it; or NULL. */
    const char *(*lending_call)(int *rank);
};

#endif
