/* Keeps a port supplied with receive buffers. */
#ifndef RAILYARD_CORE_ENDPOINT_RX_POOL_H
#define RAILYARD_CORE_ENDPOINT_RX_POOL_H

#include "core/endpoint/buffer.h"
#include "core/fabric/port.h"

struct endpoint;
struct rx_buffer;

/* `data` is posted again as soon as the handler returns. */
typedef void rx_handler(struct endpoint *endpoint, unsigned rail, const void *data, size_t size);

struct rx_pool {
    struct endpoint *endpoint;
    struct port *port;
    rx_handler *received; /* may be NULL */
    struct rx_buffer *buffers;
    size_t buffer_size;
    struct slab slab;
    struct list unposted;
};

int rx_pool_open(struct rx_pool *pool, struct endpoint *endpoint, struct port *port, size_t count,
                 size_t buffer_size, rx_handler *received, struct cause *cause);
/* After the port has closed. Harmless on a zeroed pool. */
void rx_pool_close(struct rx_pool *pool);
/* Posts what the provider refused before, and asks for a chore if it refuses again. */
void rx_pool_refill(struct rx_pool *pool);

#endif
