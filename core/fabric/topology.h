/* Where NICs and GPUs sit on the PCI tree. */
#ifndef RAILYARD_CORE_FABRIC_TOPOLOGY_H
#define RAILYARD_CORE_FABRIC_TOPOLOGY_H

struct fi_info;
struct fi_pci_attr;

/* NULL unless the provider gives the NIC's PCI address. */
const struct fi_pci_attr *topology_pci_address(const struct fi_info *nic);

/* Orders the NICs so that each run of `rails` is as close together as can be. Given 0 rails, takes
 * as many as there are NICs for each GPU. Returns the number used. */
unsigned topology_group(struct fi_info **nics, unsigned count, unsigned rails);

#endif
