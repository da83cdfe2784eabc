/* A new version adds a row here, and a branch in plugin.c for each signature that it changes. */
#include "harness/versions.h"

#include "common/units.h"

#include <string.h>

#define SLOT_NAME(name) #name,
const char *const plugin_slot_names[PLUGIN_SLOT_COUNT] = {PLUGIN_SLOTS(SLOT_NAME)};

/* Each copies what its version added to the one before, wherever a later struct keeps that. */
#define COPY_V3(from, to)                                                                          \
    (to)->name = (from)->name, (to)->pci_path = (from)->pciPath, (to)->guid = (from)->guid,        \
    (to)->ptr_support = (from)->ptrSupport, (to)->speed = (from)->speed,                           \
    (to)->port = (from)->port, (to)->max_comms = (from)->maxComms
#define COPY_V5(from, to)                                                                          \
    COPY_V3(from, to), (to)->latency = (from)->latency, (to)->max_recvs = (from)->maxRecvs
#define COPY_V7(from, to)                                                                          \
    COPY_V5(from, to), (to)->device_type = (int)(from)->netDeviceType,                             \
                       (to)->device_version = (from)->netDeviceVersion
#define COPY_V8(from, to) COPY_V7(from, to), (to)->reg_is_global = (from)->regIsGlobal
#define COPY_V9(from, to)                                                                          \
    COPY_V8(from, to), (to)->force_flush = (from)->forceFlush,                                     \
                       memcpy(&(to)->members, &(from)->vProps, sizeof((from)->vProps)),            \
                       (to)->max_p2p_bytes = (from)->maxP2pBytes,                                  \
                       (to)->max_coll_bytes = (from)->maxCollBytes
#define COPY_V11(from, to)                                                                         \
    COPY_V9(from, to), (to)->max_multi_request_size = (from)->maxMultiRequestSize
#define COPY_V12(from, to)                                                                         \
    COPY_V11(from, to), (to)->rail_id = (from)->railId, (to)->plane_id = (from)->planeId

#define PROPERTIES_READER(N)                                                                       \
    static void read_properties_v##N(const void *from, struct plugin_properties *to)               \
    {                                                                                              \
        COPY_V##N((const ncclNetProperties_v##N##_t *)from, to);                                   \
    }

PROPERTIES_READER(3)
PROPERTIES_READER(5)
PROPERTIES_READER(7)
PROPERTIES_READER(8)
PROPERTIES_READER(9)
PROPERTIES_READER(11)
PROPERTIES_READER(12)

#define AT(N, slot) [SLOT_##slot] = offsetof(ncclNet_v##N##_t, slot)
#define SLOTS_ALWAYS(N)                                                                            \
    AT(N, init), AT(N, devices), AT(N, listen), AT(N, connect), AT(N, accept), AT(N, regMr),       \
        AT(N, deregMr), AT(N, isend), AT(N, irecv), AT(N, test), AT(N, closeSend),                 \
        AT(N, closeRecv), AT(N, closeListen)
#define SLOTS_V2(N) SLOTS_ALWAYS(N), AT(N, pciPath), AT(N, ptrSupport), AT(N, flush)
#define SLOTS_V3(N) SLOTS_ALWAYS(N), AT(N, getProperties), AT(N, flush)
#define SLOTS_V4(N) SLOTS_ALWAYS(N), AT(N, getProperties), AT(N, iflush)
#define SLOTS_V6(N) SLOTS_V4(N), AT(N, regMrDmaBuf)
#define SLOTS_V7(N) SLOTS_V6(N), AT(N, getDeviceMr), AT(N, irecvConsumed)
#define SLOTS_V9(N) SLOTS_V7(N), AT(N, makeVDevice)
#define SLOTS_V11(N) SLOTS_V9(N), AT(N, finalize), AT(N, setNetAttr)

#define ABI(N, properties_size)                                                                    \
    {                                                                                              \
        .version = (N),                                                                            \
        .handle_bytes = (N) < 5 ? NCCL_NET_HANDLE_MAXSIZE_V2 : NCCL_NET_HANDLE_MAXSIZE,            \
        .table_bytes = sizeof(ncclNet_v##N##_t), .properties_bytes = (properties_size),            \
        .max_requests = (N) < 7 ? NCCL_NET_MAX_REQUESTS_V2 : NCCL_NET_MAX_REQUESTS,                \
        .max_members = (N) < 9    ? 0                                                              \
                       : (N) < 12 ? NCCL_NET_MAX_DEVS_PER_NIC_V9                                   \
                                  : NCCL_NET_MAX_DEVS_PER_NIC_V12,                                 \
        .max_message_bytes = (N) < 9 ? INT_MAX : SIZE_MAX,                                         \
        .max_register_bytes = (N) < 8 ? INT_MAX : SIZE_MAX, .blocking_connect = (N) < 5,           \
        .groups = (N) >= 5, .optional_completion = (N) >= 9, .contexts = (N) >= 11,                \
    }

/* A version, those that introduced its set of slots and its properties, and its releases. */
#define VERSION(N, slots, properties, first, last)                                                 \
    {                                                                                              \
        ABI(N, sizeof(ncclNetProperties_v##N##_t)), {SLOTS_V##slots(N)},                           \
            read_properties_v##properties, first, last                                             \
    }

static const struct plugin_version versions[] = {
    {ABI(2, 0), {SLOTS_V2(2)}, NULL, RELEASE(4, 2), RELEASE(5, 7)},
    VERSION(3, 3, 3, RELEASE(6, 4), RELEASE(7, 8)),
    VERSION(4, 4, 3, RELEASE(8, 3), RELEASE(18, 6)),
    VERSION(5, 4, 5, RELEASE(12, 7), RELEASE(25, 1)),
    VERSION(6, 6, 5, RELEASE(13, 4), STILL_LOADED),
    VERSION(7, 7, 7, RELEASE(19, 1), STILL_LOADED),
    VERSION(8, 7, 8, RELEASE(20, 3), STILL_LOADED),
    VERSION(9, 9, 9, RELEASE(24, 3), STILL_LOADED),
    VERSION(10, 9, 9, RELEASE(26, 2), STILL_LOADED),
    VERSION(11, 11, 11, RELEASE(28, 3), STILL_LOADED),
    VERSION(12, 11, 12, RELEASE(30, 3), STILL_LOADED),
};

_Static_assert(COUNT_OF(versions) == PLUGIN_NEWEST - PLUGIN_OLDEST + 1, "a row for each version");

const struct plugin_version *plugin_version(int version)
{
    bool known = version >= PLUGIN_OLDEST && version <= PLUGIN_NEWEST;
    return known ? &versions[version - PLUGIN_OLDEST] : NULL;
}

const struct plugin_abi *plugin_abi(int version)
{
    return plugin_version(version) ? &plugin_version(version)->abi : NULL;
}

const char *plugin_slot_name(int version, size_t index)
{
    const struct plugin_version *known = plugin_version(version);
    for (int slot = 0; known && slot < PLUGIN_SLOT_COUNT; slot++)
        if (known->offsets[slot] == (index + 1) * sizeof(void *))
            return plugin_slot_names[slot];
    return NULL;
}

const char *plugin_result_name(ncclResult_t result)
{
    static const char *const names[] = {
        "ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
        "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
        "ncclRemoteError",   "ncclInProgress",         "ncclTimeout",
    };
    return (size_t)result < COUNT_OF(names) ? names[result] : "a result that NCCL does not define";
}
