#include "sim/engine/engine.h"
#include "sim/engine/hash.h"

struct sim_random sim_random_stream(const char *name, uint64_t index)
{
    return (struct sim_random){random_mix(random_mix(sim_config()->seed, hash_text(name)), index)};
}

uint64_t sim_random_next(struct sim_random *random)
{
    return random_scramble(random->state += RANDOM_STEP);
}

uint64_t sim_random_below(struct sim_random *random, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)sim_random_next(random) * bound) >> 64);
}
