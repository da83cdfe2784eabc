/*
 * Counts the instructions that a driver's post and test run in the code under test and the C
 * library, by single steps. The simulator's own, which stand in for the provider, locks and clocks,
 * are left out, and so are a plugin's own threads. All simulated ranks share the one count.
 */
#ifndef RAILYARD_BENCH_INSTRUCTIONS_H
#define RAILYARD_BENCH_INSTRUCTIONS_H

#include "bench/bench.h"

/* The same driver, counted. NULL on a processor other than x86-64. */
const struct bench_driver *instructions_counted(const struct bench_driver *driver);
uint64_t instructions_so_far(void);

#endif
