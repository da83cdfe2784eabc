/* The functions that libfabric itself exports. Guests get these, and no real provider is loaded. */
#include "sim/provider/discovery/info.h"
#include "sim/provider/objects/domain.h"

static uint32_t version(void)
{
    return profile_of_run()->release;
}

static int fabric_open_by_info(struct fi_info *info, struct fid_fabric **result, uint64_t flags,
                               void *context)
{
    return info && !flags ? fabric_open(info->fabric_attr, result, context) : -FI_EINVAL;
}

static struct fi_info *duplicate(const struct fi_info *info)
{
    struct fault_site site = {sim_rank(), -1};
    return fault_hit(FAULT_FAIL, site, FAULT_CALL_MEMORY) ? NULL : info_copy(info);
}

static const char *error_text(int error)
{
    static const char *const own[] = {
        "Unclassified error",
        "The buffer given is too small",
        "Not allowed in the object's present state",
        "An error entry is waiting",
        "Unsupported flags",
        "No event queue",
        "Wrong domain",
        "No completion queue",
        "Checksum mismatch",
        "Message truncated",
        "Key not available",
        "No address vector",
        "Queue overrun",
        "Receiver not ready",
    };
    size_t number = error < 0 ? -(size_t)error : (size_t)error;
    if (number < FI_ERRNO_OFFSET)
        return strerror((int)number);
    number -= FI_ERRNO_OFFSET;
    return own[number < sizeof own / sizeof *own ? number : 0];
}

const struct sim_symbol provider_symbols[] = {
    {"fi_version", version},     {"fi_getinfo", info_get},
    {"fi_dupinfo", duplicate},   {"fi_freeinfo", info_free},
    {"fi_fabric", fabric_open},  {"fi_fabric2", fabric_open_by_info},
    {"fi_strerror", error_text}, {NULL, NULL},
};
