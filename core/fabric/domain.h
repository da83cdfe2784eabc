/* An open device: its NICs and the memory registered with all of them. Not thread-safe. */
#ifndef RAILYARD_CORE_FABRIC_DOMAIN_H
#define RAILYARD_CORE_FABRIC_DOMAIN_H

#include "core/fabric/device.h"
#include "core/fabric/nic.h"
#include "core/fabric/region_cache.h"

struct domain {
    const struct device *device;
    unsigned nic_count;
    struct nic nics[RAILS_MAX];
    struct region_cache regions;
};

int domain_open(struct domain *domain, const struct device *device, nic_write_handler *written,
                void *context, struct cause *cause);
/* Ports and regions must be closed first. */
void domain_close(struct domain *domain);

static inline struct nic *domain_nic(struct domain *domain, unsigned rail)
{
    return &domain->nics[rail % domain->nic_count];
}

#endif
