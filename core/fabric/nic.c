#include "core/fabric/nic.h"

#include "core/base/descriptors.h"
#include "core/fabric/newer_api.h"
#include "core/fabric/worker.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

enum {
    /* EFA does not guard against overrun: this is above what the ports of four rails can
     * have outstanding, with room for peers' writes. */
    QUEUE_SIZE_HARDWARE = 32768,
    DRAIN_POLLS_MAX = 100000,
};

const char *nic_error_text(int error)
{
    return fi_strerror(-error);
}

int nic_open(struct nic *nic, const struct provider *provider, struct fi_info *info,
             nic_write_handler *written, void *context, struct cause *cause)
{
    *nic = (struct nic){.provider = provider, .info = info, .written = written, .context = context};
    struct fi_cq_attr attributes = {
        .format = FI_CQ_FORMAT_DATA,
        .wait_obj = FI_WAIT_NONE,
        .size = provider->is_efa ? QUEUE_SIZE_HARDWARE : 0,
    };
    const char *step = "fi_fabric";
    int error = fi_fabric(info->fabric_attr, &nic->fabric, NULL);
    if (!error) {
        step = "fi_domain";
        error = fi_domain(nic->fabric, info, &nic->domain, NULL);
        if (error)
            nic->domain = NULL;
    } else {
        nic->fabric = NULL;
    }
    if (!error && provider->remembers_peers) {
        step = "fi_eq_open";
        error = fi_eq_open(nic->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
                           &nic->events, NULL);
        if (error)
            nic->events = NULL;
    }
    if (!error) {
        step = "fi_cq_open";
        error = fi_cq_open(nic->domain, &attributes, &nic->queue, NULL);
    }
    if (!error)
        return 0;
    nic->queue = NULL;
    cause_write(cause, "cannot open %s: %s: %s%s", info->domain_attr->name, step,
                nic_error_text(error), descriptor_shortage());
    nic_close(nic);
    return -EIO;
}

void nic_close(struct nic *nic)
{
    if (nic->queue)
        fi_close(&nic->queue->fid);
    if (nic->events)
        fi_close(&nic->events->fid);
    if (nic->domain)
        fi_close(&nic->domain->fid);
    if (nic->fabric)
        fi_close(&nic->fabric->fid);
    nic->queue = NULL;
    nic->events = NULL;
    nic->domain = NULL;
    nic->fabric = NULL;
}

int nic_take_event(struct nic *nic, bool *is_local)
{
    enum {
        EFA_QUEUE_PAIR_ERROR = 2 /* the device's own status */
    };
    struct fi_eq_err_entry entry = {0};
    if (!nic->events || fi_eq_readerr(nic->events, &entry, 0) <= 0)
        return 0;
    *is_local = entry.prov_errno == EFA_QUEUE_PAIR_ERROR;
    return -abs(entry.err) ?: -EIO;
}

/* A peer's write has a context of ours only where it consumes a receive. */
static struct operation *operation_of(const struct nic *nic, void *context, uint64_t flags)
{
    bool remote = flags & (FI_REMOTE_WRITE | FI_REMOTE_READ);
    if (remote && !nic->provider->writes_consume_receives)
        return NULL;
    uintptr_t serial = nic->events ? (uintptr_t)context >> CONTEXT_SERIAL_SHIFT : 0;
    if (!serial)
        return context;
    struct operation *operation = (void *)((uintptr_t)context ^ serial << CONTEXT_SERIAL_SHIFT);
    if (operation->serial != serial)
        return NULL;
    operation->serial = 0;
    return operation;
}

int nic_read_error(struct nic *nic, struct fi_cq_data_entry *entry)
{
    /* Zeroed each time: the provider would take a stale err_data for a buffer of ours. */
    struct padded_error_entry read = {0};
    if (fi_cq_readerr(nic->queue, &read.known, 0) != 1)
        return 0;
    *entry = (struct fi_cq_data_entry){read.known.op_context, read.known.flags};
    return -abs(read.known.err ?: FI_EOTHER);
}

void nic_dispatch_error(struct nic *nic, const struct fi_cq_data_entry *entry, int error)
{
    struct operation *operation = operation_of(nic, entry->op_context, entry->flags);
    if (operation)
        operation->complete(operation, error, 0);
}

static int take_error(struct nic *nic)
{
    struct fi_cq_data_entry entry;
    int error = nic_read_error(nic, &entry);
    if (error == -FI_EOVERRUN)
        return error;
    if (error)
        nic_dispatch_error(nic, &entry, error);
    return 1;
}

int nic_dispatch(struct nic *nic, const struct fi_cq_data_entry *entries, ssize_t count)
{
    if (count == -FI_EAVAIL)
        return take_error(nic);
    for (ssize_t i = 0; i < count; i++) {
        const struct fi_cq_data_entry *entry = &entries[i];
        bool landed = (entry->flags & FI_REMOTE_WRITE) && (entry->flags & FI_REMOTE_CQ_DATA);
        if (landed && nic->written)
            nic->written(nic->context, entry->data, entry->len);
        struct operation *operation = operation_of(nic, entry->op_context, entry->flags);
        if (operation)
            operation->complete(operation, 0, landed ? 0 : entry->len);
    }
    return (int)count;
}

void nic_drain(struct nic *nic)
{
    /* The bound is far past any queue's size, and ends the loop under unbroken traffic. */
    for (int polls = 0; polls < DRAIN_POLLS_MAX; polls++) {
        if ((nic->worker ? worker_poll(nic->worker, true) : nic_poll(nic)) <= 0)
            return;
    }
}
