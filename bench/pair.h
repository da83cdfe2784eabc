/* Two ranks that drive a subject's channels the way NCCL's proxy does. */
#ifndef RAILYARD_BENCH_PAIR_H
#define RAILYARD_BENCH_PAIR_H

#include "bench/bench.h"

/* A channel and its ring of buffers. */
struct bench_ring {
    void *channel;
    char *memory;
    uint64_t posted, finished;
};

struct bench_pair {
    struct rank *rank;
    const struct bench_options *options;
    const struct bench_driver *driver;
    void *session;
    bool leads; /* rank 0, which sends streams and keeps the time */
    size_t slot_bytes;
    struct bench_ring out, in;
    unsigned empty_polls, patience;
};

/* Opens the driver, for messages of up to `largest` bytes. */
void bench_pair_open(struct bench_pair *pair, struct rank *rank, const struct bench_job *job,
                     size_t largest);
/* Opens a channel each way, which ping-pongs and streams need. */
void bench_pair_connect(struct bench_pair *pair);

/* Both ranks make the same calls. Each returns the nanoseconds that it took on this rank. */
typedef uint64_t pair_work(struct bench_pair *pair, uint64_t count, size_t size);

pair_work pair_ping_pong;
/* From rank 0 to rank 1, and one small message back. */
pair_work pair_stream;
/* Listen, connect, register, one message, close: one after the other. */
pair_work pair_cycle_connections;
/* The same, but all at once and left open. */
pair_work pair_add_connections;

enum {
    PAIR_MAX_CONNECTIONS = 128
}; /* in one call of the last */

/* Rank 0's value, on both. */
uint64_t bench_pair_agree(struct bench_pair *pair, uint64_t value);
/* The other rank's value. */
double bench_pair_swap(struct bench_pair *pair, double value);

#endif
