/* What NCCL's own log says of how it has set up the first host. */
#ifndef RAILYARD_TRACES_NCCL_LOG_H
#define RAILYARD_TRACES_NCCL_LOG_H

#include "sim/platform/platform.h"

#include <stdint.h>

struct nccl_gpu {
    uint64_t nics;  /* a bit for each that it uses, or else for the nearest */
    bool connected; /* it has a connection between hosts */
    bool relayed;   /* some go through another GPU's NIC: PXN */
    bool via_host;  /* some lack GPUDirect */
    bool sends_directly, receives_directly;
    char path[8]; /* NCCL's word for the way to the nearest NIC, such as PIX */
    double gbps;  /* what NCCL expects of that way, times the NICs for each GPU */
};

struct nccl_setup {
    char network[64];
    int channels, nvls_channels, p2p_channels, p2p_channels_per_peer;
    double ring_gbps; /* of all rings together */
    int gpu_count, nic_count;
    struct nccl_gpu gpus[PLATFORM_MAX_GPUS];
    char nic_names[PLATFORM_MAX_NICS][48];
    bool nics_lack_gpu_memory;
};

/* The first host has the ranks below `gpus`. */
void nccl_setup_read(struct nccl_setup *setup, const char *log, int gpus);

/* Whether there are connections between hosts, and all of them reach GPU memory. */
bool nccl_setup_is_direct(const struct nccl_setup *setup);

/* From the first line of tuning between `log` and `end`; else they stay as they are. */
void nccl_choice_read(const char *log, const char *end, const char **algorithm,
                      const char **protocol);

#endif
