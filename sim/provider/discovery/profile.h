/* What each imitated fabric offers and demands. docs/profiles.md gives the sources. */
#ifndef RAILYARD_SIM_PROVIDER_DISCOVERY_PROFILE_H
#define RAILYARD_SIM_PROVIDER_DISCOVERY_PROFILE_H

#include "sim/nic/registration.h"
#include "sim/provider/abi.h"

enum {
    EFA_MTU = 8928,
    RNR_FOREVER = 7,
    CXI_TAG_BITS = 48,
};

enum profile_id {
    PROFILE_EFA_DIRECT,
    PROFILE_EFA,
    PROFILE_TCP,
    PROFILE_CXI,
    PROFILES
};

struct limits {
    size_t message, rma;
    size_t inject, inject_rma;
};

struct fake_profile {
    enum profile_id id;
    uint32_t release; /* of libfabric */
    const char *name, *provider;
    uint64_t caps, mode, order;
    int mr_mode;
    enum fi_progress progress; /* as advertised */
    struct limits limits;
    size_t eager_limit; /* above it, a send waits for its receive; 0 where that does not apply */
    size_t iov_limit;
    size_t cq_data_size;
    size_t transmit_depth, receive_depth, largest_depth;
    uint32_t address_format, protocol;
    size_t address_size;
};

extern const struct fake_profile profiles[PROFILES];

static inline bool profile_is_efa(const struct fake_profile *profile)
{
    return profile->id == PROFILE_EFA_DIRECT || profile->id == PROFILE_EFA;
}

const struct fake_profile *profile_named(const char *name);
/* The run's own. An efa-direct host also offers efa, as a real one does. */
const struct fake_profile *profile_of_run(void);
bool profile_offered(const struct fake_profile *profile);
/* Its capabilities on the run's platform. */
uint64_t profile_caps(const struct fake_profile *profile);

#endif
