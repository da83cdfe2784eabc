#include "core/native/collectives/reduce.h"

#include "core/native/base/report.h"

#include <stdbool.h>

ry_result reduce_check(ry_type type, ry_reduction reduction, size_t *element_size)
{
    if ((unsigned)type > RY_DOUBLE)
        return report(RY_INVALID, "there is no ry_type %d", (int)type);
    if ((unsigned)reduction > RY_BIT_XOR)
        return report(RY_INVALID, "there is no ry_reduction %d", (int)reduction);
    if (type >= RY_FLOAT && reduction >= RY_BIT_AND)
        return report(RY_INVALID, "a bitwise reduction needs an integer type");
    bool narrow = type == RY_INT32 || type == RY_UINT32 || type == RY_FLOAT;
    *element_size = narrow ? sizeof(uint32_t) : sizeof(uint64_t);
    return RY_OK;
}

/* Signed integers are added and multiplied as unsigned ones, so that they wrap. */
#define ARITHMETIC(a, b, wrapping)                                                                 \
    (reduction == RY_SUM       ? (wrapping)(a) + (wrapping)(b)                                     \
     : reduction == RY_PRODUCT ? (wrapping)(a) * (wrapping)(b)                                     \
                               : (wrapping)((reduction == RY_MIN) == ((b) < (a)) ? (b) : (a)))

#define BITWISE(a, b)                                                                              \
    (reduction == RY_BIT_AND ? (a) & (b) : reduction == RY_BIT_OR ? (a) | (b) : (a) ^ (b))

#define COMBINE(type, result)                                                                      \
    for (size_t i = 0; i < length / sizeof(type); i++) {                                           \
        const type a = ((const type *)into)[i], b = ((const type *)from)[i];                       \
        ((type *)into)[i] = (type)(result);                                                        \
    }

void reduce(void *into, const void *from, size_t length, ry_type type, ry_reduction reduction)
{
    if (reduction >= RY_BIT_AND) {
        COMBINE(uint32_t, BITWISE(a, b))
    } else if (type == RY_INT32) {
        COMBINE(int32_t, ARITHMETIC(a, b, uint32_t))
    } else if (type == RY_UINT32) {
        COMBINE(uint32_t, ARITHMETIC(a, b, uint32_t))
    } else if (type == RY_INT64) {
        COMBINE(int64_t, ARITHMETIC(a, b, uint64_t))
    } else if (type == RY_UINT64) {
        COMBINE(uint64_t, ARITHMETIC(a, b, uint64_t))
    } else if (type == RY_FLOAT) {
        COMBINE(float, ARITHMETIC(a, b, float))
    } else {
        COMBINE(double, ARITHMETIC(a, b, double))
    }
}
