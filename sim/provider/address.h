/* The bytes of an endpoint's name: an EFA address or an IPv4 socket address. */
#ifndef RAILYARD_SIM_PROVIDER_ADDRESS_H
#define RAILYARD_SIM_PROVIDER_ADDRESS_H

#include "sim/net/net.h"
#include "sim/provider/profile.h"

enum {
    ADDRESS_MAX = 32
};

struct address {
    const struct sim_nic *nic;
    uint32_t number; /* queue key or port; never given out twice on one NIC */
};

struct address address_new(const struct profile *profile, const struct sim_nic *nic);
void address_write(const struct profile *profile, struct address address, void *bytes);
/* False if a real provider would refuse to insert it. The NIC is null if the run has none such. */
bool address_read(const struct profile *profile, const void *bytes, struct address *address);

#endif
