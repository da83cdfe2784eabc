#include "core/fabric/device.h"

#include "core/base/numbers.h"
#include "core/fabric/topology.h"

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

static int find_speed_mbps(const struct fi_info *nic)
{
    const struct fi_link_attr *link = nic->nic ? nic->nic->link_attr : NULL;
    if (link && link->speed >= 1000000)
        return (int)(link->speed / 1000000);

    char path[PATH_MAX], text[32] = "";
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", nic->domain_attr->name);
    FILE *file = fopen(path, "re");
    if (!file)
        return ASSUMED_SPEED_MBPS;
    long speed = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return speed > 0 && speed < INT_MAX / RAILS_MAX ? (int)speed : ASSUMED_SPEED_MBPS;
}

static void describe(struct device *device, const struct provider *provider, unsigned index,
                     struct fi_info **nics, unsigned nic_count, unsigned rails)
{
    *device = (struct device){
        .provider = provider,
        .pci_path = find_pci_path(nics[0]),
        .guid = index, /* NCCL only compares it within a host */
        .rail_count = rails,
        .nic_count = nic_count,
    };
    snprintf(device->name, sizeof device->name, "%s", nics[0]->domain_attr->name);
    for (unsigned i = 0; i < nic_count; i++) {
        device->nics[i] = nics[i];
        device->speed_mbps += find_speed_mbps(nics[i]);
    }
}

int device_list_build(struct device_list *list, const struct provider *provider, unsigned rails,
                      struct cause *cause)
{
    unsigned count = 1;
    for (const struct fi_info *info = provider->infos->next; info; info = info->next)
        count++;
    struct fi_info **nics = calloc(count, sizeof *nics);
    *list = (struct device_list){.items = calloc(count, sizeof *list->items)};
    if (!nics || !list->items) {
        free(nics);
        free(list->items);
        return cause_no_memory(cause);
    }

    nics[0] = provider->infos;
    for (unsigned i = 1; i < count; i++)
        nics[i] = nics[i - 1]->next;
    unsigned group = topology_group(nics, count, rails);
    if (rails == 0)
        rails = strcmp(provider->name, "tcp") == 0 ? larger(group, TCP_RAILS) : group;
    for (unsigned first = 0; first < count; first += group, list->count++)
        describe(&list->items[list->count], provider, list->count, nics + first,
                 smaller(group, count - first), rails);
    free(nics);
    return 0;
}

void device_list_release(struct device_list *list)
{
    for (unsigned i = 0; i < list->count; i++)
        free(list->items[i].pci_path);
    free(list->items);
    *list = (struct device_list){0};
}

const char *device_nic_name(const struct device *device, unsigned rail)
{
    return device->nics[rail % device->nic_count]->domain_attr->name;
}
