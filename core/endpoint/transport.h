/* What a transport adds to the base endpoint: how the stripes of a transfer reach their landing. */
#ifndef RAILYARD_CORE_ENDPOINT_TRANSPORT_H
#define RAILYARD_CORE_ENDPOINT_TRANSPORT_H

#include "core/endpoint/transfer.h"

struct transport {
    const char *name;
    uint8_t wire_id;
    enum provider_feature feature;
    unsigned rails_max;
    size_t connection_state_size; /* zeroed, at connection->transport_state */

    int (*open)(const struct network *network, unsigned device, struct endpoint **endpoint,
                struct cause *cause);
    void (*close)(struct endpoint *endpoint);
    /* Posts a stripe on its rail's outbound lane. */
    int (*post)(struct stripe *stripe, struct port *port, const struct destination *to);

    /* The others may be NULL. */

    /* Shares `size` bytes among the `usable` rails. Without it, one rail takes all. */
    void (*divide)(struct connection *connection, size_t size, unsigned usable,
                   size_t shares[RAILS_MAX]);
    /* The provider has finished a stripe. */
    void (*sent)(const struct stripe *stripe);
    /* Gets the endpoint as its context. */
    nic_write_handler *written;
    /* A record from RECORD_TRANSPORT up; false if it is malformed. */
    bool (*record)(struct connection *connection, unsigned type, const void *body, size_t size);
    /* Runs when endpoint->chores was set. */
    void (*chore)(struct endpoint *endpoint);
    /* An inbound lane has closed, with whatever was posted on it. */
    void (*lane_closed)(struct endpoint *endpoint, unsigned rail);
};

/* Linked in from transports/. Best first; ends with NULL. */
extern const struct transport *const transport_table[];

#endif
