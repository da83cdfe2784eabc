/* A libfabric endpoint on one rail. Posts return 0, -EAGAIN or another error. */
#ifndef RAILYARD_CORE_FABRIC_PORT_H
#define RAILYARD_CORE_FABRIC_PORT_H

#include "core/fabric/address_vector.h"
#include "core/fabric/region.h"
#include "core/fabric/tcp_hang_up.h"
#include "core/fabric/worker.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

struct port {
    struct fid_ep *handle; /* NULL while closed */
    struct nic *nic;
    unsigned rail;
    struct domain *serves; /* whose regions are bound to it, or NULL */
    struct address address;
    struct address_vector vector;
    bool places_in_order, emulates_writes;
    bool reaches_device; /* without calling CUDA, which can deadlock against NCCL's kernels */
    size_t send_max;
    size_t send_depth;
    struct port_sockets sockets; /* on tcp */
};

/* Local memory for an operation. `region` may be NULL where the provider needs no descriptors. */
struct span {
    void *start;
    size_t size;
    struct region *region;
};

struct remote_span {
    uint64_t address;
    uint64_t key;
};

/* A NIC that has a worker belongs to the port, and closes with it.
 * `traffic_class` is libfabric's, for what the port sends. */
int port_open(struct port *port, struct nic *nic, unsigned rail, uint32_t traffic_class,
              struct cause *cause);
/* Lets peers reach the domain's regions through this port, where the provider must be told. */
int port_serve_regions(struct port *port, struct domain *domain, struct cause *cause);
/* Stops every operation on the port. Drain the NIC before reusing their contexts. */
void port_close(struct port *port);
/* The same, but its addresses stay valid until port_close. Post nothing more. */
void port_stop(struct port *port);

static inline void *port_descriptor(const struct port *port, struct span span)
{
    return span.region ? span.region->descriptors[port->rail] : NULL;
}

static inline int port_inject(struct port *port, const struct destination *to, const void *data,
                              size_t size)
{
    return (int)fi_inject(port->handle, data, size, to->index);
}

static inline int port_send(struct port *port, const struct destination *to, struct span data,
                            struct operation *operation)
{
    return (int)fi_send(port->handle, data.start, data.size, port_descriptor(port, data), to->index,
                        operation);
}

static inline int port_receive(struct port *port, struct span into, struct operation *operation)
{
    return (int)fi_recv(port->handle, into.start, into.size, port_descriptor(port, into),
                        FI_ADDR_UNSPEC, operation);
}

static inline int port_send_tagged(struct port *port, const struct destination *to,
                                   struct span data, uint64_t tag, struct operation *operation)
{
    return (int)fi_tsend(port->handle, data.start, data.size, port_descriptor(port, data),
                         to->index, tag, nic_long_context(port->nic, operation));
}

static inline int port_receive_tagged(struct port *port, struct span into, uint64_t tag,
                                      struct operation *operation)
{
    return (int)fi_trecv(port->handle, into.start, into.size, port_descriptor(port, into),
                         FI_ADDR_UNSPEC, tag, 0, nic_long_context(port->nic, operation));
}

/* Completes only once the target can see the bytes. With `completion_data`, it is told. */
static inline int port_write_visibly(struct port *port, const struct destination *to,
                                     struct span data, struct remote_span target,
                                     const uint64_t *completion_data, struct operation *operation)
{
    struct iovec local = {data.start, data.size};
    struct fi_rma_iov remote = {target.address, data.size, target.key};
    void *descriptor = port_descriptor(port, data);
    struct fi_msg_rma message = {&local,
                                 &descriptor,
                                 1,
                                 to->index,
                                 &remote,
                                 1,
                                 nic_long_context(port->nic, operation),
                                 completion_data ? *completion_data : 0};
    return (int)fi_writemsg(port->handle, &message,
                            FI_DELIVERY_COMPLETE | FI_COMPLETION |
                                (completion_data ? FI_REMOTE_CQ_DATA : 0));
}

static inline int port_write(struct port *port, const struct destination *to, struct span data,
                             struct remote_span target, uint64_t completion_data,
                             struct operation *operation)
{
    if (port->nic->worker) {
        struct write_order order = {port->handle,   data.start, data.size,       to->index,
                                    target.address, target.key, completion_data, operation};
        return worker_write(port->nic->worker, &order, to->accepts);
    }
    /* The provider refuses that kind until it has heard from the peer. */
    if (port->nic->provider->assumes_reads && !to->accepts)
        return port_write_visibly(port, to, data, target, &completion_data, operation);
    return (int)fi_writedata(port->handle, data.start, data.size, port_descriptor(port, data),
                             completion_data, to->index, target.address, target.key,
                             nic_long_context(port->nic, operation));
}

static inline int port_write_plain(struct port *port, const struct destination *to,
                                   struct span data, struct remote_span target,
                                   struct operation *operation)
{
    return port_write_visibly(port, to, data, target, NULL, operation);
}

static inline int port_read(struct port *port, const struct destination *from, struct span into,
                            struct remote_span source, struct operation *operation)
{
    return (int)fi_read(port->handle, into.start, into.size, port_descriptor(port, into),
                        from->index, source.address, source.key, operation);
}

#endif
