/* Parts of libfabric's interface that Debian's 1.17 headers lack. We declare them ourselves, so
 * that one binary built on old headers uses what a newer library offers. */
#ifndef RAILYARD_CORE_FABRIC_NEWER_API_H
#define RAILYARD_CORE_FABRIC_NEWER_API_H

#include <rdma/fi_domain.h>

#define NEWEST_API_KNOWN FI_VERSION(1, 20)
#define API_WITH_DMA_BUF FI_VERSION(1, 20)
#define REGISTER_DMA_BUF (UINT64_C(1) << 40)

enum {
    OPTION_CUDA_API_PERMITTED = 10,
    OPTION_SHARED_MEMORY_PERMITTED = 11,
    OPTION_MAX_MESSAGE_SIZE = 12,

    OPTION_EFA_FIRST = -(0xefa << 16),
    OPTION_EFA_EMULATED_WRITES = OPTION_EFA_FIRST + 2,
    OPTION_EFA_WRITES_IN_ORDER = OPTION_EFA_FIRST + 6,
};

/* Takes the place of the iovec in a registration with REGISTER_DMA_BUF. */
struct dma_buf_range {
    int descriptor;
    uint64_t offset;
    size_t size;
    void *base;
};

/* A newer library reads and writes fields past the end of these two. */
struct padded_mr_attr {
    struct fi_mr_attr known;
    uint64_t later[8];
};

struct padded_error_entry {
    struct fi_cq_err_entry known;
    uint64_t later[4];
};

#endif
