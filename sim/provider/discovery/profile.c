#include "sim/provider/discovery/profile.h"

#include "sim/engine/engine.h"

#define RMA_CAPS (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BASIC_CAPS                                                                                 \
    (FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM | RMA_CAPS)
#define MATCHING_CAPS (FI_TAGGED | FI_DIRECTED_RECV | FI_MULTI_RECV)
#define EFA_MR_MODE (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

const struct fake_profile profiles[PROFILES] = {
    {
        .id = PROFILE_EFA_DIRECT,
        .name = "efa-direct",
        .provider = "efa",
        .release = FI_VERSION(2, 5),
        .caps = BASIC_CAPS | FI_HMEM,
        .mode = FI_CONTEXT2,
        .mr_mode = EFA_MR_MODE | FI_MR_LOCAL,
        .progress = FI_PROGRESS_AUTO,
        .limits = {.message = EFA_MTU, .rma = 1 << 30, .inject = 32},
        .iov_limit = 2,
        .cq_data_size = 4,
        .transmit_depth = 4096,
        .receive_depth = 32768,
        .address_format = FI_ADDR_EFA,
        .protocol = FI_PROTO_EFA,
        .address_size = 32,
    },
    {
        .id = PROFILE_EFA,
        .name = "efa",
        .provider = "efa",
        .release = FI_VERSION(2, 5),
        .caps = BASIC_CAPS | MATCHING_CAPS | FI_ATOMIC | FI_HMEM,
        .order = FI_ORDER_SAS,
        .mr_mode = EFA_MR_MODE,
        .progress = FI_PROGRESS_MANUAL,
        .limits = {.message = SIZE_MAX, .rma = SIZE_MAX, .inject = 4096, .inject_rma = 4096},
        .eager_limit = 64 << 10,
        .iov_limit = NIC_SEGMENTS,
        .cq_data_size = 4,
        .transmit_depth = 4096,
        .receive_depth = 8192,
        .address_format = FI_ADDR_EFA,
        .protocol = FI_PROTO_EFA,
        .address_size = 32,
    },
    {
        .id = PROFILE_TCP,
        .name = "tcp",
        .provider = "tcp",
        .release = FI_VERSION(1, 18),
        .caps = BASIC_CAPS | MATCHING_CAPS | FI_RMA_EVENT,
        .order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW | FI_ORDER_WAS |
                 FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
                 FI_ORDER_RMA_WAW,
        .progress = FI_PROGRESS_AUTO,
        .limits = {.message = SIZE_MAX, .rma = SIZE_MAX, .inject = 128, .inject_rma = 128},
        .iov_limit = NIC_SEGMENTS,
        .cq_data_size = 8,
        .transmit_depth = 256,
        .receive_depth = 65536,
        .largest_depth = 65536,
        .address_format = FI_SOCKADDR_IN,
        .protocol = FI_PROTO_XNET,
        .address_size = 16,
    },
    {
        .id = PROFILE_CXI,
        .name = "cxi",
        .provider = "cxi",
        .release = FI_VERSION(2, 6),
        .caps = BASIC_CAPS | MATCHING_CAPS | FI_ATOMIC | FI_RMA_EVENT | FI_HMEM,
        .order = FI_ORDER_SAS,
        .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
        .progress = FI_PROGRESS_MANUAL,
        .limits = {.message = UINT32_MAX, .rma = UINT32_MAX, .inject = 192, .inject_rma = 192},
        .eager_limit = 16 << 10,
        .iov_limit = 1,
        .cq_data_size = 8,
        .transmit_depth = 1024,
        .receive_depth = 1024,
        .largest_depth = 16384,
        .address_format = FI_ADDR_CXI,
        .protocol = FI_PROTO_CXI,
        .address_size = 8,
    },
};

const struct fake_profile *profile_named(const char *name)
{
    for (size_t i = 0; i < PROFILES; i++)
        if (!strcasecmp(profiles[i].name, name))
            return &profiles[i];
    return NULL;
}

const struct fake_profile *profile_of_run(void)
{
    return profile_named(sim_config()->profile);
}

bool profile_offered(const struct fake_profile *profile)
{
    const struct fake_profile *run = profile_of_run();
    return profile == run || (run->id == PROFILE_EFA_DIRECT && profile->id == PROFILE_EFA);
}

uint64_t profile_caps(const struct fake_profile *profile)
{
    const struct platform *platform = &sim_config()->platform;
    uint64_t caps = profile->caps;
    if (!platform->gpu_direct)
        caps &= ~FI_HMEM;
    if (profile->id == PROFILE_EFA_DIRECT && !(platform->rdma_read && platform->rdma_write))
        caps &= ~RMA_CAPS;
    return caps;
}
