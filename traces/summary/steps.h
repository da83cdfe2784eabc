/* The shape of a training job, which no input states: its steps, and its pipeline's stages. */
#ifndef RAILYARD_TRACES_SUMMARY_STEPS_H
#define RAILYARD_TRACES_SUMMARY_STEPS_H

#include "traces/summary/timings.h"

/* How often a rank's sequence of operations repeats, or 0 if it does not. */
size_t steps_count(const uint64_t *kinds, size_t count);
/* Ranks that sends and receives join are one pipeline, with its stages in the order of rank. */
void steps_find_stages(struct timings *timings);

#endif
