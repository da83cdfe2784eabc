/* The addresses of a device's rails, packed so that four of EFA's fit an NCCL handle. Each is a
 * mask of the bytes in which it differs from the one before, and then those bytes. The first is
 * compared with zeros. An empty mask, or the end of the room, ends the list. */
#ifndef RAILYARD_CORE_ENDPOINT_ADDRESS_LIST_H
#define RAILYARD_CORE_ENDPOINT_ADDRESS_LIST_H

#include "core/fabric/address_vector.h"

/* The addresses must be distinct, and of one size. Fills all the room, and returns how many fit. */
unsigned address_list_pack(const struct address *addresses, unsigned count, uint8_t *packed,
                           size_t room);
/* Reads up to `count`, each of `size` bytes, and returns how many there were. */
unsigned address_list_unpack(const uint8_t *packed, size_t room, size_t size,
                             struct address *addresses, unsigned count);

#endif
