/* Faults of the C library's calls. */
#include "sim/faults/inject.h"
#include "sim/guest/internal.h"

#include <errno.h>

static bool (*spared)(void);

void guests_spare(bool (*is_spared)(void))
{
    spared = is_spared;
}

bool guest_call_fails(enum fault_call call, int error)
{
    if (sim_rank() < 0 || (spared && spared()) ||
        !fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, call))
        return false;
    errno = error;
    return true;
}
