/* Registered memory. A range inside a live registration shares it. */
#ifndef RAILYARD_CORE_FABRIC_REGION_H
#define RAILYARD_CORE_FABRIC_REGION_H

#include "core/base/list.h"
#include "core/base/range_tree.h"
#include "core/base/settings.h"

#include <stdbool.h>
#include <stdint.h>

struct domain;
struct fid_mr;
struct port;

#define REGION_NO_KEY UINT64_MAX

/* Each allows what those before it do. */
enum region_access {
    REGION_SOURCE, /* only read, by this host: may be read-only memory */
    REGION_LOCAL,  /* also received into */
    REGION_TARGET, /* also written by a peer that was given a ticket */
    REGION_WINDOW, /* also read by peers. Shared only whole, so that its key ends with its use */
};

struct memory_range {
    void *start;
    size_t size;
    enum region_access access;
    bool only_receives; /* nothing is sent from it, whatever `access` allows */
    bool on_device;
    bool by_dma_buf;
    int dma_buf;
    uint64_t dma_buf_offset; /* of `start` */
};

struct region {
    struct memory_range range;
    struct range_node in_cache;
    struct list of_domain;
    unsigned rails;    /* those whose NIC it is registered with, as a mask */
    unsigned tried_in; /* the domain's epoch when the others were last tried */
    unsigned users;
    unsigned owners; /* users of the whole range, who vouch that all of it is still mapped */
    uintptr_t remote_base;
    void *descriptors[RAILS_MAX];      /* by rail */
    uint64_t keys[RAILS_MAX];          /* by rail */
    struct fid_mr *handles[RAILS_MAX]; /* by NIC; by rail where the provider binds regions */
    struct fid_mr *twins[RAILS_MAX];   /* by rail: with the NIC of its inbound worker */
};

/* Succeeds if any NIC takes it. The domain's `refusal` says why another did not. */
int region_acquire(struct domain *domain, const struct memory_range *range, struct region **region,
                   struct cause *cause);
/* `size` is that of the range it was acquired for. No operation may still use that range. */
void region_release(struct domain *domain, struct region *region, size_t size);

/* For port.h: binds every region, and those to come, to a rail's port; and undoes that. Keys stay.
 */
int regions_bind(struct domain *domain, struct port *port, struct cause *cause);
void regions_unbind(struct domain *domain, unsigned rail);

/* For domain.h. */
void region_extend(struct domain *domain, struct region *region);
void region_leave_nic(struct domain *domain, struct region *region, unsigned nic);

static inline bool range_covers(const void *outer, size_t outer_size, const void *inner,
                                size_t inner_size)
{
    uintptr_t offset = (uintptr_t)inner - (uintptr_t)outer;
    return offset <= outer_size && inner_size <= outer_size - offset;
}

static inline uint64_t region_remote_address(const struct region *region, const void *pointer)
{
    return (uintptr_t)pointer - region->remote_base;
}

#endif
