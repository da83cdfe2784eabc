/* Reads and writes that a peer's NICs serve without its processor, striped over the rails.
 *
 * Each rail has an origin port, where our accesses start, and a target port, where those of peers
 * end. EFA wants a target to know the origin's NIC, which it does from their session.
 *
 * Nothing is repeated here. An access that fails says so, once none of its stripes is left with the
 * provider. A failed write may still be on its way, so before those bytes are written again the
 * client must have the peer *seal* the ports that it was sent to, which closes them. */
#ifndef RAILYARD_CORE_ENDPOINT_DIRECT_H
#define RAILYARD_CORE_ENDPOINT_DIRECT_H

#include "core/endpoint/connection.h"

/* How peers reach a range. Keys hold only with their ports, so the two travel together. */
struct exposure {
    uint64_t address;
    uint64_t on_device;
    uint64_t keys[RAILS_MAX]; /* REGION_NO_KEY where a rail does not reach it */
    struct address ports[RAILS_MAX];
};

struct direct {
    struct endpoint *endpoint; /* NULL unless it is open */
    /* Runs as a handler does. Every exposure is out of date, and every seal is made. */
    void (*changed)(struct direct *direct);
    struct direct_rail {
        struct rx_port origin, target;
        struct list flying; /* stripes */
        unsigned posted;
    } rails[RAILS_MAX];
    struct list pending, busy;             /* routes */
    unsigned to_reset, to_seal, to_expose; /* rails, as masks */
    bool exposes;
    uint64_t swept_at;
    struct pool stripes;
    struct buffer *sink; /* for reads that only flush */
};

/* One connection's accesses. */
struct direct_route {
    struct direct *direct;
    struct connection *connection;
    struct list of_pending, of_busy;
    struct list queued;
    unsigned next_rail;
    struct direct_path {
        struct list flying;
        size_t bytes;
        unsigned failures; /* in a row */
        uint64_t barred_until;
    } paths[RAILS_MAX];
};

struct direct_access {
    /* The client's part. */
    struct direct_route *route;
    bool writes;
    struct span local;
    struct exposure remote; /* with the address of the first byte */
    /* Runs as a handler does. Without an error, even a kernel would see the bytes. */
    void (*finished)(struct direct_access *access);

    int error;
    unsigned unsealed; /* rails on which a write has failed */
    size_t moved;

    struct list of_queue;
    size_t started;
    unsigned posted;
    unsigned unflushed; /* rails that have carried bytes into GPU memory */
};

/* Only if the provider has `direct_access`. Ports open on first need. */
void direct_open(struct direct *direct, struct endpoint *endpoint,
                 void (*changed)(struct direct *));
/* Fails what is unfinished. Afterwards no NIC reads or writes for anybody. Not for a handler. */
void direct_close(struct direct *direct);

/* `region` has REGION_WINDOW access. */
struct exposure direct_expose(struct direct *direct, struct region *region);
/* Has the target port of that rail closed, if it is the one at `port`. `changed` follows unless
 * direct_is_sealed. */
void direct_seal(struct direct *direct, unsigned rail, const struct address *port);

static inline bool direct_is_sealed(const struct direct *direct)
{
    return !direct->to_seal;
}

/* The connection must outlive its accesses. */
void direct_route_init(struct direct_route *route, struct direct *direct,
                       struct connection *connection);
/* The rails that an access could take now, as a mask. */
unsigned direct_rails(const struct direct_route *route, const struct exposure *remote);
void direct_start(struct direct_access *access);

/* For core/endpoint. */
void direct_serve(struct direct *direct);
void direct_tick(struct direct *direct);
void direct_close_rail(struct direct *direct, unsigned rail);

#endif
