/* Discovery: which fi_info structures a rank's hints yield. */
#ifndef RAILYARD_SIM_PROVIDER_DISCOVERY_INFO_H
#define RAILYARD_SIM_PROVIDER_DISCOVERY_INFO_H

#include "sim/net/net.h"
#include "sim/provider/discovery/profile.h"

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **list);

struct fi_info *info_copy(const struct fi_info *from);
void info_free(struct fi_info *list);
/* A copy, or zeros, with more zeros behind: clients of newer releases have longer structures. */
void *info_part(const void *from, size_t size);
char *info_text(const char *text);

const char *info_fabric_name(const struct fake_profile *profile);
/* The calling rank's NIC behind a domain's name, or null. */
const struct sim_nic *info_find_nic(const struct fake_profile *profile, const char *domain_name);

struct fid_nic *nic_describe(const struct fake_profile *profile, const struct sim_nic *nic);

#endif
