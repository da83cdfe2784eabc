/* Lanes are the ports that touch the client's memory: one inbound and one outbound on each rail,
 * opened on first need and shared by all connections.
 *
 * Closing a port is the only way that every provider offers to stop an operation, so it serves as
 * the fence, both for an abort and for a dead rail. The connections that shared the lane then agree
 * with their peers on what was lost, and carry on over a new one:
 *
 *   sender (outlet)                      receiver (inlet)
 *   LANE_OPEN   ------------------------> opens its lane
 *               <------------------------ LANE_READY
 *   stripes ...
 *   LANE_FENCE  (on an error) ----------> closes its lane; also when a connection aborts
 *               <------------------------ LANE_FENCED: unfinished landings forget this rail
 *   sends that rail's unconfirmed stripes again, on any rail
 */
#ifndef RAILYARD_CORE_ENDPOINT_LANE_H
#define RAILYARD_CORE_ENDPOINT_LANE_H

#include "core/endpoint/rx_pool.h"
#include "core/endpoint/wire.h"

struct connection;

struct lane {
    struct port port;
    struct rx_pool rx; /* for writes that consume a receive, or else for stray pings */
    struct list users; /* inlets or outlets */
    size_t posted_bytes;
    bool fence_due;
};

/* One connection's use of an inbound lane. */
struct inlet {
    struct connection *connection;
    struct list of_lane;
    struct destination *sender; /* NULL while it does not use the lane */
    bool fence_asked;
    bool offered; /* `offer` waits for an answer */
    struct lane_offer offer;
};

/* One connection's use of an outbound lane. */
struct outlet {
    struct connection *connection;
    unsigned rail;
    enum {
        OUTLET_CLOSED,
        OUTLET_OPENING,
        OUTLET_READY,
        OUTLET_FENCING, /* waits for LANE_FENCED */
        OUTLET_FENCED,  /* waits for its own operations to come back */
    } state;
    uint32_t attempt;
    struct list of_lane;
    struct destination *receiver;
    struct list queued; /* stripes to post */
    struct list flying; /* stripes posted or sent, of unfinished transfers */
    unsigned posted;
    size_t backlog; /* bytes queued or posted */
    int error;      /* that led to the fence */
    uint64_t fenced_at;
};

void lane_init(struct lane *lane);
int lane_ensure_open(struct lane *lane, struct endpoint *endpoint, unsigned rail, bool inbound,
                     struct cause *cause);
/* Afterwards no completion of the lane is left. Dispatches others, so never call it in a handler.
 */
void lane_close(struct lane *lane);

#endif
