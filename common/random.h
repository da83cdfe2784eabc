/* Seeded random numbers (SplitMix64): the same on every host and in every build. */
#ifndef RAILYARD_COMMON_RANDOM_H
#define RAILYARD_COMMON_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#define RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)

struct random {
    uint64_t state;
};

static inline uint64_t random_scramble(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

/* Hashes two numbers into one; their order matters. */
static inline uint64_t random_mix(uint64_t first, uint64_t second)
{
    return random_scramble(random_scramble(first + RANDOM_STEP) + second);
}

/* Different streams of one seed are independent. */
static inline struct random random_seeded(uint64_t seed, uint64_t stream)
{
    return (struct random){random_mix(seed, stream)};
}

static inline uint64_t random_next(struct random *random)
{
    return random_scramble(random->state += RANDOM_STEP);
}

/* From 0 to bound - 1; 0 for a bound of 0. */
static inline uint64_t random_below(struct random *random, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)random_next(random) * bound) >> 64);
}

/* From `low` to `high`, both included. */
static inline uint64_t random_between(struct random *random, uint64_t low, uint64_t high)
{
    return low + random_below(random, high - low + 1);
}

/* At least 0 and less than 1. */
static inline double random_fraction(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

static inline bool random_chance(struct random *random, double probability)
{
    return random_fraction(random) < probability;
}

#endif
