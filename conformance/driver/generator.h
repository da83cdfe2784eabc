/* Legal call sequences drawn from the run's seed. Fewer messages give a prefix of the same run. */
#ifndef RAILYARD_CONFORMANCE_GENERATOR_H
#define RAILYARD_CONFORMANCE_GENERATOR_H

#include "conformance/driver/traffic.h"

/* A flow of `count` messages with random groups, sizes, memory, windows and timing. */
struct flow *generator_flow(struct driven_link *link, size_t count, uint64_t stream);
/* Opens, uses and closes connections among all ranks until trial->messages have been sent. */
void generator_run(struct driver *driver);

#endif
