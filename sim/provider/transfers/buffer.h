/* The rules for lending memory to the provider. */
#ifndef RAILYARD_SIM_PROVIDER_TRANSFERS_BUFFER_H
#define RAILYARD_SIM_PROVIDER_TRANSFERS_BUFFER_H

#include "sim/provider/objects/region.h"

enum buffer_use {
    BUFFER_COPIED, /* injected: read before the call returns */
    BUFFER_SENT,
    BUFFER_WRITTEN_OUT, /* the source of a write */
    BUFFER_RECEIVED,
    BUFFER_READ_INTO,
};

/* Checks count, descriptors, bounds and access. */
int buffer_borrow(struct nic_buffer *buffer, const struct fake_domain *domain, const char *call,
                  const struct fi_msg_tagged *message, enum buffer_use use);

#endif
