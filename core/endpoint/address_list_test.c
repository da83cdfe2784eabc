#include "common/unit/unit.h"
#include "core/endpoint/address_list.h"

#include <stdlib.h>
#include <string.h>

enum {
    RAILS = 4,
    EFA_ADDRESS_SIZE = 32,
    /* What the header leaves of NCCL's two sizes of handle. */
    SMALL_ROOM = 36,
    FULL_ROOM = 92,
};

static unsigned round_trip(const struct address *addresses, size_t room)
{
    uint8_t *packed = malloc(room);
    struct address read[RAILS] = {0};
    unsigned count = address_list_pack(addresses, RAILS, packed, room);
    CU_ASSERT_EQUAL(address_list_unpack(packed, room, addresses->size, read, RAILS), count);
    for (unsigned i = 0; i < count; i++) {
        CU_ASSERT_EQUAL(read[i].size, addresses->size);
        CU_ASSERT(!memcmp(read[i].bytes, addresses[i].bytes, addresses->size));
    }
    free(packed);
    return count;
}

static void four_efa_addresses_fit_a_full_handle(void)
{
    /* A link-local GID, a queue pair, padding and a key, with nothing in common but the prefix. */
    struct address addresses[RAILS];
    for (int rail = 0; rail < RAILS; rail++) {
        addresses[rail] = (struct address){.size = EFA_ADDRESS_SIZE, .bytes = {0xfe, 0x80}};
        memset(addresses[rail].bytes + 8, rail + 1, 10);
        memset(addresses[rail].bytes + 20, rail + 1, 4);
    }
    CU_ASSERT_EQUAL(round_trip(addresses, FULL_ROOM), RAILS);
}

static void any_addresses_come_back_or_are_left_out(void)
{
    unsigned seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        size_t size = 1 + rand_r(&seed) % ADDRESS_SIZE_MAX, room = 1 + rand_r(&seed) % FULL_ROOM;
        struct address addresses[RAILS];
        for (int rail = 0; rail < RAILS; rail++) {
            addresses[rail] = (struct address){.size = size, .bytes = {rail + 1}};
            for (size_t at = 1; at < size; at++)
                addresses[rail].bytes[at] = rand_r(&seed) % (trial % 2 ? 2 : 256);
        }
        unsigned count = round_trip(addresses, room);
        CU_ASSERT(count > 0 || size > EFA_ADDRESS_SIZE || room < SMALL_ROOM);
    }
}

static void a_mask_that_reaches_too_far_ends_the_list(void)
{
    struct address read[RAILS];
    CU_ASSERT_EQUAL(address_list_unpack((const uint8_t[]){0x03, 1, 2}, 3, 4, read, RAILS), 1);
    CU_ASSERT_EQUAL(address_list_unpack((const uint8_t[]){0x07, 1, 2}, 3, 4, read, RAILS), 0);
    CU_ASSERT_EQUAL(address_list_unpack((const uint8_t[]){0x11, 1, 2}, 3, 4, read, RAILS), 0);
    CU_ASSERT_EQUAL(address_list_unpack((const uint8_t[]){0x03, 1, 2}, 3, 255, read, RAILS), 0);
}

UNIT_TESTS(UNIT(four_efa_addresses_fit_a_full_handle),
           UNIT(any_addresses_come_back_or_are_left_out),
           UNIT(a_mask_that_reaches_too_far_ends_the_list));
