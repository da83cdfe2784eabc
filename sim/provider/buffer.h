/* Memory that a client has lent, on the host or on a device, and the rules for lending it. */
#ifndef RAILYARD_SIM_PROVIDER_BUFFER_H
#define RAILYARD_SIM_PROVIDER_BUFFER_H

#include "sim/provider/region.h"

struct buffer {
    size_t length, count;
    struct segment {
        char *base;
        size_t length;
        const struct region *region; /* null where the provider needs none */
    } segments[IOV_LIMIT];
};

enum buffer_use {
    BUFFER_COPIED, /* injected: read before the call returns */
    BUFFER_SENT,
    BUFFER_WRITTEN_OUT, /* the source of a write */
    BUFFER_RECEIVED,
    BUFFER_READ_INTO,
};

/* Checks count, descriptors, bounds and access. */
int buffer_borrow(struct buffer *buffer, const struct domain *domain, const char *call,
                  const struct fi_msg_tagged *message, enum buffer_use use);

/* Whether hardware could still reach it: no registration under it has been closed. */
bool buffer_registered(const struct buffer *buffer);

/* `call` is the one that lent the buffer. */
void buffer_read(const struct buffer *buffer, size_t offset, void *to, size_t length,
                 const char *call);
void buffer_write(const struct buffer *buffer, size_t offset, const void *from, size_t length,
                  const char *call);

/* Changes when the bytes do: any of a short buffer's, a sample of a long one's. */
uint64_t buffer_fingerprint(const struct buffer *buffer);

#endif
