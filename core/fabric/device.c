#include "core/fabric/device.h"

#include "core/base/numbers.h"
#include "core/fabric/topology.h"
#include "core/ip/interface.h"
#include "core/ip/machine.h"

#include <limits.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ASSUMED_SPEED_MBPS = 10000,
    TCP_RAILS = 2, /* on one interface, two sockets carry more than one */
};

static char *find_pci_path(const struct fi_info *nic)
{
    char path[PATH_MAX];
    const struct fi_pci_attr *pci = topology_pci_address(nic);
    if (pci)
        snprintf(path, sizeof path, "/sys/bus/pci/devices/%04x:%02x:%02x.%x", pci->domain_id,
                 pci->bus_id, pci->device_id, pci->function_id);
    else
        snprintf(path, sizeof path, "/sys/class/net/%s/device", nic->domain_attr->name);
    return realpath(path, NULL);
}

static int find_speed_mbps(const struct provider *provider, const struct fi_info *nic,
                           unsigned place)
{
    const struct fi_link_attr *link = nic->nic ? nic->nic->link_attr : NULL;
    int speed = link ? (int)(link->speed / 1000000) : 0;
    /* Old drivers say 100 Gbit/s of any EFA, and old libraries nothing of a faster one. */
    if (speed == 0 || speed == 100000)
        speed = (int)larger(speed, provider->instance.nic_mbps);
    if (!speed && provider->interfaces)
        speed = provider->interfaces->items[place].speed_mbps;
    return speed ? speed : ASSUMED_SPEED_MBPS;
}

static void add_device(struct device_list *list, const struct provider *provider,
                       struct fi_info **nics, unsigned first, unsigned nic_count, unsigned rails)
{
    unsigned index = list->with_spares++;
    struct device *device = &list->items[index];
    *device = (struct device){
        .provider = provider,
        .pci_path = find_pci_path(nics[first]),
        /* NCCL joins hosts that share NVLink. */
        .guid = (index ? list->items[0].guid : machine_host_id() << 16) | index,
        .rail_count = rails,
        .nic_count = nic_count,
        .first_nic = first,
    };
    snprintf(device->name, sizeof device->name, "%s", nics[first]->domain_attr->name);
    for (unsigned i = 0; i < nic_count; i++) {
        device->nics[i] = nics[first + i];
        device->speed_mbps += find_speed_mbps(provider, nics[first + i], first + i);
    }
}

/* With no `nics`, only counts. */
static unsigned gather(struct fi_info *infos, struct fi_info **nics)
{
    unsigned count = 0;
    for (; infos; infos = infos->next, count++)
        if (nics)
            nics[count] = infos;
    return count;
}

int device_list_build(struct device_list *list, const struct provider *provider, unsigned rails,
                      struct cause *cause)
{
    unsigned count = 1 + gather(provider->infos->next, NULL);
    unsigned total = count + gather(provider->spares, NULL);
    struct fi_info **nics = calloc(total, sizeof *nics);
    *list = (struct device_list){.items = calloc(total, sizeof *list->items)};
    if (!nics || !list->items) {
        free(nics);
        free(list->items);
        return cause_no_memory(cause);
    }

    gather(provider->infos, nics);
    gather(provider->spares, nics + count);
    unsigned group = provider->interfaces ? larger(rails, 1) : topology_group(nics, count, rails);
    if (rails == 0)
        rails = strcmp(provider->name, "tcp") == 0 ? larger(group, TCP_RAILS) : group;
    for (unsigned first = 0; first < count; first += group, list->count++)
        add_device(list, provider, nics, first, smaller(group, count - first), rails);
    for (unsigned spare = count; spare < total; spare++)
        add_device(list, provider, nics, spare, 1, rails);
    free(nics);
    return 0;
}

void device_list_release(struct device_list *list)
{
    for (unsigned i = 0; i < list->with_spares; i++)
        free(list->items[i].pci_path);
    free(list->items);
    *list = (struct device_list){0};
}

unsigned device_of_interface(const struct device_list *list, unsigned interface)
{
    unsigned device = 0;
    while (device + 1 < list->with_spares && list->items[device + 1].first_nic <= interface)
        device++;
    return device;
}

const char *device_nic_name(const struct device *device, unsigned rail)
{
    return device->nics[rail % device->nic_count]->domain_attr->name;
}
