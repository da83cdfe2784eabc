/* Fills the exported v12 table when the library is loaded. */
#include "conformance/mutants/mutant.h"

#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) ncclNet_v12_t ncclNetPlugin_v12;

static void overlay(const ncclNet_v12_t *table)
{
    static const char absent[sizeof(void *)];
    for (size_t at = 0; at < sizeof *table; at += sizeof absent)
        if (memcmp((const char *)table + at, absent, sizeof absent) != 0)
            memcpy((char *)&ncclNetPlugin_v12 + at, (const char *)table + at, sizeof absent);
}

__attribute__((constructor)) static void plant_defect(void)
{
    static const struct mutant *const families[] = {
        device_mutants, connection_mutants, request_mutants, payload_mutants,
        memory_mutants, teardown_mutants,   thread_mutants,
    };
    mutant_chosen = getenv("NCCL_NET_MUTANT");
    overlay(&specimen);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const struct mutant *mutant = families[i]; mutant->name; mutant++)
            if (mutant_is(mutant->name))
                overlay(&mutant->replaces);
}
