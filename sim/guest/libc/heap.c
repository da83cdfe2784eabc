/* Guests share the simulator's heap. It only watches what they give back. */
#include "sim/effect.h"
#include "sim/guest/internal.h"

#include <malloc.h>

/* C++'s operator delete, which a sanitiser tells apart from free. */
void _ZdlPv(void *block);

static void release(void *block, void (*real)(void *))
{
    if (!block)
        return;
    size_t size = malloc_usable_size(block);
    sim_effect((struct sim_effect){SIM_FREED, block, size});
    real(block);
}

static void fake_free(void *block)
{
    release(block, free);
}

static void fake_delete(void *block)
{
    release(block, _ZdlPv);
}

const struct sim_symbol heap_symbols[] = {
    FAKE(free),
    FAKE_AS(_ZdlPv, fake_delete),
    FAKE_AS(_ZdlPvm, fake_delete),
    {NULL, NULL},
};
