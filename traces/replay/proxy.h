/* Carries a GPU's network lanes through the plugin, as NCCL's proxy thread does. */
#ifndef RAILYARD_TRACES_REPLAY_PROXY_H
#define RAILYARD_TRACES_REPLAY_PROXY_H

#include "traces/replay/wire.h"

struct proxy {
    struct wiring wiring;
    struct gpu gpu;
    struct slot_fifo *shared_lanes;
    struct wire **active; /* those with something in flight or to post */
    size_t active_count;
    bool *is_active;  /* for each wire */
    bool stirred;     /* by another rank, since this one last looked */
    uint64_t busy_ns; /* until then it works on the sends that it has begun */
    void (*entry_ended)(struct proxy *proxy, size_t entry, uint64_t start_ns, uint64_t end_ns);
};

/* Both are collective. `entry_ended` is set beforehand, and may be called from another rank. */
void proxy_open(struct proxy *proxy, struct player *player);
void proxy_close(struct proxy *proxy);

/* Uses every connection before anything is timed, since a plugin may set its rails up on first
 * use. */
void proxy_warm_up(struct proxy *proxy);

/* Runs the batch that starts at that entry. Its last sends may still be in flight afterwards, and
 * on the simulator its end may still be to come. */
void proxy_run_batch(struct proxy *proxy, size_t first, uint64_t start_ns);
/* Serves what is in flight until that time. */
void proxy_pause(struct proxy *proxy, uint64_t until_ns);
/* The same, and then until nothing is in flight. */
void proxy_drain(struct proxy *proxy, uint64_t until_ns);

#endif
