/* What guests' calls did to the NICs and to memory, for a watcher in the simulator's process. */
#ifndef RAILYARD_SIM_EFFECT_H
#define RAILYARD_SIM_EFFECT_H

#include <stdbool.h>
#include <stddef.h>

enum sim_effect_kind {
    SIM_REGISTERED,
    SIM_DEREGISTERED,
    SIM_DMABUF_IMPORTED, /* `address` is the start of what the descriptor exports */
    SIM_NIC_READ,
    SIM_CARRIED,     /* `length` bytes left `rank` by one NIC for another */
    SIM_GPU_FLUSHED, /* through CUDA */
    SIM_FREED,       /* a block of the heap */
};

struct sim_effect {
    enum sim_effect_kind kind;
    const char *address;
    size_t length;
    bool on_gpu;
    int rank, from_nic, to_nic; /* of SIM_CARRIED; NICs are numbered on their hosts */
};

/* Runs inside the simulator, so it may only take notes. */
typedef void sim_effect_watcher(const struct sim_effect *effect);

extern sim_effect_watcher *sim_effects_go_to;

static inline void sim_effect(struct sim_effect effect)
{
    if (sim_effects_go_to)
        sim_effects_go_to(&effect);
}

#endif
