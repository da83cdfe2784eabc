/* Lanes are the ports that touch the client's memory: one inbound and one outbound on each rail,
 * opened on first need and shared by all peers.
 *
 * Closing a port is the only way that every provider offers to stop an operation. So a lane is
 * reset, by closing it, both for an abort and for a dead rail. The peers that shared it then agree
 * on what was lost, and carry on over a new one:
 *
 *   sender (outlet)                      receiver (inlet)
 *   LANE_OPEN   ------------------------> opens its lane
 *               <------------------------ LANE_READY, or LANE_REFUSED
 *   stripes ...
 *   LANE_QUERY  (a stripe is old) ------> counts what it has of that transfer
 *               <------------------------ LANE_REPORT
 *   LANE_RESET  (an error, or a loss) --> closes its lane; also when a connection aborts
 *               <------------------------ LANE_RESET_DONE: unfinished landings forget this rail
 *   sends that rail's unconfirmed stripes again, on any rail
 */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_LANE_H
#define RAILYARD_CORE_ENDPOINT_BULK_LANE_H

#include "core/base/clock.h"
#include "core/endpoint/control/rx_port.h"
#include "core/endpoint/wire.h"

/* How long operations get to come back by themselves before their lane is closed under them. */
#define SETTLE_TIME (200 * MILLISECOND)

/* EFA does not promise that closing a port waits for a write that the NIC has begun to place. What
 * is left of one has only the PCIe bus to cross, which takes microseconds. */
#define PLACEMENT_TIME MILLISECOND

struct endpoint;
struct peer;

struct lane {
    struct rx_port rx;
    struct list users; /* inlets or outlets */
    unsigned posted;   /* outbound: stripes that the provider holds */
    size_t posted_bytes;
    /* Inbound: reads that flush what has landed, and their target. */
    struct list reads;
    struct destination *self;
    bool reset_due; /* or under way */
};

/* One peer's use of an inbound lane. */
struct inlet {
    struct peer *peer;
    struct list of_lane;
    struct destination *sender; /* NULL while it does not use the lane */
    bool reset_asked;
    bool offered; /* `offer` waits for an answer */
    struct rail_address offer;
};

/* What the receiver has said of an outlet's oldest stripe. */
struct inquiry {
    bool asking;
    uint32_t stripe;     /* its number */
    size_t size;         /* of its transfer's longest */
    size_t backlog;      /* the most that the lane has held meanwhile */
    size_t overtaken_by; /* bytes of later stripes that have arrived */
    uint32_t arrived;    /* of its transfer, by the last report */
    uint32_t struck_in;
    unsigned strikes; /* reports in a row that showed no progress */
    uint64_t asked_at;
};

/* One peer's use of an outbound lane. */
struct outlet {
    struct peer *peer;
    unsigned rail;
    enum {
        OUTLET_CLOSED,
        OUTLET_OPENING,
        OUTLET_READY,
        OUTLET_RESETTING, /* waits for LANE_RESET_DONE */
        OUTLET_SETTLING,  /* waits for its own operations to come back */
    } state;
    uint32_t attempt;
    struct list of_lane;
    struct destination *receiver;
    struct list queued; /* stripes to post */
    struct list flying; /* stripes posted or sent, of unfinished transfers */
    bool keys_changed;  /* since the queued stripes were given this rail */
    unsigned posted;
    size_t backlog; /* bytes queued or posted */
    uint32_t next_stripe;
    int error;         /* that led to the reset */
    unsigned failures; /* resets for its own errors, since a transfer last got through */
    uint64_t settling_since;
    struct inquiry inquiry;
};

void lane_init(struct lane *lane);
int lane_ensure_open(struct lane *lane, struct endpoint *endpoint, unsigned rail, bool inbound,
                     struct cause *cause);

static inline struct worker *lane_worker(const struct lane *lane)
{
    return rx_port_is_open(&lane->rx) ? lane->rx.port.nic->worker : NULL;
}

/* Bulk data may come in soon. */
void lanes_expect(struct endpoint *endpoint);

#endif
