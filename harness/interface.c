#include "harness/interface.h"

#include "harness/plugin.h"

const struct interface plugin_interfaces[INTERFACES] = {
    [INTERFACE_NET] = {"net", "net", PLUGIN_OLDEST, PLUGIN_NEWEST},
    [INTERFACE_GIN] = {"gin", "GIN and RMA", 11, 16},
    [INTERFACE_TUNER] = {"tuner", "tuner", 2, 6},
};

const struct interface_symbol interface_symbols[] = {
    {"ncclGinPlugin_v11", INTERFACE_GIN, 11},
    {"ncclGinPlugin_v12", INTERFACE_GIN, 12},
    {"ncclRmaPlugin_v13", INTERFACE_GIN, 13},
    {"ncclGinPlugin_v13", INTERFACE_GIN, 13},
    {"ncclRmaPlugin_v14", INTERFACE_GIN, 14},
    {"ncclRmaPlugin_v15", INTERFACE_GIN, 15},
    {"ncclRmaPlugin_v16", INTERFACE_GIN, 16},
    {"ncclTunerPlugin_v2", INTERFACE_TUNER, 2},
    {"ncclTunerPlugin_v3", INTERFACE_TUNER, 3},
    {"ncclTunerPlugin_v4", INTERFACE_TUNER, 4},
    {"ncclTunerPlugin_v5", INTERFACE_TUNER, 5},
    {"ncclTunerPlugin_v6", INTERFACE_TUNER, 6},
    {0},
};
