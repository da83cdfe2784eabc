#include "common/unit/unit.h"
#include "core/nccl/ordered_copy.h"

#include <stdint.h>
#include <string.h>

static void copies_exactly_its_range_at_any_alignment(void)
{
    _Alignas(128) uint8_t from[600], to[600], expected[600];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(i % 251 + 1);
    int wrong = 0;
    for (size_t offset = 0; offset < 137; offset++) {
        for (size_t size = 0; size < 400; size++) {
            memset(to, 0, sizeof to);
            memset(expected, 0, sizeof expected);
            memcpy(expected + offset, from + size % 9, size);
            ordered_copy(to + offset, from + size % 9, size);
            wrong += memcmp(to, expected, sizeof to) != 0;
        }
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

UNIT_TESTS(UNIT(copies_exactly_its_range_at_any_alignment));
