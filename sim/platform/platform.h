/* A kind of host and the network between such hosts. Needs nothing else of the simulator, so the
 * command links it too. docs/platforms.md describes each figure and the file format. */
#ifndef RAILYARD_SIM_PLATFORM_H
#define RAILYARD_SIM_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum {
    PLATFORM_MAX_GPUS = 16,
    PLATFORM_MAX_NICS = 64
};

struct platform {
    char name[64];
    char profile[16];  /* efa, efa-direct or tcp */
    char instance[64]; /* the DMI product name, such as p5.48xlarge */
    int gpus;
    int nics;
    int pci_switches;  /* GPUs and NICs are spread evenly over these */
    int nic_device_id; /* PCI device, such as 0xefa1 */
    bool rdma_read, rdma_write, gpu_direct;
    double nic_gbps;
    double latency_us;          /* one way, between hosts */
    double message_overhead_us; /* processor time to post one operation */
    double oversubscription;    /* the hosts' total bandwidth over that of the network's core */
    double message_gap_us;      /* a NIC's time for one packet, on top of its bytes */
    double stream_gbps;         /* the rate that one message gets; 0 for the NIC's */

    /* For replay, which models what happens inside a host. */
    double intra_gbps; /* from one GPU to the others of its host */
    double intra_latency_us;
    double kernel_launch_us, kernel_step_us, kernel_fence_us;
    double kernel_copy_gbps;                    /* of one channel */
    char nccl_algorithm[16], nccl_protocol[16]; /* empty where NCCL chooses */
    double nccl_bus_gbps; /* that NCCL assumes when it chooses; 0 for a usual figure */
};

/* Takes a built-in name or a file's path. On failure, error names the line and the cause. */
bool platform_load(struct platform *platform, const char *name_or_path, char *error, size_t size);
/* Writes a file that platform_load reads back. */
void platform_write(const struct platform *platform, FILE *out);
/* The built-in names in turn, then null. */
const char *platform_builtin_name(size_t index);

#endif
