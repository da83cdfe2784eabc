#include "core/nccl/topology_file.h"

#include "core/base/first_line.h"
#include "core/base/numbers.h"
#include "core/fabric/topology.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ADDRESS_LENGTH = PCI_ADDRESS_SIZE - 1,
    DEPTH_MAX = 8,
    GPUS_BESIDE_MAX = 16,
    NODES_MAX = 32,
    LANES_MAX = 32,
    GEN4_LANE_MBPS = 12000, /* as NCCL counts */
};

/* Where a device hangs in NCCL's tree. */
struct pci_place {
    int node;
    char switches[DEPTH_MAX][PCI_ADDRESS_SIZE]; /* from the root down; the rest are empty */
    bool invented;
    const struct device *device;
};

static double read_number(const struct device *device, const char *leaf, double otherwise)
{
    char line[64], *end;
    double value = strtod(first_line(line, sizeof line, "%s/%s", device->pci_path, leaf), &end);
    return end == line ? otherwise : value;
}

/* The end of a path such as /sys/devices/pci0000:10/0000:10:00.0/0000:11:00.0, or NULL. */
static const char *addresses_in(const char *path)
{
    const char *root = path ? strstr(path, "/pci") : NULL;
    const char *rest = root ? strchr(root + 1, '/') : NULL;
    return rest && strlen(rest) % (ADDRESS_LENGTH + 1) == 0 ? rest + 1 : NULL;
}

/* A switch is two bridges, and NCCL names it by the upper: every second one above the NIC. */
static struct pci_place place_of(const struct device *device)
{
    struct pci_place place = {(int)read_number(device, "numa_node", -1), .device = device};
    const char *addresses = addresses_in(device->pci_path);
    size_t above = strlen(addresses) / (ADDRESS_LENGTH + 1), depth = 0;
    for (size_t i = above % 2; i < above && depth < DEPTH_MAX; i += 2)
        memcpy(place.switches[depth++], addresses + i * (ADDRESS_LENGTH + 1), ADDRESS_LENGTH);
    place.invented = !depth && device->provider->instance.traits & INSTANCE_HIDES_SWITCHES;
    if (place.invented) /* after the root's bus, in a domain that no machine has */
        snprintf(place.switches[0], PCI_ADDRESS_SIZE, "ffff:%.2s:00.0",
                 addresses + strlen("0000:"));
    return place;
}

const char *topology_file_reason(const struct device_list *devices)
{
    const char *why = NULL;
    for (const struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        if (device->provider->interfaces || !addresses_in(device->pci_path))
            return NULL;
        if (place_of(device).invented)
            why = "NCCL would not see the PCI switches, and would turn GPUDirect off";
        else if (device->nic_count > 1)
            why = "NCCL would take each group of NICs to have one NIC's PCIe link";
    }
    return why;
}

static int compare_places(const void *a, const void *b)
{
    const struct pci_place *left = a, *right = b;
    return left->node - right->node
               ?: memcmp(left->switches, right->switches, sizeof left->switches)
               ?: strcmp(left->device->pci_path, right->device->pci_path);
}

/* Some guests are told neither the link's speed nor its width. It does carry the NIC's rate. */
static void write_device(FILE *out, const struct device *device)
{
    int lanes = (int)read_number(device, "max_link_width", 0);
    fprintf(out, "<pci busid=\"%s\" ", strrchr(device->pci_path, '/') + 1);
    if (read_number(device, "max_link_speed", 0) > 0 && lanes > 0 && lanes <= LANES_MAX)
        fprintf(out, "link_width=\"%u\"/>\n", lanes * device->nic_count);
    else
        fprintf(out, "link_speed=\"16 GT/s\" link_width=\"%zu\"/>\n",
                round_up(device->speed_mbps, GEN4_LANE_MBPS) / GEN4_LANE_MBPS);
}

static void open_switch(FILE *out, const struct pci_place *place, size_t depth)
{
    if (!place->invented) {
        fprintf(out, "<pci busid=\"%s\">\n", place->switches[depth]);
        return;
    }
    fprintf(out,
            "<pci busid=\"%s\" class=\"0x060400\" vendor=\"0x0\" device=\"0x0\" "
            "subsystem_vendor=\"0x0\" subsystem_device=\"0x0\" link_speed=\"8 GT/s\" "
            "link_width=\"16\">\n",
            place->switches[depth]);
    char gpus[GPUS_BESIDE_MAX][PCI_ADDRESS_SIZE];
    unsigned count = topology_gpus_beside(place->device->nics[0], gpus, GPUS_BESIDE_MAX);
    for (unsigned i = 0; i < count; i++)
        fprintf(out, "<pci busid=\"%s\"/>\n", gpus[i]);
}

/* Writes the places that share their first `depth` switches with the first. Returns the next. */
static const struct pci_place *write_branch(FILE *out, const struct pci_place *first,
                                            const struct pci_place *end, size_t depth)
{
    const struct pci_place *place = first;
    while (place < end && place->node == first->node &&
           memcmp(place->switches, first->switches, depth * PCI_ADDRESS_SIZE) == 0) {
        if (depth == DEPTH_MAX || !*place->switches[depth]) {
            write_device(out, place++->device);
            continue;
        }
        open_switch(out, place, depth);
        place = write_branch(out, place, end, depth + 1);
        fputs("</pci>\n", out);
    }
    return place;
}

/* Every NUMA node is listed: before 2.27, NCCL takes one that it adds itself for another host's. */
static void write_system(FILE *out, const struct pci_place *place, const struct pci_place *end)
{
    fputs("<system version=\"1\">\n", out);
    for (int node = -1; node < NODES_MAX || place < end; node++) {
        char path[64];
        snprintf(path, sizeof path, "/sys/devices/system/node/node%d", node);
        bool has_devices = place < end && place->node <= node;
        if (node >= 0 && !has_devices && access(path, F_OK) != 0)
            continue;
        fprintf(out, "<cpu numaid=\"%d\">\n", node);
        if (has_devices)
            place = write_branch(out, place, end, 0);
        fputs("</cpu>\n", out);
    }
    fputs("</system>\n", out);
}

bool topology_file_write(const struct device_list *devices, int descriptor)
{
    char *text = NULL;
    size_t size = 0;
    struct pci_place *places = calloc(devices->count, sizeof *places);
    FILE *out = places ? open_memstream(&text, &size) : NULL;
    if (out) {
        for (unsigned i = 0; i < devices->count; i++)
            places[i] = place_of(&devices->items[i]);
        qsort(places, devices->count, sizeof *places, compare_places);
        write_system(out, places, places + devices->count);
    }
    bool written = out && fclose(out) == 0 && pwrite(descriptor, text, size, 0) == (ssize_t)size;
    free(text);
    free(places);
    return written;
}
