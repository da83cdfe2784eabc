/* Rank, size and all-gather for a program that brings none of its own. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_BOOTSTRAP_H
#define RAILYARD_CORE_NATIVE_STARTUP_BOOTSTRAP_H

#include "core/include/railyard.h"

/* Lets a launcher that watches for hangs know what the rank waits for, and from which peer or -1.
 * NULL says that something has finished. */
typedef void wait_observer(int peer, const char *awaited);

ry_result bootstrap_fill(ry_context_options *options, wait_observer **observer);

#endif
