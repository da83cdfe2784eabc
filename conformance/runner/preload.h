/*
 * libfabric takes a third of a second to start, which every live rank of every case would pay. A
 * worker starts it once instead, from the same file and with the same variables as the plugin did
 * in a trial run, and its ranks inherit that.
 */
#ifndef RAILYARD_CONFORMANCE_PRELOAD_H
#define RAILYARD_CONFORMANCE_PRELOAD_H

#include "harness/world.h"

/* In a live rank, after init: makes the rank's result. */
void preload_observe(struct rank *rank);
/* Keeps that result, unless this host has devices whose state must not cross a fork. */
void preload_remember(const struct world_result *result);
/* Does nothing the second time, or if nothing is remembered. */
void preload_apply(void);

#endif
