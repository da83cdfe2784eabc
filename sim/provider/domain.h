/* Fabrics and domains. */
#ifndef RAILYARD_SIM_PROVIDER_DOMAIN_H
#define RAILYARD_SIM_PROVIDER_DOMAIN_H

#include "sim/net/net.h"
#include "sim/provider/map.h"
#include "sim/provider/object.h"
#include "sim/provider/profile.h"

struct fabric {
    struct fid_fabric fid;
    struct object object;
    const struct profile *profile;
};

struct domain {
    struct fid_domain fid;
    struct object object;
    struct fabric *fabric;
    const struct profile *profile;
    const struct sim_nic *nic;
    uint64_t caps;
    int mr_mode;
    enum fi_threading threading;
    enum fi_av_type av_type;
    bool manages_resources;
    struct exclusion exclusion;
    struct map regions;              /* by key, closed ones too */
    struct map known_nics;           /* 1 + how many addresses its vectors hold, by NIC */
    TAILQ_HEAD(, endpoint) awaiting; /* endpoints with work that only a call can do */
};

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context);

#endif
