/* What every libfabric object shares: an owner, a lifetime, and the checks on each call. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_OBJECT_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_OBJECT_H

#include "sim/engine/engine.h"
#include "sim/engine/keep.h"
#include "sim/faults/inject.h"
#include "sim/nic/counters.h"
#include "sim/provider/abi.h"

#include <sys/queue.h>

/* Closed objects are kept, so that a later use is a report and not a crash. */
struct object {
    const struct fid *fid;
    struct fault_site site;
    bool closed;
    unsigned users; /* open objects that depend on this one */
    sim_time opened;
    STAILQ_ENTRY(object) entry;
};

struct rank_state {
    STAILQ_HEAD(, object) objects;
    struct sim_random random; /* for junk, and for what the manual leaves to the provider */
};

/* Objects that the client promised not to use from two threads at once share one of these. */
struct exclusion {
    const char *level;  /* the promise; null if there is none */
    const char *inside; /* the call now running */
};

/* Processor time of calls outside the data path. A guess. */
#define SETUP_COST (2 * SIM_US)

void objects_start(void);
struct rank_state *rank_state(int rank);

void object_open(struct object *object, struct fid *fid, struct fault_site site);
/* Refuses while other objects depend on this one. */
int object_close(struct object *object);
/* For when the rank should hold nothing: reports what it does hold as misuse, and counts it. */
uint64_t objects_report_leaks(int rank);
const char *object_type(const struct object *object);

/* Begins every call. Other threads run while its cost passes, so do nothing before it. */
void call_enter(const struct object *object, struct exclusion *exclusion, const char *name,
                sim_time cost);
/* Lets time pass in a call that found nothing to do. */
void call_idle(const struct object *object, struct exclusion *exclusion, const char *name);
/* The error with which a fault fails a set-up call, or 0. */
int setup_refusal(struct fault_site site, enum fault_call call);
/* Begins a set-up call, and gives that error. */
int call_setup(const struct object *object, struct exclusion *exclusion, const char *name,
               enum fault_call call);

/* Reports the call and the manual page whose rule it broke. If the run goes on, returns -error. */
int misuse(int rank, int error, const char *call, const char *page, const char *format, ...)
    __attribute__((format(printf, 5, 6)));
/* The fake has just been harsher than the real provider, in these words. A failure's report gives
 * the first such of its run. */
void note_harshness(const char *words);
/* For what libfabric offers and the fake does not: the run ends without a verdict. */
_Noreturn void unsupported(const char *feature);

/* Fill the unused slots of struct fi_ops. */
int object_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int object_no_control(struct fid *fid, int command, void *argument);
int object_no_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

#define OBJECT_OPS(close_, bind_, control_)                                                        \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (close_), .bind = (bind_), .control = (control_),  \
        .ops_open = object_no_ops                                                                  \
    }

/* A function that never returns can stand in a slot of any type. */
#define UNSUPPORTED(name, feature)                                                                 \
    static void name(void)                                                                         \
    {                                                                                              \
        unsupported(feature);                                                                      \
    }
#define ANY_SLOT(function) ((void *)(function))

#endif
