/* The outcome of NCCL's search for paths through a host whose GPUs are all joined by NVLink. */
#ifndef RAILYARD_TRACES_COLLECTIVE_PATHS_H
#define RAILYARD_TRACES_COLLECTIVE_PATHS_H

#include "traces/collective/graph.h"

/* Sets the paths and channels of a graph whose members have been grouped by node. */
void paths_search(struct graph *graph, const struct job *job);

/* The device that serves the GPU at that place in a node of `widest` ranks. */
int device_of_gpu(const struct nccl_settings *nccl, int local, int widest);

#endif
