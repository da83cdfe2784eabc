/* A platform's PCI tree. Each switch hangs from its own host bridge, and each GPU or NIC from its
 * own port of a switch. On a flat platform those ports are the host bridge's own. Every function is
 * device 0 of its own bus, in domain 0. */
#ifndef RAILYARD_SIM_PCI_H
#define RAILYARD_SIM_PCI_H

#include "sim/platform/platform.h"

#include <stdint.h>

#define PCI_NIC_NAME "rdmap%us0"

enum {
    PCI_PACKAGES = 2
};

struct pci_function {
    uint8_t root_bus, bus;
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
