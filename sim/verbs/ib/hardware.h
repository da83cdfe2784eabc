/* The InfiniBand or RoCE devices that a rank finds, as the platform and `odd` faults make them. */
#ifndef RAILYARD_SIM_VERBS_IB_HARDWARE_H
#define RAILYARD_SIM_VERBS_IB_HARDWARE_H

#include "sim/guest/guest.h"
#include "sim/nic/packet.h"

#include <infiniband/verbs.h>

struct ib_device {
    struct ibv_device ibv;
    struct nic_end end;
    int function; /* of the NIC's PCI device; above 0, a virtual function */
    int ports;
    int first_active; /* the ports before it have no cable */
    bool foreign;     /* neither InfiniBand nor Ethernet, as EFA is */
};

enum gid_kind {
    GID_EMPTY,
    GID_V1, /* InfiniBand's, or RoCE v1's */
    GID_V2,
};

/* The calling rank's, in the order of listing. Ends with a device without ports. */
struct ib_device *ib_devices(void);
bool ib_is_roce(void);
bool ib_is_odd(const struct ib_device *device, enum odd_trait trait);
bool ib_has_peermem(int rank);

bool port_exists(const struct ib_device *device, int port);
bool port_has_cable(const struct ib_device *device, int port);
enum ibv_mtu port_mtu(const struct ib_device *device);
uint16_t port_lid(const struct ib_device *device);
int port_gid_count(const struct ib_device *device);
enum gid_kind port_gid(const struct ib_device *device, int index, union ibv_gid *gid);

/* The NIC that has the address, or null. */
const struct sim_nic *nic_with_lid(uint16_t lid);
const struct sim_nic *nic_with_gid(const union ibv_gid *gid);
bool gid_is_ipv4(const union ibv_gid *gid);
bool gid_is_link_local(const union ibv_gid *gid);

/* Their files in sysfs. */
extern const struct guest_files ib_files;

#endif
