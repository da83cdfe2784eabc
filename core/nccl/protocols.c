#include "core/nccl/protocols.h"

#include "core/endpoint/control/control.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

static bool places_by_copying(const struct provider *provider)
{
    return provider->is_efa
               ? provider->feature == FEATURE_TAGS
               : strcmp(provider->name, "tcp") == 0 || strcmp(provider->name, "sockets") == 0;
}

static bool list_allows(const char *list, const char *protocol)
{
    bool excludes = *list == '^';
    for (list += excludes; *list && *list != ';'; list += *list == ',') {
        size_t length = strcspn(list, ",;");
        if (length == strlen(protocol) && strncasecmp(list, protocol, length) == 0)
            return !excludes;
        list += length;
    }
    return excludes;
}

/* "LL,Simple;allreduce:^LL": the first list is for every collective, unless it names one. */
bool protocols_allow(const char *setting, const char *protocol)
{
    for (const char *part = setting; *part; part += *part == ';') {
        size_t length = strcspn(part, ";"), name = strcspn(part, ":;");
        bool named = name < length;
        if ((named && part == setting) || list_allows(named ? part + name + 1 : part, protocol))
            return true;
        part += length;
    }
    return false;
}

void protocols_restrict(const struct network *network, struct cause *unsafe)
{
    const struct provider *provider = &network->provider;
    *unsafe->text = '\0';
    if (provider->places_in_order)
        return;
    bool ll_is_safe = ll_fits_frames(provider);
    const char *safe = ll_is_safe ? "^LL128" : "Simple", *chosen = getenv("NCCL_PROTO");
    if (!chosen || !*chosen) {
        setenv("NCCL_PROTO", safe, 1);
        log_line(&network->logger, LOG_INFO,
                 "sets NCCL_PROTO=%s: provider %s promises no order of placement here", safe,
                 provider->name);
        return;
    }
    const char *risky = protocols_allow(chosen, "LL128")               ? "LL128"
                        : !ll_is_safe && protocols_allow(chosen, "LL") ? "LL"
                                                                       : NULL;
    if (!risky)
        log_line(&network->logger, LOG_INFO,
                 "NCCL_PROTO is %.60s, and provider %s promises no order of placement", chosen,
                 provider->name);
    else if (places_by_copying(provider))
        cause_write(unsafe,
                    "NCCL_PROTO=%.60s allows %s, which would corrupt data: provider %s copies "
                    "bytes into place in any order. Unset it, or set it to %s",
                    chosen, risky, provider->name, safe);
    else
        log_line(&network->logger, LOG_WARNING,
                 "NCCL_PROTO=%.60s allows %s, which needs an order of placement that provider %s "
                 "does not promise here. Only %s is sure to be safe",
                 chosen, risky, provider->name, safe);
}
