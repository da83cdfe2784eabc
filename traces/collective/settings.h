/* What NCCL knows of a host and has been told, before it chooses anything. */
#ifndef RAILYARD_TRACES_COLLECTIVE_SETTINGS_H
#define RAILYARD_TRACES_COLLECTIVE_SETTINGS_H

#include "sim/platform/platform.h"
#include "traces/job/job.h"

enum {
    NCCL_USUAL_VERSION = 22809
};

enum gpu_kind {
    GPU_UNKNOWN,
    GPU_VOLTA,
    GPU_AMPERE,
    GPU_HOPPER,
    GPU_BLACKWELL,
    GPU_KINDS
};

/* They apply where the trace is silent. Zeroed leaves everything to NCCL, on an unknown host. */
struct nccl_settings {
    unsigned algorithms; /* a bit for each allowed, as NCCL_ALGO */
    unsigned protocols;  /* as NCCL_PROTO */
    int channels;
    double bus_gbps; /* the bandwidth that NCCL's cost model assumes */
    int version;
    uint32_t buffer_bytes, p2p_chunk, nvls_chunk;
    bool no_ll128, no_nvls;
    bool pxn; /* a GPU sends through the NIC on its peer's rail */

    enum gpu_kind gpu;
    bool amd;
    int gpus, devices; /* of a host; a device is the NICs that serve one GPU */
    double device_gbps, latency_us;
};

struct nccl_settings nccl_settings_of(const struct platform *platform);
/* From lists such as "ring" and "ll,simple"; NULL, "" and "auto" allow all. */
bool nccl_settings_parse(struct nccl_settings *settings, const char *algorithms,
                         const char *protocols, struct error *error);

/* The platform's word for a product such as "NVIDIA A100-SXM4-40GB"; NULL if it is not known. */
const char *gpu_kind_of_product(const char *product);

#endif
