#include "core/endpoint/rx_pool.h"

#include "core/base/numbers.h"
#include "core/endpoint/endpoint.h"

#include <stdlib.h>

struct rx_buffer {
    struct operation operation;
    struct rx_pool *pool;
    struct list unposted;
    void *data;
};

static bool post(struct rx_buffer *buffer)
{
    struct rx_pool *pool = buffer->pool;
    struct span space = {buffer->data, pool->buffer_size, pool->slab.region};
    if (port_receive(pool->port, space, &buffer->operation) == 0)
        return true;
    list_append(&pool->unposted, &buffer->unposted);
    pool->endpoint->chores = true;
    return false;
}

/* An error here is a frame too long or cut off. Its sender finds out from the missing answer. */
static void arrived(struct operation *operation, int error, size_t size)
{
    struct rx_buffer *buffer = owner_of(operation, struct rx_buffer, operation);
    struct rx_pool *pool = buffer->pool;
    if (!error && pool->received && size <= pool->buffer_size)
        pool->received(pool->endpoint, pool->port->rail, buffer->data, size);
    if (pool->port->handle)
        post(buffer);
}

void rx_pool_refill(struct rx_pool *pool)
{
    if (!pool->buffers || !pool->port->handle)
        return;
    for (struct rx_buffer *buffer;
         (buffer = list_first(&pool->unposted, struct rx_buffer, unposted));) {
        list_remove(&buffer->unposted);
        if (!post(buffer))
            return;
    }
}

int rx_pool_open(struct rx_pool *pool, struct endpoint *endpoint, struct port *port, size_t count,
                 size_t buffer_size, rx_handler *received, struct cause *cause)
{
    count = smaller(count, port->nic->info->rx_attr->size);
    struct rx_buffer *buffers = calloc(count, sizeof *buffers);
    if (!buffers)
        return cause_no_memory(cause);
    *pool = (struct rx_pool){
        .endpoint = endpoint, .port = port, .received = received, .buffer_size = buffer_size};
    int error = slab_open(&pool->slab, &endpoint->domain, count * buffer_size, cause);
    if (error) {
        free(buffers);
        return error;
    }

    pool->buffers = buffers;
    list_init(&pool->unposted);
    for (size_t i = 0; i < count; i++) {
        buffers[i].operation.complete = arrived;
        buffers[i].pool = pool;
        buffers[i].data = (char *)pool->slab.start + i * buffer_size;
        list_append(&pool->unposted, &buffers[i].unposted);
    }
    rx_pool_refill(pool);
    return 0;
}

void rx_pool_close(struct rx_pool *pool)
{
    if (!pool->buffers)
        return;
    slab_close(&pool->slab, &pool->endpoint->domain);
    free(pool->buffers);
    pool->buffers = NULL;
}
