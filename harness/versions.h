/* What the harness knows of each version of the plugin interface. */
#ifndef RAILYARD_HARNESS_VERSIONS_H
#define RAILYARD_HARNESS_VERSIONS_H

#include "harness/plugin.h"
#include "nccl/net.h"

#define PLUGIN_SYMBOL_FORMAT "ncclNetPlugin_v%d"

/* Every slot that any version has had. */
// clang-format off
#define PLUGIN_SLOTS(X) \
    X(init) X(devices) X(pciPath) X(ptrSupport) X(getProperties) X(listen) X(connect) X(accept) \
    X(regMr) X(regMrDmaBuf) X(deregMr) X(isend) X(irecv) X(flush) X(iflush) X(test) X(closeSend) \
    X(closeRecv) X(closeListen) X(getDeviceMr) X(irecvConsumed) X(makeVDevice) X(finalize) \
    X(setNetAttr)
// clang-format on

#define PLUGIN_SLOT_NUMBER(name) SLOT_##name,
enum plugin_slot {
    PLUGIN_SLOTS(PLUGIN_SLOT_NUMBER) PLUGIN_SLOT_COUNT
};

extern const char *const plugin_slot_names[PLUGIN_SLOT_COUNT];

/* NCCL 2.28.9 is 22809. */
#define RELEASE(minor, patch) (20000 + 100 * (minor) + (patch))
#define STILL_LOADED INT_MAX

struct plugin_version {
    struct plugin_abi abi;
    uint16_t offsets[PLUGIN_SLOT_COUNT]; /* in its table; 0 for a slot that it lacks */
    /* Copies the fields that the version's properties struct has. */
    void (*read_properties)(const void *from, struct plugin_properties *to);
    int first_release, last_release; /* of NCCL, that load it */
};

const struct plugin_version *plugin_version(int version);

#endif
