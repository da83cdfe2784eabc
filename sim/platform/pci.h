/* A platform's PCI tree, in domain 0. Each switch hangs from its own host bridge, and each GPU or
 * NIC is alone on a bus below a port of a switch. A flat platform has them on the host bridge's own
 * bus, at the addresses of a real p4d, which its topology files name. */
#ifndef RAILYARD_SIM_PCI_H
#define RAILYARD_SIM_PCI_H

#include "sim/platform/platform.h"

#include <stdint.h>

#define PCI_NIC_NAME "rdmap%us%u" /* of its bus and slot */

enum {
    PCI_PACKAGES = 2,
    PCI_SLOTS = 32
};

struct pci_function {
    uint8_t root_bus, bus, slot;
    uint16_t vendor, device;
    bool flat;
    unsigned class;
    int package; /* also its NUMA node */
    double gts;  /* with the lanes, its link */
    int lanes;
};

struct pci_function pci_gpu(const struct platform *platform, int index);
struct pci_function pci_nic(const struct platform *platform, int index);
/* A switch's port towards the root. */
struct pci_function pci_switch(const struct platform *platform, int index);
/* The function's folder under /sys/devices. */
void pci_path(struct pci_function function, char *path, size_t size);
void pci_write_hwloc_xml(const struct platform *platform, FILE *out);

#endif
