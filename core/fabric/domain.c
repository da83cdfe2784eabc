#include "core/fabric/domain.h"

#include "core/base/secret.h"

void domain_init(struct domain *domain, const struct device *device)
{
    *domain = (struct domain){.device = device, .nic_count = device->nic_count};
    if (device->provider->binds_regions)
        domain->next_key = (uint32_t)secret_draw();
    list_init(&domain->all_regions);
    cause_write(&domain->refusal, "no NIC of %s works", device->name);
}

static void list_open_nics(struct domain *domain)
{
    unsigned count = 0;
    for (unsigned nic = 0; nic < domain->nic_count; nic++) {
        if (domain->rails & 1U << nic)
            domain->open[count++] = &domain->nics[nic];
    }
    for (unsigned annex = RAILS_MAX; annex < 2 * RAILS_MAX; annex++) {
        if (domain->nics[annex].queue)
            domain->open[count++] = &domain->nics[annex];
    }
    while (count < 2 * RAILS_MAX)
        domain->open[count++] = NULL;
}

int domain_open_nic(struct domain *domain, unsigned nic, nic_write_handler *written, void *context,
                    struct cause *cause)
{
    const struct device *device = domain->device;
    int error =
        nic_open(&domain->nics[nic], device->provider, device->nics[nic], written, context, cause);
    if (error)
        return error;
    domain->rails |= domain_rails_of(domain, nic);
    domain->epoch++;
    list_open_nics(domain);
    return 0;
}

void domain_close_nic(struct domain *domain, unsigned nic)
{
    list_for_each (region, &domain->all_regions, struct region, of_domain)
        region_leave_nic(domain, region, nic);
    domain->rails &= ~domain_rails_of(domain, nic);
    nic_close(&domain->nics[nic]);
    list_open_nics(domain);
}

int domain_open_annex(struct domain *domain, unsigned rail, struct nic **annex, struct cause *cause)
{
    const struct nic *like = domain_nic(domain, rail);
    *annex = &domain->nics[RAILS_MAX + rail];
    int error = nic_open(*annex, like->provider, like->info, like->written, like->context, cause);
    list_open_nics(domain);
    return error;
}

void domain_close_annex(struct domain *domain, unsigned rail)
{
    nic_close(&domain->nics[RAILS_MAX + rail]);
    list_open_nics(domain);
}
