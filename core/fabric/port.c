#include "core/fabric/port.h"

#include "core/base/descriptors.h"
#include "core/base/numbers.h"
#include "core/fabric/newer_api.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRIES_MAX = 8
};

static int set_option(struct port *port, int option, bool value)
{
    return fi_setopt(&port->handle->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

static void set_options(struct port *port)
{
    const struct provider *provider = port->nic->provider;
    if (provider->device_memory) {
        /* A library from before the option does not know it, and makes no such calls. */
        int error = set_option(port, OPTION_CUDA_API_PERMITTED, false);
        port->reaches_device = error == 0 || error == -FI_ENOPROTOOPT;
    }
    if (!provider->is_efa)
        return;
    /* Shared memory would bypass the NIC, and with it the order of placement and the flush. */
    set_option(port, OPTION_SHARED_MEMORY_PERMITTED, false);
    size_t size = sizeof port->emulates_writes;
    /* A library from before the option has no other way to write. */
    if (fi_getopt(&port->handle->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATED_WRITES,
                  &port->emulates_writes, &size) != 0)
        port->emulates_writes = strcmp(provider->name, "efa-direct") != 0;
    /* Older releases promise the same of sends, yet copy those into host memory in any order. */
    port->places_in_order = provider->feature == FEATURE_WRITES &&
                            set_option(port, OPTION_EFA_WRITES_IN_ORDER, true) == 0;
}

static size_t find_send_max(struct port *port)
{
    size_t limit = 0, size = sizeof limit;
    /* On efa-direct, max_msg_size is the limit for writes only. */
    if (port->nic->provider->is_efa &&
        fi_getopt(&port->handle->fid, FI_OPT_ENDPOINT, OPTION_MAX_MESSAGE_SIZE, &limit, &size) == 0)
        return limit;
    return port->nic->provider->message_max;
}

static int enable(struct port *port, const char **step)
{
    *step = "fi_ep_bind";
    int error = fi_ep_bind(port->handle, &port->vector.handle->fid, 0);
    if (!error)
        error = fi_ep_bind(port->handle, &port->nic->queue->fid, FI_TRANSMIT | FI_RECV);
    if (!error && port->nic->events)
        error = fi_ep_bind(port->handle, &port->nic->events->fid, 0);
    if (error)
        return error;
    set_options(port);

    *step = "fi_enable";
    error = fi_enable(port->handle);
    if (error)
        return error;

    *step = "fi_getname";
    size_t size = sizeof port->address.bytes;
    error = fi_getname(&port->handle->fid, port->address.bytes, &size);
    port->address.size = port->vector.address_size = size;
    return error;
}

/* Before 1.18, efa frees memory twice if the NIC refuses fi_endpoint, as one that has died does. */
static int check_nic(const struct nic *nic)
{
    if (!nic->provider->is_efa || FI_VERSION_GE(fi_version(), FI_VERSION(1, 18)))
        return 0;
    char byte = 0;
    struct fid_mr *region;
    return fi_mr_reg(nic->domain, &byte, 1, FI_RECV, 0, 0, 0, &region, NULL)
               ?: fi_close(&region->fid);
}

static int open_handle(struct port *port, uint32_t traffic_class, const char **step)
{
    struct fi_info info = *port->nic->info;
    struct fi_tx_attr sending = *info.tx_attr;
    sending.tclass = traffic_class;
    info.tx_attr = &sending;
    *step = "fi_mr_reg";
    int error = check_nic(port->nic);
    if (error)
        return error;
    *step = "fi_endpoint";
    error = fi_endpoint(port->nic->domain, traffic_class ? &info : port->nic->info, &port->handle,
                        NULL);
    if (error)
        port->handle = NULL;
    return error ? error : enable(port, step);
}

int port_open(struct port *port, struct nic *nic, unsigned rail, uint32_t traffic_class,
              struct cause *cause)
{
    *port = (struct port){.nic = nic, .rail = rail, .send_depth = nic->info->tx_attr->size};
    int error = address_vector_open(&port->vector, nic, cause);
    if (error)
        return error;

    const char *step;
    /* tcp binds a port of its range and only then listens, so another process may take it first. */
    for (int tries = 0;
         (error = open_handle(port, traffic_class, &step)) == -EADDRINUSE && tries < TRIES_MAX;
         tries++)
        port_stop(port);
    if (error) {
        bool lacks_ports = error == -EADDRNOTAVAIL && getenv("FI_TCP_PORT_HIGH_RANGE");
        cause_write(cause, "cannot open a port on %s: %s: %s%s", nic->info->domain_attr->name, step,
                    nic_error_text(error),
                    lacks_ports ? " (is FI_TCP_PORT_HIGH_RANGE too low?)" : descriptor_shortage());
        port_close(port);
        return -EIO;
    }
    port->send_max = find_send_max(port);
    if (!tcp_note_sockets(port)) {
        port_close(port);
        return cause_no_memory(cause);
    }
    return 0;
}

int port_serve_regions(struct port *port, struct domain *domain, struct cause *cause)
{
    if (!port->nic->provider->binds_regions && !port->nic->worker)
        return 0;
    port->serves = domain;
    return regions_bind(domain, port, cause);
}

void port_stop(struct port *port)
{
    if (port->serves)
        regions_unbind(port->serves, port->rail);
    port->serves = NULL;
    if (port->handle)
        fi_close(&port->handle->fid);
    port->handle = NULL;
}

void port_close(struct port *port)
{
    struct worker *worker = port->nic ? port->nic->worker : NULL;
    if (worker)
        worker_stop(worker);
    port_stop(port);
    if (port->vector.handle)
        address_vector_close(&port->vector);
    tcp_forget_sockets(port);
    if (worker)
        worker_close(worker);
    port->nic = NULL;
}
