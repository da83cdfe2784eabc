/* Runs a job in a world, and checks every byte that arrives. */
#ifndef RAILYARD_TRACES_REPLAY_REPLAY_H
#define RAILYARD_TRACES_REPLAY_REPLAY_H

#include "harness/world.h"
#include "sim/platform/platform.h"
#include "traces/collective/plan.h"
#include "traces/format/timeline.h"

struct replay_options {
    struct world_options world;
    const char *plugin; /* an absolute path */
    int abi;            /* 0 for its newest */
    bool on_gpu;
    bool on_host;     /* even where a scenario says gpu */
    bool warm;        /* use the connections before the timing starts */
    bool paced;       /* no operation starts earlier than it did in the trace */
    int iterations;   /* of each operation of a benchmark, or else of the whole trace */
    bool as_measured; /* time a benchmark as the job's iterations say, and not by the above */
    /* Simulated only: the figures for what happens inside a node. */
    const struct platform *platform;
    const bool *skipped; /* of a benchmark: the shapes to leave out; may be NULL */
    struct timeline *timeline;
};

struct rail_use {
    uint64_t bytes, messages, busy_ns; /* the last only on the simulator */
};

struct replay_result {
    struct world_outcome outcome; /* unless it passed, the rest covers only a part of the run */
    double time_ns;
    uint64_t messages, bytes; /* sent through the plugin or the native API */
    struct error loss;        /* the outcome may point here */
    uint64_t warm_up_messages;
    double *shape_ns; /* one operation's time, for each shape */
    /* By node. Simulated: each of its NICs. Live: each of the plugin's devices. */
    struct rail_use (*rails)[PLATFORM_MAX_NICS];
    uint64_t window_checks; /* pauses in which a target checked the puts so far */
    bool shared_source;     /* long messages were sent straight from the pattern */
};

/* `plan` is NULL for a job of calls. False, with nothing to free, when the run could not start. */
bool replay_run(const struct job *job, const struct plan *plan,
                const struct replay_options *options, struct replay_result *result,
                struct error *error);
void replay_result_free(struct replay_result *result);

/* The platform that a simulated world with these options has. */
bool replay_platform(const struct world_options *world, struct platform *platform,
                     struct error *error);

#endif
