/* A connection, from listen to close. A rank may hold either end, both, or neither. */
#ifndef RAILYARD_CONFORMANCE_LINK_H
#define RAILYARD_CONFORMANCE_LINK_H

#include "conformance/driver/driver.h"

struct end {
    struct driven_link *link;
    struct driver *driver;
    bool local, sends;
    int peer, device;
    void *comm;
    uint64_t next_number;              /* of the messages on this connection */
    uint32_t connect_id, last_done_id; /* in a scenario */

    /* The first error, for a tolerant driver. */
    ncclResult_t error;
    const char *failed_call;
};

struct driven_link {
    struct driver *driver;
    int id; /* the same on every rank */
    void *context;
    struct end send, receive;
    void *listener;
    void *handle; /* the sender's copy */

    struct case_region *regions;
    struct owned *owned;
    struct driven_link *next;
};

struct driven_link *link_new(struct driver *driver, int from, int to);
/* The receiver listens, and the sender gets a copy of the handle. */
void link_listen(struct driven_link *link);
/* One call of connect or accept, if this end still needs it. True if it needs no more. */
bool end_poll(struct end *end);
/* Gives up after so long. */
bool end_poll_for(struct end *end, uint64_t ns);
/* end_poll of all, the connects first. Each round starts with a different connection. */
bool links_poll(struct driven_link *const *links, size_t count, size_t round);
/* Polls until each local end has its comm or an error, and then waits for the other ranks. */
void links_establish(struct driven_link *const *links, size_t count);
/* All of the above. */
struct driven_link *link_open(struct driver *driver, int from, int to);

/* From rank 0 to rank 1. The fault starts once they are connected, which is FAULT-1's to try. */
struct driven_link *link_open_then_inject(struct driver *driver, const char *fault);

/* The local end of a connection between two ranks. */
struct end *link_end(struct driven_link *link);
bool link_failed(const struct driven_link *link);
/* Zeroed memory that lasts until the connection is closed. */
void *link_alloc(struct driven_link *link, size_t size);
/* Frees that memory early, and with it every flow and region. They must have been released. */
void link_free_allocations(struct driven_link *link);

/* Adds a call on this end to the scenario, after those that it has seen finish. Gives its id. */
uint32_t end_record(struct end *end, struct trial_call call);
void end_record_done(struct end *end, uint32_t id);

/* Whether the call succeeded. If not, only a tolerant driver returns. */
bool end_check(struct end *end, ncclResult_t result, const char *call);

void link_close_listener(struct driven_link *link);
/* NCCL's sequence for destroy and abort alike: deregister, free, close. */
void end_close(struct end *end);
/* Closes what is still open, and frees the link. */
void link_destroy(struct driven_link *link);
/* Leaves what is open to the plugin, as an abort may. */
void link_abandon(struct driven_link *link);

#endif
