/* Common kinds of traffic, and ways to run it: to the end, for a while, or until an error. */
#ifndef RAILYARD_CONFORMANCE_TRAFFIC_H
#define RAILYARD_CONFORMANCE_TRAFFIC_H

#include "conformance/driver/flow.h"

#define SMALL ((size_t)64)      /* eager wherever there is an eager path */
#define MEDIUM (20 * KIB)       /* above the eager limits known */
#define LARGE (300 * KIB + 128) /* striped wherever there are stripes */

/* `count` messages of one size, in buffers of that size. */
struct flow *flow_uniform(struct driven_link *link, size_t count, size_t size);
/* Empty, small, medium and now and then large messages, in buffers with room to spare. */
struct flow *flow_mixed(struct driven_link *link, size_t count);
/* Receives of 1 to maxRecvs buffers with `size` or fewer bytes each, sent in shuffled order. */
struct flow *flow_grouped(struct driven_link *link, size_t receives, size_t size);
void flow_use_gpu(struct flow *flow);

/* One round over all, which idles if nothing moved. False once all are over. */
bool flows_pump(struct flow *const *flows, size_t count);
/* Until this rank's part is over. No call follows the last request's end. */
void flows_drain(struct flow *const *flows, size_t count);
/* The same, then waits for the other ranks and releases the flows' memory. */
void flows_run(struct flow *const *flows, size_t count);
void flow_run(struct flow *flow);
/* For at most so long. Says whether this rank's part is over. */
bool flows_run_for(struct flow *const *flows, size_t count, uint64_t ns);
bool flow_run_for(struct flow *flow, uint64_t ns);
/* A few messages of each kind, to show that a connection works. */
void link_exercise(struct driven_link *link);

/*
 * For a tolerant driver. An error at one rank makes the others stop too, as an abort would. Both
 * say whether any rank had an error or died.
 */
bool links_establish_or_abort(struct driven_link *const *links, size_t count);
bool flows_drain_or_abort(struct flow *const *flows, size_t count);
/* Connects, and sends each kind of message from each kind of memory. False after an error. */
bool link_carry_everything(struct driven_link *link);

/* A whole case. Each round connects and sends, and the fault strikes one end a step later. */
void strike_each_step(struct rank *rank, const struct trial *trial, const char *fault,
                      size_t sends);

#endif
