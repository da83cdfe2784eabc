/* What a message costs on the simulator, where work can be counted exactly. */
#ifndef RAILYARD_BENCH_COUNTS_H
#define RAILYARD_BENCH_COUNTS_H

#include "bench/pair.h"

enum {
    COUNTS_MAX_NICS = 64
};

/* One rank's totals so far; zero outside the simulator. */
struct counts {
    uint64_t calls, wire_messages;
    uint64_t rail_bytes[COUNTS_MAX_NICS], nic_busy_ns[COUNTS_MAX_NICS];
};

struct counts counts_read(struct bench_pair *pair);
/* Both ranks call it after a stream of `messages`. */
void counts_report(struct bench_pair *pair, enum bench_test test, const struct counts *before,
                   uint64_t messages, size_t size, double each_ns);

#endif
