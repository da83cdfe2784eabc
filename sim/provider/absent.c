/* A fabric with no provider. Weak, so that any definition elsewhere wins. */
#include "sim/engine/parts.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))

WEAK const struct sim_symbol provider_symbols[] = {{NULL, NULL}};
WEAK bool provider_check(const struct sim_config *config, char *error, size_t size)
{
    return true;
}
WEAK void provider_start(void)
{
}
WEAK void provider_rank_exited(int rank)
{
}
WEAK void provider_rank_killed(int rank)
{
}
WEAK void provider_describe(int rank, FILE *out)
{
}
WEAK void provider_conclude(void)
{
}
WEAK bool provider_counter(int rank, const char *name, uint64_t *value)
{
    return false;
}
WEAK bool provider_inject(const char *fault, char *error, size_t size)
{
    return false;
}
WEAK void provider_stop_faults(void)
{
}
