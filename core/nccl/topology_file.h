/* NCCL's topology XML, with only what NCCL would get wrong by itself: it takes a device of several
 * NICs to have one NIC's PCIe link, and cannot know of switches that a guest does not see. It fills
 * in the rest from the host. */
#ifndef RAILYARD_CORE_NCCL_TOPOLOGY_FILE_H
#define RAILYARD_CORE_NCCL_TOPOLOGY_FILE_H

#include "core/fabric/device.h"

/* Why NCCL needs one, or NULL if it does not. */
const char *topology_file_reason(const struct device_list *devices);
/* False, with errno, if it could not. */
bool topology_file_write(const struct device_list *devices, int descriptor);

#endif
