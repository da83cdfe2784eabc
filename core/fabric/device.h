/* A device is what NCCL sees as one network adapter: up to four rails, each on a NIC. */
#ifndef RAILYARD_CORE_FABRIC_DEVICE_H
#define RAILYARD_CORE_FABRIC_DEVICE_H

#include "core/fabric/provider.h"

struct device {
    const struct provider *provider;
    char name[96];
    char *pci_path; /* resolved, or NULL */
    uint64_t guid;
    int speed_mbps;
    unsigned rail_count;
    unsigned nic_count; /* rail r runs on NIC r % nic_count */
    unsigned first_nic; /* its place among the provider's */
    struct fi_info *nics[RAILS_MAX];
};

struct device_list {
    struct device *items;
    unsigned count;       /* that users see */
    unsigned with_spares; /* which follow them, each on one interface */
};

/* `rails` is the number for each device, or 0 to follow the topology. */
int device_list_build(struct device_list *list, const struct provider *provider, unsigned rails,
                      struct cause *cause);
void device_list_release(struct device_list *list);

/* `interface` is an index of the provider's `interfaces`. */
unsigned device_of_interface(const struct device_list *list, unsigned interface);

const char *device_nic_name(const struct device *device, unsigned rail);

#endif
