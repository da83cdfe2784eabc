/* Fabrics and domains. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_DOMAIN_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_DOMAIN_H

#include "sim/engine/map.h"
#include "sim/net/net.h"
#include "sim/provider/discovery/profile.h"
#include "sim/provider/objects/object.h"

struct fabric {
    struct fid_fabric fid;
    struct object object;
    const struct fake_profile *profile;
};

struct fake_domain {
    struct fid_domain fid;
    struct object object;
    struct fabric *fabric;
    const struct fake_profile *profile;
    const struct carrier *carrier;
    const struct sim_nic *nic;
    uint64_t caps;
    int mr_mode;
    enum fi_threading threading;
    enum fi_av_type av_type;
    bool manages_resources;
    struct exclusion exclusion;
    struct map regions;                   /* by key, closed ones too */
    struct map known_nics;                /* 1 + how many addresses its vectors hold, by NIC */
    TAILQ_HEAD(, fake_endpoint) awaiting; /* endpoints with work that only a call can do */
};

/* fi_getinfo, fi_fabric and the other functions that libfabric exports. */
extern const struct sim_symbol provider_symbols[];

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
            void *context);
int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context);

#endif
