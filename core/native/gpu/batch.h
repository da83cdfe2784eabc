/* Small copies to and from GPU memory share their waits. Each wait can cost a whole time slice when
 * processes share a GPU. While a batch is open, copies are only started; what depends on them, the
 * replies and the signals, follows in order when it is settled. Outside one, each settles at once.
 */
#ifndef RAILYARD_CORE_NATIVE_GPU_BATCH_H
#define RAILYARD_CORE_NATIVE_GPU_BATCH_H

#include "core/native/memory/extent.h"

enum {
    BATCH_BYTES = 1 << 20,
    BATCH_ENTRIES = 128,
};

struct remote;

struct batch {
    bool open, copying;
    char *bytes; /* pinned */
    size_t used;
    unsigned reply_count, signal_count;
    struct batch_reply {
        struct remote *remote;
        ry_result result;
        const char *payload;
        size_t length;
    } replies[BATCH_ENTRIES];
    struct batch_signal {
        char *word;
        uint64_t add;
        uint64_t *value; /* among `bytes` */
    } signals[BATCH_ENTRIES];
};

/* Afterwards every copy has ended, every signal is added and every reply is queued. */
void batch_settle(ry_context *context);
/* Settles if a signal in this range is still to be added. */
void batch_settle_range(ry_context *context, const struct extent *range);

/* These return false if CUDA failed. */
bool batch_store(ry_context *context, void *device, const void *bytes, size_t length);
bool batch_signal(ry_context *context, char *device_word, uint64_t add);
/* Starts fetching. The bytes are there once settled, and until the next call. NULL if there is no
 * room without settling. */
const void *batch_fetch(ry_context *context, const struct extent *source);

/* Answers the peer's oldest get, flush or confirmed put, after all that came before it. */
void batch_reply(struct remote *remote, ry_result result, const struct extent *payload);

#endif
