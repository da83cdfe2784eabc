#include "core/fabric/domain.h"

int domain_open(struct domain *domain, const struct device *device, nic_write_handler *written,
                void *context, struct cause *cause)
{
    *domain = (struct domain){.device = device};
    for (; domain->nic_count < device->nic_count; domain->nic_count++) {
        int error = nic_open(&domain->nics[domain->nic_count], device->provider,
                             device->nics[domain->nic_count], written, context, cause);
        if (error) {
            domain_close(domain);
            return error;
        }
    }
    return 0;
}

void domain_close(struct domain *domain)
{
    region_cache_destroy(&domain->regions);
    while (domain->nic_count > 0)
        nic_close(&domain->nics[--domain->nic_count]);
}
