/* Where NICs and GPUs sit on the PCI tree. */
#ifndef RAILYARD_CORE_FABRIC_TOPOLOGY_H
#define RAILYARD_CORE_FABRIC_TOPOLOGY_H

enum {
    PCI_ADDRESS_SIZE = sizeof "0000:00:00.0"
};

struct fi_info;
struct fi_pci_attr;

/* NULL unless the provider gives the NIC's PCI address. */
const struct fi_pci_attr *topology_pci_address(const struct fi_info *nic);

/* Orders the NICs so that each run of `rails` is as close together as can be. Given 0 rails, takes
 * as many as the host has for each GPU, whatever a container shows. Returns the number used. */
unsigned topology_group(struct fi_info **nics, unsigned count, unsigned rails);

/* The addresses of the GPUs under the NIC's host bridge. Returns how many. */
unsigned topology_gpus_beside(const struct fi_info *nic, char (*addresses)[PCI_ADDRESS_SIZE],
                              unsigned most);

#endif
