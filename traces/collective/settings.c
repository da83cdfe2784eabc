#include "traces/collective/settings.h"

#include "common/units.h"

#include <string.h>
#include <sys/param.h>

static const struct {
    const char *name, *products[8];
} gpu_kinds[GPU_KINDS] = {
    [GPU_VOLTA] = {"volta", {"V100", "P100", "Tesla T4", "RTX 20"}},
    [GPU_AMPERE] = {"ampere", {"A100", "A800", "A10", "A30", "A40", "NVIDIA L", "RTX"}},
    [GPU_HOPPER] = {"hopper", {"H100", "H20", "H800"}},
    [GPU_BLACKWELL] = {"blackwell", {"B100", "B200", "B300"}},
};

const char *gpu_kind_of_product(const char *product)
{
    for (enum gpu_kind kind = GPU_VOLTA; kind < GPU_KINDS; kind++)
        for (size_t i = 0; i < COUNT_OF(gpu_kinds->products) && gpu_kinds[kind].products[i]; i++)
            if (strstr(product, gpu_kinds[kind].products[i]))
                return gpu_kinds[kind].name;
    return NULL;
}

static bool parse_list(const char *text, bool protocols, unsigned *set, struct error *error)
{
    *set = 0;
    for (const char *at = text; at && *at; at += strspn(at, ", ")) {
        char name[16];
        int length = strcspn(at, ", ");
        snprintf(name, sizeof name, "%.*s", length, at);
        unsigned value = protocols ? protocol_named(name) : algorithm_named(name);
        if (value != (protocols ? PROTOCOL_ANY : ALGORITHM_ANY))
            *set |= 1u << value;
        else if (strcmp(name, "auto") != 0)
            return error_set(error, "'%.*s' is not %s", length, at,
                             protocols ? "ll, ll128 or simple"
                                       : "ring, tree, nvls, nvls_tree or pat");
        at += length;
    }
    return true;
}

bool nccl_settings_parse(struct nccl_settings *settings, const char *algorithms,
                         const char *protocols, struct error *error)
{
    return parse_list(algorithms, false, &settings->algorithms, error) &&
           parse_list(protocols, true, &settings->protocols, error);
}

struct nccl_settings nccl_settings_of(const struct platform *platform)
{
    int gpus = MAX(platform->gpus, 1), devices = MIN(platform->nics, gpus);
    int rails = platform->nics / devices;
    double nic_gbps = platform->nccl_nic_gbps ? platform->nccl_nic_gbps : platform->nic_gbps;
    struct nccl_settings settings = {
        .channels = platform->nccl_channels,
        .bus_gbps = platform->nccl_bus_gbps,
        .version = platform->nccl_version,
        .buffer_bytes = platform->nccl_buffer_kib * KIB,
        .p2p_chunk = platform->nccl_p2p_chunk_kib * KIB,
        .nvls_chunk = platform->nccl_nvls_chunk_kib * KIB,
        .no_ll128 = !platform->nccl_ll128,
        /* Only hosts of eight or more GPUs have NVSwitches. */
        .no_nvls = !platform->nccl_nvls || gpus < 8,
        /* Elsewhere it moves no traffic to another link. */
        .pxn = platform->nccl_pxn && !strcmp(platform->topology, "rail"),
        .amd = !strcmp(platform->cpu, "amd"),
        .gpus = gpus,
        .devices = devices,
        .device_gbps = nic_gbps * rails,
        .latency_us = platform->nccl_latency_us,
    };
    for (enum gpu_kind kind = GPU_VOLTA; kind < GPU_KINDS; kind++)
        if (!strcmp(platform->gpu, gpu_kinds[kind].name))
            settings.gpu = kind;
    settings.no_ll128 |= settings.gpu && !platform->gpu_direct;
    struct error unused;
    nccl_settings_parse(&settings, platform->nccl_algorithm, platform->nccl_protocol, &unused);
    return settings;
}
