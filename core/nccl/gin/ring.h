/* An all-gather over the net plugin's own connections. NCCL passes one small handle between ranks,
 * and a native context needs two rounds of larger cards. */
#ifndef RAILYARD_CORE_NCCL_GIN_RING_H
#define RAILYARD_CORE_NCCL_GIN_RING_H

#include "core/nccl/net.h"
#include "railyard.h"

struct ring {
    struct net_context *net;
    int device;
    void *listen_comm;
    int rank, ranks;
    const void *next_handle;
    void *to_next, *from_previous; /* made on first use */
};

/* An ry_allgather. */
ry_result ring_all_gather(void *ring, const void *mine, void *all, size_t length,
                          int64_t timeout_ns);
void ring_close(struct ring *ring);

#endif
