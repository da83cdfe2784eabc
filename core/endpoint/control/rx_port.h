/* A port that is kept supplied with receive buffers. Every port of an endpoint is one. */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_RX_PORT_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_RX_PORT_H

#include "core/endpoint/control/buffer.h"
#include "core/fabric/port.h"

struct endpoint;

/* `data` is posted again as soon as the handler returns. */
typedef void rx_handler(struct endpoint *endpoint, unsigned rail, const void *data, size_t size);

struct rx_supply {
    size_t count, size;
    rx_handler *received; /* NULL if only writes consume the receives */
    struct nic *own_nic;  /* a worker's, or NULL for the rail's */
    bool for_bulk;
    bool in_annex;
};

struct rx_port {
    struct port port;
    struct endpoint *endpoint;
    struct rx_supply supply;
    size_t count;
    struct list batches, unposted;
    int error;         /* of a receive, since the last tick */
    unsigned failures; /* since one last succeeded */
    uint64_t failing_since;
};

/* A zeroed `supply` is for a port that expects no message. */
int rx_port_open(struct rx_port *rx, struct endpoint *endpoint, unsigned rail,
                 struct rx_supply supply, struct cause *cause);
/* Afterwards no completion of the port is left. Dispatches others, so never call it in a handler.
 * Harmless on a port that is not open. */
void rx_port_close(struct rx_port *rx);
/* The same for a NIC that will not be polled again. */
void rx_port_abandon(struct rx_port *rx);
/* Adds receives until there are at least `count`. False without memory, or past the queue's size.
 */
bool rx_port_reserve(struct rx_port *rx, size_t count);
/* Posts what the provider refused before, and asks for a chore if it refuses again. */
void rx_port_refill(struct rx_port *rx);
/* Retries after errors. Returns the error once receives have done nothing but fail for a while. */
int rx_port_tick(struct rx_port *rx);

static inline bool rx_port_is_open(const struct rx_port *rx)
{
    return rx->port.handle != NULL;
}

#endif
