#include "core/endpoint/address_list.h"

#include <string.h>

_Static_assert(ADDRESS_SIZE_MAX < 64, "a mask has a bit for each byte");

static size_t mask_size(size_t address_size)
{
    return (address_size + 7) / 8;
}

unsigned address_list_pack(const struct address *addresses, unsigned count, uint8_t *packed,
                           size_t room)
{
    memset(packed, 0, room);
    struct address before = {0};
    for (unsigned i = 0; i < count; before = addresses[i++]) {
        uint8_t entry[sizeof(uint64_t) + ADDRESS_SIZE_MAX];
        uint64_t mask = 0;
        size_t used = mask_size(addresses[i].size);
        for (size_t at = 0; at < addresses[i].size; at++) {
            if (addresses[i].bytes[at] == before.bytes[at])
                continue;
            mask |= UINT64_C(1) << at;
            entry[used++] = addresses[i].bytes[at];
        }
        if (used > room)
            return i;
        memcpy(entry, &mask, mask_size(addresses[i].size));
        memcpy(packed, entry, used);
        packed += used;
        room -= used;
    }
    return count;
}

unsigned address_list_unpack(const uint8_t *packed, size_t room, size_t size,
                             struct address *addresses, unsigned count)
{
    if (size > ADDRESS_SIZE_MAX)
        return 0;
    struct address address = {.size = size};
    for (unsigned i = 0; i < count; addresses[i++] = address) {
        uint64_t mask = 0;
        size_t used = mask_size(size);
        if (used <= room)
            memcpy(&mask, packed, used);
        if (!mask || mask >> size || used + (size_t)__builtin_popcountll(mask) > room)
            return i;
        for (; mask; mask &= mask - 1)
            address.bytes[__builtin_ctzll(mask)] = packed[used++];
        packed += used;
        room -= used;
    }
    return count;
}
