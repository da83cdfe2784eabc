/* The bytes of an endpoint's name: an EFA address or an IPv4 socket address. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_ADDRESS_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_ADDRESS_H

#include "sim/net/net.h"
#include "sim/provider/discovery/profile.h"

enum {
    ADDRESS_MAX = 32
};

struct endpoint_name {
    const struct sim_nic *nic;
    uint32_t number;     /* queue key or port; never given out twice on one NIC */
    uint16_t queue_pair; /* EFA's, which the next endpoint gets once this one has gone */
};

struct endpoint_name address_new(const struct fake_profile *profile, const struct sim_nic *nic);
void address_release(struct endpoint_name address);
void address_write(const struct fake_profile *profile, struct endpoint_name address, void *bytes);
/* False if a real provider would refuse to insert it. The NIC is null if the run has none such. */
bool address_read(const struct fake_profile *profile, const void *bytes,
                  struct endpoint_name *address);

#endif
