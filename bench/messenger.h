/* Latency, rate and bandwidth of a tagged-message library between two ranks. The native API and MPI
 * run these same loops. */
#ifndef RAILYARD_BENCH_MESSENGER_H
#define RAILYARD_BENCH_MESSENGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MESSENGER_DEPTH = 8
};

/* Every call is with the other rank. One that cannot go on ends the run. */
struct messenger {
    bool leads;
    uint64_t sample_ns; /* 0 for a short run of a fixed length */
    char *memory;       /* MESSENGER_DEPTH messages of the largest size */
    void (*transfer)(struct messenger *self, bool sending, void *data, size_t size);
    void (*post)(struct messenger *self, bool sending, void *data, size_t size, int slot);
    void (*wait_all)(struct messenger *self); /* for every slot */
    uint64_t (*now_ns)(struct messenger *self);
    void (*fail)(struct messenger *self, const char *why);
};

/* Does `count` rounds, on both ranks. */
typedef void messenger_work(struct messenger *messenger, uint64_t count, size_t size);

/* Keeps the two ranks on different CPUs, if there are two. */
void messenger_take_a_cpu(const struct messenger *messenger);

/* After warming up: the time of one round, as the leader saw it. */
double messenger_time_ns(struct messenger *messenger, messenger_work *work, size_t size);

double messenger_half_round_trip_us(struct messenger *messenger, size_t size);
double messenger_messages_a_second(struct messenger *messenger, size_t size);

#endif
