#include "core/endpoint/control/rx_port.h"

#include "core/base/clock.h"
#include "core/base/numbers.h"
#include "core/endpoint/endpoint.h"
#include "core/fabric/tcp_hang_up.h"

#include <stdlib.h>

enum {
    FAILURES_MAX = 8
};

#define FAILING_TIME (400 * MILLISECOND)

struct rx_buffer {
    struct operation operation;
    struct rx_port *rx;
    struct list unposted;
    void *data;
};

static void note_failure(struct rx_port *rx, int error)
{
    rx->error = error;
    if (rx->failures++ == 0)
        rx->failing_since = rx->endpoint->now;
}

/* A message that is too long, or is cut off by its sender's death, says nothing of our NIC. */
static bool is_senders_fault(int error)
{
    return error == -FI_ETRUNC || error == -EMSGSIZE || error == -ECANCELED ||
           error == -ECONNRESET || error == -ENOTCONN;
}

static bool post(struct rx_buffer *buffer)
{
    struct rx_port *rx = buffer->rx;
    struct span space = {buffer->data, rx->supply.size, rx->slab.region};
    int error = port_receive(&rx->port, space, &buffer->operation);
    if (!error)
        return true;
    list_append(&rx->unposted, &buffer->unposted);
    if (error == -EAGAIN)
        rx->endpoint->chores = true;
    else
        note_failure(rx, error);
    return false;
}

/* A port may get the tcp address of a process that has just died. Left unanswered, that one's peers
 * would take it for paused. The pong uses the ping's own connection, so it leaves at once. */
static void answer_stray_ping(struct rx_port *rx, const struct probe_frame *ping, size_t size)
{
    struct destination *pinger;
    struct cause ignored;
    if (!wire_header(ping, size) || ping->header.kind != FRAME_PING || size < sizeof *ping ||
        !rx_port_is_open(rx) ||
        address_book_acquire(&rx->port.book, &ping->reply_to, &pinger, &ignored) != 0)
        return;
    struct probe_frame pong = wire_disown(ping, rx->endpoint->identity);
    if (DISOWNAL_SIZE <= rx->port.nic->provider->inject_size)
        port_inject(&rx->port, pinger, &pong, DISOWNAL_SIZE);
    address_book_release(&rx->port.book, pinger);
}

/* The sender of a frame that is lost here finds out by asking. */
static void arrived(struct operation *operation, int error, size_t size)
{
    struct rx_buffer *buffer = owner_of(operation, struct rx_buffer, operation);
    struct rx_port *rx = buffer->rx;
    if (!error && size <= rx->supply.size) {
        rx->failures = 0;
        if (rx->supply.received)
            rx->supply.received(rx->endpoint, rx->port.rail, buffer->data, size);
        else
            answer_stray_ping(rx, buffer->data, size);
    } else if (error && !is_senders_fault(error)) {
        note_failure(rx, error);
    }
    if (rx_port_is_open(rx))
        post(buffer);
}

void rx_port_refill(struct rx_port *rx)
{
    if (!rx->buffers || !rx_port_is_open(rx))
        return;
    for (struct rx_buffer *buffer;
         (buffer = list_first(&rx->unposted, struct rx_buffer, unposted));) {
        list_remove(&buffer->unposted);
        if (!post(buffer))
            return;
    }
}

int rx_port_tick(struct rx_port *rx)
{
    int error = rx->error;
    if (!error)
        return 0;
    rx->error = 0;
    rx_port_refill(rx);
    bool lasting = rx->endpoint->now - rx->failing_since >= FAILING_TIME;
    return lasting && rx->failures >= FAILURES_MAX ? error : 0;
}

static int supply_receives(struct rx_port *rx, struct cause *cause)
{
    struct domain *domain = &rx->endpoint->domain;
    size_t count = smaller(rx->supply.count, rx->port.nic->info->rx_attr->size);
    struct rx_buffer *buffers = calloc(count, sizeof *buffers);
    if (!buffers)
        return cause_no_memory(cause);
    int error = slab_open(&rx->slab, domain, count * rx->supply.size, cause);
    if (!error && !(region_rails(domain, rx->slab.region) & 1U << rx->port.rail)) {
        error = cause_set(cause, -EIO, "%s", domain->refusal.text);
        slab_close(&rx->slab, domain);
    }
    if (error) {
        free(buffers);
        return error;
    }

    rx->buffers = buffers;
    list_init(&rx->unposted);
    for (size_t i = 0; i < count; i++) {
        buffers[i].operation.complete = arrived;
        buffers[i].rx = rx;
        buffers[i].data = (char *)rx->slab.start + i * rx->supply.size;
        list_append(&rx->unposted, &buffers[i].unposted);
    }
    rx_port_refill(rx);
    return 0;
}

int rx_port_open(struct rx_port *rx, struct endpoint *endpoint, unsigned rail,
                 struct rx_supply supply, struct cause *cause)
{
    /* An EFA address has a random part, so no stray ping can come there. */
    if (supply.count == 0 && !endpoint->network->provider.is_efa)
        supply = (struct rx_supply){1, PING_SIZE_MAX, NULL};
    *rx = (struct rx_port){.endpoint = endpoint, .supply = supply};
    int error = port_open(&rx->port, domain_nic(&endpoint->domain, rail), rail, cause);
    if (!error && supply.count > 0)
        error = supply_receives(rx, cause);
    if (error)
        port_close(&rx->port);
    return error;
}

static void free_receives(struct rx_port *rx)
{
    if (!rx->buffers)
        return;
    slab_close(&rx->slab, &rx->endpoint->domain);
    free(rx->buffers);
    rx->buffers = NULL;
    rx->error = 0;
}

void rx_port_close(struct rx_port *rx)
{
    if (!rx_port_is_open(rx))
        return;
    tcp_hang_up(&rx->port);
    port_stop(&rx->port);
    nic_drain(rx->port.nic);
    rx_port_abandon(rx);
}

void rx_port_abandon(struct rx_port *rx)
{
    port_close(&rx->port);
    free_receives(rx);
}
