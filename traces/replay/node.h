/* Joins a GPU's links to the other GPUs of its node: directly on the simulator, whose ranks share
 * an address space, and through shared memory in a live run. */
#ifndef RAILYARD_TRACES_REPLAY_NODE_H
#define RAILYARD_TRACES_REPLAY_NODE_H

#include "traces/replay/player.h"

/* Collective. Returns what node_leave takes. */
struct slot_fifo *node_join(struct player *player, struct gpu *gpu);
void node_leave(struct player *player, struct slot_fifo *lanes);

#endif
