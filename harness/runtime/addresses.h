#ifndef RAILYARD_HARNESS_RUNTIME_ADDRESSES_H
#define RAILYARD_HARNESS_RUNTIME_ADDRESSES_H

#include <stdint.h>

/* Runs `body`, which ends the process, with a heap and addresses that depend on the seed alone.
 * Returns only if it cannot. */
void addresses_run_afresh(uint64_t seed, void (*body)(void));

#endif
