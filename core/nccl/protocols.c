#include "core/nccl/protocols.h"

#include "core/endpoint/control.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS_IN_A_BUFFER = 8,
    LL_BUFFER_SIZE_DEFAULT = 512 * 1024,
    FRAME_OVERHEAD = 64,
};

/* What fits in a frame is copied into host memory by us, in order. */
static bool ll_fits_frames(const struct provider *provider)
{
    const char *setting = getenv("NCCL_LL_BUFFSIZE");
    unsigned long long size = setting ? strtoull(setting, NULL, 0) : LL_BUFFER_SIZE_DEFAULT;
    return !provider->device_memory &&
           size / SLOTS_IN_A_BUFFER + FRAME_OVERHEAD <= control_frame_max(provider);
}

void protocols_restrict(const struct network *network)
{
    const struct provider *provider = &network->provider;
    if (provider->places_in_order)
        return;
    const char *safe = ll_fits_frames(provider) ? "^LL128" : "Simple",
               *chosen = getenv("NCCL_PROTO");
    if (!chosen || !*chosen) {
        setenv("NCCL_PROTO", safe, 1);
        chosen = safe;
    }
    if (strcmp(chosen, safe) == 0)
        log_line(&network->logger, LOG_INFO,
                 "NCCL_PROTO is %s, since provider %s promises no order of placement", safe,
                 provider->name);
    else
        log_line(&network->logger, LOG_INFO,
                 "NCCL_PROTO stays %.60s as you set it; provider %s is safe only within %s", chosen,
                 provider->name, safe);
}
