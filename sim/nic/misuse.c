#include "sim/nic/misuse.h"

#include "common/random.h"
#include "sim/engine/map.h"
#include "sim/faults/inject.h"

#include <stdio.h>

void misuse_tell(int rank, const char *call, const char *page, const char *format,
                 va_list arguments)
{
    static struct map told;
    uint64_t kind = random_mix(random_mix((uintptr_t)format, (uintptr_t)call), rank);
    if (fault_state(FAULT_UNCHECKED, (struct fault_site){rank, -1}) || map_get(&told, kind))
        return;
    map_put(&told, kind, &told);
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    sim_misuse(rank, "%s: %s (%s)", call, text, page);
}
