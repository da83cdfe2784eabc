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
    struct region *region;
};

struct rx_batch {
    struct slab slab;
    struct rx_buffer buffers[];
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
    struct span space = {buffer->data, rx->supply.size, buffer->region};
    nic_hold(rx->port.nic);
    int error = port_receive(&rx->port, space, &buffer->operation);
    nic_release(rx->port.nic);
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
        address_vector_acquire(&rx->port.vector, &ping->reply_to, &pinger, &ignored) != 0)
        return;
    struct probe_frame pong = wire_disown(ping, rx->endpoint->identity);
    nic_hold(rx->port.nic);
    if (DISOWNAL_SIZE <= rx->port.nic->provider->inject_size)
        port_inject(&rx->port, pinger, &pong, DISOWNAL_SIZE);
    nic_release(rx->port.nic);
    address_vector_release(&rx->port.vector, pinger);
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
    if (!rx_port_is_open(rx))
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

/* Brings their number to `wanted`, or as near as the queue allows. */
static int add_receives(struct rx_port *rx, size_t wanted, struct cause *cause)
{
    struct domain *domain = &rx->endpoint->domain;
    size_t count = smaller(wanted, rx->port.nic->info->rx_attr->size) - rx->count;
    if (count == 0)
        return 0;
    struct rx_batch *batch = calloc(1, sizeof *batch + count * sizeof *batch->buffers);
    if (!batch)
        return cause_no_memory(cause);
    struct slab *slab = &batch->slab;
    int error = slab_open(slab, domain, count * rx->supply.size, true, cause);
    if (!error && !(region_rails(domain, slab->region) & 1U << rx->port.rail)) {
        error = cause_set(cause, -EIO, "%s", domain->refusal.text);
        slab_close(slab, domain);
    }
    if (error) {
        free(batch);
        return error;
    }

    list_append(&rx->batches, &slab->node);
    rx->count += count;
    for (size_t i = 0; i < count; i++) {
        struct rx_buffer *buffer = &batch->buffers[i];
        buffer->operation.complete = arrived;
        buffer->rx = rx;
        buffer->data = (char *)slab->start + i * rx->supply.size;
        buffer->region = slab->region;
        list_append(&rx->unposted, &buffer->unposted);
    }
    rx_port_refill(rx);
    return 0;
}

bool rx_port_reserve(struct rx_port *rx, size_t count)
{
    struct cause ignored;
    if (count > rx->count)
        add_receives(rx, larger(count, 2 * rx->count), &ignored);
    return count <= rx->count;
}

static void close_port(struct rx_port *rx)
{
    port_close(&rx->port);
    if (rx->supply.in_annex)
        domain_close_annex(&rx->endpoint->domain, rx->port.rail);
}

int rx_port_open(struct rx_port *rx, struct endpoint *endpoint, unsigned rail,
                 struct rx_supply supply, struct cause *cause)
{
    struct nic *nic = supply.own_nic ?: domain_nic(&endpoint->domain, rail);
    /* Other providers have no such class, or keep it for those with a right to it. */
    uint32_t traffic_class = supply.for_bulk                      ? endpoint->traffic_class
                             : endpoint->network->provider.is_efa ? FI_TC_LOW_LATENCY
                                                                  : FI_TC_UNSPEC;
    /* An EFA address has a random part, so no stray ping can come there. */
    if (supply.count == 0 && !endpoint->network->provider.is_efa)
        supply = (struct rx_supply){1, PING_SIZE_MAX, NULL};
    *rx = (struct rx_port){.endpoint = endpoint, .supply = supply};
    list_init(&rx->batches);
    list_init(&rx->unposted);
    int error = supply.in_annex ? domain_open_annex(&endpoint->domain, rail, &nic, cause) : 0;
    if (error)
        return error;
    error = port_open(&rx->port, nic, rail, traffic_class, cause)
                ?: add_receives(rx, supply.count, cause);
    if (error)
        close_port(rx);
    return error;
}

static void free_receives(struct rx_port *rx)
{
    if (rx->count == 0)
        return;
    list_for_each_safe (batch, &rx->batches, struct rx_batch, slab.node) {
        slab_close(&batch->slab, &rx->endpoint->domain);
        free(batch);
    }
    rx->count = 0;
    rx->error = 0;
}

void rx_port_close(struct rx_port *rx)
{
    if (!rx_port_is_open(rx))
        return;
    if (rx->port.nic->worker)
        worker_stop(rx->port.nic->worker);
    tcp_hang_up(&rx->port);
    port_stop(&rx->port);
    if (!rx->supply.in_annex)
        nic_drain(rx->port.nic);
    rx_port_abandon(rx);
}

void rx_port_abandon(struct rx_port *rx)
{
    close_port(rx);
    free_receives(rx);
}
