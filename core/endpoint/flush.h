/* Makes bytes that have landed in device memory visible to the GPU, by reading back through each
 * NIC: a PCIe read cannot pass earlier writes. */
#ifndef RAILYARD_CORE_ENDPOINT_FLUSH_H
#define RAILYARD_CORE_ENDPOINT_FLUSH_H

#include "core/endpoint/connection.h"

struct flush_read;

/* The client owns the storage until flush_poll gives an answer, or flush_cancel. */
struct flush {
    struct connection *connection;
    struct span buffer;
    uint64_t started_at;
    unsigned unposted; /* by NIC */
    unsigned tries;
    bool succeeded;
    int error;
    struct flush_read *reads[RAILS_MAX];
};

/* `buffer` is any non-empty landing buffer in device memory. Covers all that landed before. */
void flush_start(struct flush *flush, struct connection *connection, struct span buffer);
/* -EINPROGRESS until enough progress has been made, then 0 or an error. */
int flush_poll(struct flush *flush);
/* Makes progress for a moment, so that the reads are over before their memory goes. */
void flush_cancel(struct flush *flush);

/* For the endpoint's pool. */
size_t flush_read_size(void);

#endif
