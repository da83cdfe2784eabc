#include "core/fabric/topology.h"

#include "core/base/numbers.h"
#include "core/base/settings.h"

#include <hwloc.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>

enum {
    VENDOR_NVIDIA = 0x10de,
    CLASS_DISPLAY = 0x03, /* includes the 3D controllers of a data centre */
};

const struct fi_pci_attr *topology_pci_address(const struct fi_info *nic)
{
    const struct fi_bus_attr *bus = nic->nic ? nic->nic->bus_attr : NULL;
    return bus && bus->bus_type == FI_BUS_PCI ? &bus->attr.pci : NULL;
}

static bool is_gpu(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    return pci->vendor_id == VENDOR_NVIDIA && pci->class_id >> 8 == CLASS_DISPLAY;
}

static bool load(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return false;
    hwloc_topology_set_all_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_load(*topology) == 0)
        return true;
    hwloc_topology_destroy(*topology);
    return false;
}

static hwloc_obj_t locate(hwloc_topology_t topology, const struct fi_info *nic)
{
    const struct fi_pci_attr *pci = topology_pci_address(nic);
    if (!pci)
        return NULL;
    return hwloc_get_pcidev_by_busid(topology, pci->domain_id, pci->bus_id, pci->device_id,
                                     pci->function_id);
}

/* Steps up from `a` until `b` is below. hwloc's own search does not handle I/O objects. */
static unsigned distance(hwloc_obj_t a, hwloc_obj_t b)
{
    for (unsigned steps = 0; a; a = a->parent, steps++) {
        for (hwloc_obj_t above = b; above; above = above->parent) {
            if (above == a)
                return steps;
        }
    }
    return UINT32_MAX;
}

static void gather_neighbours(hwloc_topology_t topology, struct fi_info **nics, unsigned count,
                              unsigned rails)
{
    for (unsigned next = 0; next < count; next++) {
        if (next % rails == 0)
            continue;
        hwloc_obj_t leader = locate(topology, nics[next - next % rails]);
        unsigned nearest = next, least = UINT32_MAX;
        for (unsigned i = next; i < count; i++) {
            unsigned steps = distance(leader, locate(topology, nics[i]));
            if (steps < least) {
                least = steps;
                nearest = i;
            }
        }
        /* The others keep their order, so that alike hosts number their rails alike. */
        struct fi_info *chosen = nics[nearest];
        memmove(&nics[next + 1], &nics[next], (nearest - next) * sizeof *nics);
        nics[next] = chosen;
    }
}

/* A container sees every PCI device, and can open only some. So the NICs that it has for a GPU are
 * the host's share, or fewer if it was not given all of those that are nearest to one. */
static unsigned rails_for_a_gpu(hwloc_topology_t topology, struct fi_info **nics, unsigned count)
{
    hwloc_obj_t first = locate(topology, nics[0]);
    unsigned gpus = 0, alike = 0, to_gpu = UINT32_MAX, near = 0;
    for (hwloc_obj_t device = NULL; first && (device = hwloc_get_next_pcidev(topology, device));) {
        alike += device->attr->pcidev.vendor_id == first->attr->pcidev.vendor_id &&
                 device->attr->pcidev.device_id == first->attr->pcidev.device_id;
        gpus += is_gpu(device);
        if (is_gpu(device))
            to_gpu = smaller(to_gpu, distance(first, device));
    }
    for (unsigned i = 0; i < count; i++)
        near += distance(first, locate(topology, nics[i])) <= to_gpu;
    return gpus ? smaller(larger(smaller(alike / gpus, near), count / gpus), RAILS_MAX) : 1;
}

unsigned topology_group(struct fi_info **nics, unsigned count, unsigned rails)
{
    hwloc_topology_t topology;
    if (count == 1 || rails == 1 || !topology_pci_address(nics[0]) || !load(&topology))
        return larger(rails, 1);
    if (rails == 0)
        rails = rails_for_a_gpu(topology, nics, count);
    if (rails > 1)
        gather_neighbours(topology, nics, count, rails);
    hwloc_topology_destroy(topology);
    return larger(rails, 1);
}

static hwloc_obj_t host_bridge_of(hwloc_obj_t device)
{
    while (device && device->parent && device->parent->type == HWLOC_OBJ_BRIDGE)
        device = device->parent;
    return device;
}

unsigned topology_gpus_beside(const struct fi_info *nic, char (*addresses)[PCI_ADDRESS_SIZE],
                              unsigned most)
{
    hwloc_topology_t topology;
    if (!load(&topology))
        return 0;
    unsigned count = 0;
    hwloc_obj_t bridge = host_bridge_of(locate(topology, nic)), device = NULL;
    while (count < most && (device = hwloc_get_next_pcidev(topology, device))) {
        const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
        if (is_gpu(device) && host_bridge_of(device) == bridge)
            snprintf(addresses[count++], PCI_ADDRESS_SIZE, "%04x:%02x:%02x.%x",
                     pci->domain & 0xffff, pci->bus, pci->dev, pci->func & 7);
    }
    hwloc_topology_destroy(topology);
    return count;
}
