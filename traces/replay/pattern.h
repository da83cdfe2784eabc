/*
 * Payload at the speed of memcpy and memcmp. Every message is a stretch of one endless random
 * sequence, and its key says where it starts, so a stale, shifted or misrouted message shows.
 */
#ifndef RAILYARD_TRACES_REPLAY_PATTERN_H
#define RAILYARD_TRACES_REPLAY_PATTERN_H

#include "harness/rank.h"

enum {
    PATTERN_STARTS = 8191, /* a prime: so many messages in a row all differ */
    PATTERN_PERIOD = 128 * PATTERN_STARTS,
    PATTERN_STRETCH = 1 << 20, /* the most that is in one piece */
    PATTERN_BYTES = 2 << 20,
};

struct pattern {
    char *bytes;
};

void pattern_init(struct pattern *pattern);
void pattern_free(struct pattern *pattern);

/* The message from `offset` on, for PATTERN_STRETCH bytes. */
char *pattern_at(const struct pattern *pattern, uint64_t key, uint64_t offset);

/* A rank's way to its buffers. */
struct painter {
    const struct pattern *pattern;
    struct rank *rank;
    enum rank_memory memory;
    char *scratch;
    bool patient; /* checks wait for bytes that have arrived but are not yet visible */
};

void painter_open(struct painter *painter, const struct pattern *pattern, struct rank *rank,
                  bool on_gpu);
void painter_close(struct painter *painter);
void painter_fill(const struct painter *painter, char *buffer, uint64_t size, uint64_t key,
                  uint64_t offset);
/* The index of the first wrong byte, or `size`. Sees what a kernel would see. */
uint64_t painter_check(const struct painter *painter, const char *buffer, uint64_t size,
                       uint64_t key, uint64_t offset);

#endif
