/* Makes bytes that have landed in device memory visible to the GPU, by reading back through each
 * NIC that carried them: a PCIe read cannot pass that NIC's earlier writes. */
#ifndef RAILYARD_CORE_ENDPOINT_BULK_GPU_FLUSH_H
#define RAILYARD_CORE_ENDPOINT_BULK_GPU_FLUSH_H

#include "core/endpoint/bulk/inlet.h"

struct gpu_flush_read {
    struct lane_read read;
    struct gpu_flush *flush;
    struct buffer *sink; /* NULL unless it is posted */
    unsigned nic;
    int error;
    bool lost; /* its lane is being reset for that */
    unsigned losses;
    uint64_t waited; /* since it was posted, while this process ran */
    uint64_t stamp;  /* when it was posted, or failed */
};

/* The client owns the storage until gpu_flush_poll gives an answer, or gpu_flush_cancel. */
struct gpu_flush {
    struct connection *connection;
    struct span buffer;
    uint32_t covers[RAILS_MAX]; /* the connection's device_stripes at the start */
    unsigned unread;            /* NICs, as a mask */
    uint64_t checked_at, failing_for;
    struct gpu_flush_read reads[RAILS_MAX];
};

/* `buffer` is any non-empty landing buffer in device memory. Covers all that landed before on this
 * connection. */
void gpu_flush_start(struct gpu_flush *flush, struct connection *connection, struct span buffer);
/* -EINPROGRESS until enough progress has been made, then 0; or an error, with the connection
 * failing, if one of those NICs keeps giving errors, or no answer. */
int gpu_flush_poll(struct gpu_flush *flush);
/* On return no read touches the buffer. Not for handlers. */
void gpu_flush_cancel(struct gpu_flush *flush);

#endif
