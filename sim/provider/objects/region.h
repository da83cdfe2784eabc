/* Registered memory: descriptors and keys. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_REGION_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_REGION_H

#include "sim/nic/registration.h"
#include "sim/provider/objects/domain.h"

struct fake_region {
    struct fid_mr fid;
    struct object object;
    struct fake_domain *domain;
    struct nic_registration memory;
    uint64_t access;
    /* Under FI_MR_ENDPOINT, peers reach it only through this one, and only once it is enabled. */
    struct object *endpoint;
    bool enabled;
    uint64_t key;
};

extern struct fi_ops_mr region_ops;

/* The registration that gave out the descriptor, open or closed; null if none did. */
struct fake_region *region_of_descriptor(const void *descriptor);

#endif
