/* An open NIC: one domain, and one completion queue for all of its ports. Not thread-safe. */
#ifndef RAILYARD_CORE_FABRIC_NIC_H
#define RAILYARD_CORE_FABRIC_NIC_H

#include "core/fabric/provider.h"

#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

enum {
    NIC_POLL_BATCH = 32
};

/* Lent to the provider from a successful post until `complete`, or until its port has closed and
 * the NIC has been drained. `size` means something only for a receive. */
struct operation {
    struct fi_context2 context;
    void (*complete)(struct operation *operation, int error, size_t size);
    uint16_t serial; /* see nic_long_context */
};

/* A peer's write with completion data has landed. Some providers leave `size` 0. */
typedef void nic_write_handler(void *context, uint64_t data, size_t size);

struct nic {
    const struct provider *provider;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *queue;
    /* On the efa fabric only, which aborts the process on an error of its own unless it has one. */
    struct fid_eq *events;
    bool reported_fault;
    nic_write_handler *written;
    void *context;
    uint16_t serials;
    struct worker *worker; /* or NULL; see worker.h */
};

#define CONTEXT_SERIAL_SHIFT 48

/* The context for an operation of many packets, which must lie in a pool. Older efa fabrics give an
 * error for each packet that fails, by which time the operation may be in use again. So there the
 * context also says which use it was for, in bits that no address has. */
static inline void *nic_long_context(struct nic *nic, struct operation *operation)
{
    if (!nic->events)
        return operation;
    operation->serial = nic->serials = nic->serials % UINT16_MAX + 1;
    return (void *)((uintptr_t)operation | (uintptr_t)operation->serial << CONTEXT_SERIAL_SHIFT);
}

int nic_open(struct nic *nic, const struct provider *provider, struct fi_info *info,
             nic_write_handler *written, void *context, struct cause *cause);
void nic_close(struct nic *nic);

/* For nic_poll: `count` is what reading the queue returned. */
int nic_dispatch(struct nic *nic, const struct fi_cq_data_entry *entries, ssize_t count);

/* Takes the error that a read announced, and of `entry` fills in the context and flags. 0 if it is
 * not yet readable. */
int nic_read_error(struct nic *nic, struct fi_cq_data_entry *entry);
void nic_dispatch_error(struct nic *nic, const struct fi_cq_data_entry *entry, int error);

/* Dispatches one batch of completions. Returns how many, or an error if the queue is broken.
 * Inline, because most polls find nothing. */
__attribute__((always_inline)) static inline int nic_poll(struct nic *nic)
{
    struct fi_cq_data_entry entries[NIC_POLL_BATCH];
    ssize_t count = fi_cq_read(nic->queue, entries, NIC_POLL_BATCH);
    return __builtin_expect(count == -FI_EAGAIN, 1) ? 0 : nic_dispatch(nic, entries, count);
}

/* After a post, so that it leaves without a further call. Reads no completion. */
static inline void nic_push(struct nic *nic)
{
    if (nic->provider->sends_when_polled)
        fi_cq_read(nic->queue, NULL, 0);
}

/* Polls until the queue is empty, so that nothing of a closed port is left in it. */
void nic_drain(struct nic *nic);

/* Takes one error that the provider met outside any operation, or gives 0. It is local if no
 * peer can have caused it. */
int nic_take_event(struct nic *nic, bool *is_local);

/* Words for an error that libfabric returned. */
const char *nic_error_text(int error);

#endif
