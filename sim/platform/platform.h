/* A kind of host and the network between such hosts. Needs nothing else of the simulator, so the
 * command links it too. docs/platforms.md describes each figure and the file format. */
#ifndef RAILYARD_SIM_PLATFORM_H
#define RAILYARD_SIM_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum {
    PLATFORM_MAX_GPUS = 16,
    PLATFORM_MAX_NICS = 64,
    PLATFORM_MAX_HOSTS = 1 << 20,
    PLATFORM_MAX_SWEEPS = 64,
    PLATFORM_USUAL_BUFFER_KIB = 4096, /* of a switch; a guess */
    /* Of every network. A shorter transfer is over before the sharing of a link could matter. */
    PLATFORM_LONGEST_DIRECT = 18 << 10,
    PLATFORM_HEADER_BYTES = 64,
};

/* One collective's measured sizes on one set of hosts. */
struct platform_sweep {
    char op[16];
    int nodes, ranks_per_node;
    unsigned long long least_bytes, most_bytes;
};

struct platform {
    char name[64];
    char profile[16];  /* cxi, efa, efa-direct, tcp, ib or roce */
    char instance[64]; /* the DMI product name, such as p5.48xlarge */
    int gpus;
    int nics;
    int pci_switches;  /* GPUs and NICs are spread evenly over these */
    int nic_device_id; /* PCI device, such as 0xefa1 */
    bool pci_flat;     /* a guest sees no switch, only each group's host bridge */
    double nic_pcie_gts;
    int nic_pcie_lanes;
    bool rdma_read, rdma_write, gpu_direct;
    bool unsolicited_writes; /* a write with completion data needs no posted receive */
    bool in_order_option;    /* the NIC admits to placing whole 128-byte blocks */
    double nic_gbps;
    double latency_us;          /* one way, between hosts */
    double message_overhead_us; /* processor time to post one operation */
    double message_gap_us;      /* a NIC's time for one packet, on top of its bytes */
    double stream_gbps;         /* the rate that one message gets; 0 for the NIC's */

    char topology[16];  /* star, fat-tree, rail or dragonfly */
    char placement[16]; /* packed, spread or random */
    int leaf_hosts, pod_hosts, cluster_hosts;
    int switch_buffer_kib; /* that can wait for one NIC before its senders are slowed */
    /* The bandwidth below a leaf switch, or a star's core, over that above; the same for a pod. */
    double oversubscription, pod_oversubscription;
    double hop_latency_us; /* of each switch after the first */

    /* For replay and prediction, which model what happens inside a host. */
    char gpu[16], cpu[16]; /* their kinds, as NCCL's tuning tells them apart; may be empty */
    double intra_gbps;     /* from one GPU to the others of its host */
    double intra_latency_us;
    double host_launch_us; /* of the CPU, which launches while the run before is under way */
    double kernel_launch_us, kernel_step_us, kernel_fence_us;
    double kernel_copy_gbps; /* of one channel */
    double kernel_ll_us, kernel_ll128_us, kernel_simple_us;
    double proxy_us, proxy_ll_gbps, proxy_p2p_gbps; /* a rate of 0 is no limit */

    int nccl_version; /* 22809 for 2.28.9; 0 for the newest that is modelled */
    char nccl_algorithm[16], nccl_protocol[16]; /* empty where NCCL chooses */
    double nccl_bus_gbps; /* that NCCL assumes when it chooses; 0 for a usual figure */
    double nccl_nic_gbps, nccl_latency_us; /* as the plugin reports them; 0 for nic_gbps */
    bool nccl_ll128, nccl_nvls, nccl_pxn;
    int nccl_channels;                                            /* 0 where NCCL chooses */
    int nccl_buffer_kib, nccl_p2p_chunk_kib, nccl_nvls_chunk_kib; /* 0 for NCCL's defaults */

    /* Of a calibrated platform: what it was fitted to, and the error that 4 in 5 of those times
     * stayed within, where latency rules, in between, and where bandwidth rules. */
    struct platform_sweep fitted_to[PLATFORM_MAX_SWEEPS];
    int sweep_count;
    double fit_error_small, fit_error_middle, fit_error_large;
};

/* Whether its NICs are InfiniBand's or RoCE's. */
bool platform_has_verbs(const struct platform *platform);

/* Takes a built-in name, or the path of a platform file or of NCCL's topology XML. On failure,
 * error names the line and the cause. */
bool platform_load(struct platform *platform, const char *name_or_path, char *error, size_t size);
/* Writes a file that platform_load reads back. */
void platform_write(const struct platform *platform, FILE *out);
/* The built-in names in turn, then null. */
const char *platform_builtin_name(size_t index);

#endif
