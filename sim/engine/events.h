/* The record of a run: its digest, and the last events between each pair of ranks. */
#ifndef RAILYARD_SIM_EVENTS_H
#define RAILYARD_SIM_EVENTS_H

#include "sim/sim.h"

/* Stamps the event with the time and adds it to the digest, so it must hold no address. Write it as
 * sim_record(&(struct sim_event){.what = "write posted", .rank = 0, .peer = 1, ...}). */
void sim_record(const struct sim_event *event);

enum {
    RECENT_EVENTS = 8
};

struct recent_events {
    struct sim_event events[RECENT_EVENTS]; /* the last before the latest mark, oldest first */
    size_t count;
    uint64_t later; /* how many have come since */
    struct sim_event last;
};

/* Progress has stopped: keeps the events up to now from being pushed out by keep-alives. */
void events_mark(void);
/* A negative peer means any. */
struct recent_events events_between(int rank, int peer);

/* The first event marked as a fault, or null. */
const struct sim_event *events_first_fault(void);

void events_start(void);
uint64_t events_digest(void);
uint64_t events_count(void);

#endif
