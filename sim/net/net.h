/* NICs and the wires between them. This layer only takes time: it holds no bytes and loses none. */
#ifndef RAILYARD_SIM_NET_H
#define RAILYARD_SIM_NET_H

#include "sim/engine/engine.h"
#include "sim/platform/switches.h"

struct sim_pci {
    uint16_t domain;
    uint8_t bus, device, function;
};

/* NICs are numbered host * nics + index across the whole run. */
struct sim_nic {
    int id, host, index;
    char name[16]; /* such as rdmap16s0; the same on every host */
    struct sim_pci pci;
    uint16_t vendor_id, device_id;
    uint64_t bits_per_second;
};

const struct sim_nic *sim_nic(int host, int index);
const struct sim_nic *sim_nic_by_id(int id);

/* Embed one in each packet. A NIC sends its transfers one after another, and those between one pair
 * of NICs arrive in that order: to reorder, delay them with timers. Cut long messages into pieces
 * (256 KiB is cheap) so that others can pass. The callbacks run as timers do. */
struct sim_transfer {
    const struct sim_nic *from, *to;
    size_t bytes;
    size_t padding;   /* it takes as long as if it had so many bytes more */
    const char *what; /* these three label it on a timeline */
    int rank, peer;
    void (*sent)(struct sim_transfer *transfer); /* the last byte has left; may be null */
    void (*arrived)(struct sim_transfer *transfer);

    struct sim_transfer *next; /* the network's own */
    sim_time started, due, occupancy;
    struct sim_timer timer;
};

/* The transfer is lent until it has arrived. */
void sim_transfer_start(struct sim_transfer *transfer);
/* One-way time of an empty packet, for acknowledgements that need no transfer. */
sim_time sim_latency(const struct sim_nic *from, const struct sim_nic *to);
/* Scales the NIC's bandwidth both ways. The share must be above 0. */
void sim_nic_set_speed(const struct sim_nic *nic, double share);
/* The NIC's bandwidth now, in bytes a second. */
double sim_nic_rate(const struct sim_nic *nic);
/* Other people's traffic has the NIC for so long: it starts no transfer meanwhile. */
void sim_nic_occupy(const struct sim_nic *nic, sim_time duration);

/* Scales a switch's uplinks both ways. The share must be above 0. */
void sim_uplinks_set_speed(enum tier tier, int number, double share);

const struct switches *net_switches(void);
void net_start(void);
/* What the host's NIC N has sent so far: nic.N.bytes, nic.N.packets or nic.N.busy_ns. */
bool net_counter(int host, const char *name, uint64_t *value);
/* Reports the same counters, summed over the hosts, and as host.H.nic.N.bytes and so on. */
void net_report(void);

#endif
