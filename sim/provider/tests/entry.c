/* A guest that only hands out the libfabric it was bound to: the real one, or the simulator's. */
#include "sim/provider/tests/rig.h"

__attribute__((visibility("default")))
const struct libfabric libfabric = {fi_getinfo, fi_dupinfo, fi_freeinfo, fi_fabric, fi_version};
