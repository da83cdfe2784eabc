/* libfabric's interface, with the numbers that releases after 1.17 added to it. */
#ifndef RAILYARD_SIM_PROVIDER_ABI_H
#define RAILYARD_SIM_PROVIDER_ABI_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

#define ABI_MR_BASIC 1
#define ABI_MR_DMABUF (1ULL << 40)

#define ABI_EFA_FEATURES "efa feature ops"

struct abi_efa_features {
    bool (*query)(const char *name);
};

struct abi_dmabuf {
    int fd;
    uint64_t offset;
    size_t length;
    void *base;
};

enum abi_option {
    OPTION_CUDA_API_PERMITTED = 10,
    OPTION_SHARED_MEMORY_PERMITTED,
    OPTION_MAX_MSG_SIZE,
    OPTION_MAX_TAGGED_SIZE,
    OPTION_MAX_RMA_SIZE,
    OPTION_INJECT_MSG_SIZE = 16,
    OPTION_INJECT_TAGGED_SIZE,
    OPTION_INJECT_RMA_SIZE,

    OPTION_EFA_RNR_RETRY = -(0xefa << 16),
    OPTION_EFA_EMULATED_READ,
    OPTION_EFA_EMULATED_WRITE,
    OPTION_EFA_EMULATED_ATOMICS,
    OPTION_EFA_USE_DEVICE_RDMA,
    OPTION_EFA_SEND_IN_ORDER,
    OPTION_EFA_WRITE_IN_ORDER,
    OPTION_EFA_HOMOGENEOUS_PEERS,
    OPTION_EFA_UNSOLICITED_WRITES,
};

#endif
