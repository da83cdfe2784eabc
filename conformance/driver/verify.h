/* Judges what a receive left in memory, and says what it holds instead. */
#ifndef RAILYARD_CONFORMANCE_VERIFY_H
#define RAILYARD_CONFORMANCE_VERIFY_H

#include "conformance/driver/transfer.h"

/* Marks a buffer and its surroundings as unwritten. */
void verify_prepare(const struct part *part);
bool verify_has_arrived(const struct case_transfer *transfer);
/* Bytes, sizes and surroundings. Afterwards the buffers are marked unwritten again. */
void verify_received(const struct case_transfer *transfer);
/* Nothing has been written since verify_received. */
void verify_left_alone(const struct case_transfer *transfer);

#endif
