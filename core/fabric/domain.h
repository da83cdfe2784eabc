/* An open device: its NICs and the memory registered with them. Not thread-safe. */
#ifndef RAILYARD_CORE_FABRIC_DOMAIN_H
#define RAILYARD_CORE_FABRIC_DOMAIN_H

#include "core/fabric/device.h"
#include "core/fabric/nic.h"
#include "core/fabric/region_cache.h"

/* A NIC's number is also that of its first rail. */
struct domain {
    const struct device *device;
    unsigned nic_count;                  /* open or not */
    unsigned rails;                      /* of those that are open, as a mask */
    struct nic nics[2 * RAILS_MAX];      /* then the rails' annexes */
    struct nic *open[2 * RAILS_MAX + 1]; /* to poll; ends with NULL */
    struct port *targets[RAILS_MAX];     /* by rail, the port that regions are bound to, or NULL */
    uint32_t next_key;
    struct region_cache regions;
    struct list all_regions;
    unsigned epoch;    /* a region tries the NICs that it lacks once in each; the owner counts */
    unsigned refusing; /* NICs that have refused memory which others took; the owner clears it */
    struct cause refusal;
};

/* Opens no NIC yet. */
void domain_init(struct domain *domain, const struct device *device);
int domain_open_nic(struct domain *domain, unsigned nic, nic_write_handler *written, void *context,
                    struct cause *cause);
/* Its ports must be closed. Regions stay valid on the other NICs. Harmless if it is not open. */
void domain_close_nic(struct domain *domain, unsigned nic);

/* The rail's NIC once more, for one port and to be closed with it, unpolled. It takes the regions'
 * descriptors, since where it is needed all domains of a NIC share their keys. */
int domain_open_annex(struct domain *domain, unsigned rail, struct nic **annex,
                      struct cause *cause);
/* Harmless if it is not open. */
void domain_close_annex(struct domain *domain, unsigned rail);

/* Of an annex too. */
static inline unsigned domain_number_of(const struct domain *domain, const struct nic *nic)
{
    return (unsigned)(nic - domain->nics) % RAILS_MAX % domain->nic_count;
}

static inline struct nic *domain_nic(struct domain *domain, unsigned rail)
{
    return &domain->nics[rail % domain->nic_count];
}

/* As a mask. */
static inline unsigned domain_rails_of(const struct domain *domain, unsigned nic)
{
    unsigned rails = 0;
    for (unsigned rail = nic; rail < domain->device->rail_count; rail += domain->nic_count)
        rails |= 1U << rail;
    return rails;
}

/* The rails that reach a region, as a mask; all of them without one. */
static inline unsigned region_rails(struct domain *domain, struct region *region)
{
    if (!region)
        return domain->rails;
    if (region->rails != domain->rails && region->tried_in != domain->epoch)
        region_extend(domain, region);
    return region->rails;
}

#endif
