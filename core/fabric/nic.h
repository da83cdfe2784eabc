/* An open NIC: one domain, and one completion queue for all of its ports. Not thread-safe. */
#ifndef RAILYARD_CORE_FABRIC_NIC_H
#define RAILYARD_CORE_FABRIC_NIC_H

#include "core/fabric/provider.h"

#include <rdma/fabric.h>

/* Lent to the provider from a successful post until `complete`, or until its port has closed and
 * the NIC has been drained. `size` means something only for a receive. */
struct operation {
    struct fi_context2 context;
    void (*complete)(struct operation *operation, int error, size_t size);
};

/* A peer's write with completion data has landed. Some providers leave `size` 0. */
typedef void nic_write_handler(void *context, uint64_t data, size_t size);

struct nic {
    const struct provider *provider;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *queue;
    nic_write_handler *written;
    void *context;
};

int nic_open(struct nic *nic, const struct provider *provider, struct fi_info *info,
             nic_write_handler *written, void *context, struct cause *cause);
void nic_close(struct nic *nic);

/* Dispatches one batch of completions. Returns how many, or an error if the queue is broken. */
int nic_poll(struct nic *nic);
/* Polls until the queue is empty, so that nothing of a closed port is left in it. */
void nic_drain(struct nic *nic);

/* Words for an error that libfabric returned. */
const char *nic_error_text(int error);

#endif
