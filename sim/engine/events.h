/* The record of a run: its digest, and the last events between each pair of ranks. */
#ifndef RAILYARD_SIM_EVENTS_H
#define RAILYARD_SIM_EVENTS_H

#include "sim/sim.h"

/* Stamps the event with the time and adds it to the digest, so it must hold no address. Write it as
 * sim_record(&(struct sim_event){.what = "write posted", .rank = 0, .peer = 1, ...}). */
void sim_record(const struct sim_event *event);

/* The last events between two ranks, oldest first; a negative peer means any. Returns how many. */
size_t events_between(int rank, int peer, struct sim_event *events, size_t capacity);

/* The first event marked as a fault, or null. */
const struct sim_event *events_first_fault(void);

void events_start(void);
uint64_t events_digest(void);
uint64_t events_count(void);

#endif
