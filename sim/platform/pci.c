#include "sim/platform/pci.h"

#include <string.h>

enum {
    FIRST_BUS = 0x10,
    FIRST_SLOT = 0x1b,
    SWITCH_BUSES = 3, /* the root's, the link to the switch, and the switch's own */
    AMAZON = 0x1d0f,
    INTEL = 0x8086,
    MELLANOX = 0x15b3,
    NVIDIA = 0x10de,
    GPU_DEVICE = 0x2330,
    CLASS_NIC = 0x020000,
    CLASS_GPU = 0x030200,
    CLASS_BRIDGE = 0x060400,
};

static struct pci_function function_at(const struct platform *platform, int index, int port)
{
    int ports = (platform->gpus + platform->nics) / platform->pci_switches;
    int root = FIRST_BUS + index * (SWITCH_BUSES + ports);
    int package = index * PCI_PACKAGES / platform->pci_switches;
    if (platform->pci_flat)
        root = FIRST_BUS + package * 0x80 +
               (index - package * ((platform->pci_switches + 1) / 2)) *
                   (platform->pci_switches > 14 ? 0x08 : 0x10);
    return (struct pci_function){.root_bus = root,
                                 .bus = platform->pci_flat ? root : root + SWITCH_BUSES + port,
                                 .slot = platform->pci_flat ? (FIRST_SLOT + port) % PCI_SLOTS : 0,
                                 .flat = platform->pci_flat,
                                 .package = package,
                                 .gts = !strcmp(platform->gpu, "volta")    ? 8
                                        : !strcmp(platform->gpu, "ampere") ? 16
                                                                           : 32,
                                 .lanes = 16};
}

struct pci_function pci_switch(const struct platform *platform, int index)
{
    struct pci_function function = function_at(platform, index, 1 - SWITCH_BUSES);
    function.vendor = AMAZON;
    function.device = 0x0200;
    function.class = CLASS_BRIDGE;
    return function;
}

struct pci_function pci_nic(const struct platform *platform, int index)
{
    int each = platform->nics / platform->pci_switches;
    struct pci_function function = function_at(platform, index / each, index % each);
    /* Socket transports choose their threads by it. */
    bool is_plain = !strcmp(platform->profile, "sockets") && !*platform->instance;
    function.vendor = platform_has_verbs(platform) ? MELLANOX : is_plain ? INTEL : AMAZON;
    function.device = platform->nic_device_id;
    function.class = CLASS_NIC;
    function.gts = platform->nic_pcie_gts;
    function.lanes = platform->nic_pcie_lanes;
    return function;
}

struct pci_function pci_gpu(const struct platform *platform, int index)
{
    int each = platform->gpus / platform->pci_switches;
    struct pci_function function =
        function_at(platform, index / each, platform->nics / platform->pci_switches + index % each);
    function.vendor = NVIDIA;
    function.device = GPU_DEVICE;
    function.class = CLASS_GPU;
    return function;
}

void pci_path(struct pci_function function, char *path, size_t size)
{
    int root = function.root_bus, port = function.bus - root - SWITCH_BUSES;
    if (function.class == CLASS_BRIDGE) {
        snprintf(path, size, "/sys/devices/pci0000:%02x/0000:%02x:00.0/0000:%02x:00.0", root, root,
                 function.bus);
        return;
    }
    if (function.flat) {
        snprintf(path, size, "/sys/devices/pci0000:%02x/0000:%02x:%02x.0", root, root,
                 function.slot);
        return;
    }
    snprintf(path, size,
             "/sys/devices/pci0000:%02x/0000:%02x:00.0/0000:%02x:00.0/0000:%02x:%02x.%x/"
             "0000:%02x:00.0",
             root, root, root + 1, root + 2, port / 8, port % 8, function.bus);
}

static void open_bridge(FILE *out, int depth, int bus, int port, int first, int last)
{
    fprintf(out,
            "<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"%d\" "
            "bridge_pci=\"0000:[%02x-%02x]\" pci_busid=\"0000:%02x:%02x.%x\" "
            "pci_type=\"0604 [1d0f:0200] [0000:0000] 00\">\n",
            depth, first, last, bus, port / 8, port % 8);
}

static void write_function(FILE *out, struct pci_function function)
{
    if (!function.flat)
        open_bridge(out, 3, function.root_bus + 2, function.bus - function.root_bus - SWITCH_BUSES,
                    function.bus, function.bus);
    fprintf(out,
            "<object type=\"PCIDev\" pci_busid=\"0000:%02x:%02x.0\" "
            "pci_type=\"%04x [%04x:%04x] [0000:0000] 00\"/>\n%s",
            function.bus, function.slot, function.class >> 8, function.vendor, function.device,
            function.flat ? "" : "</object>\n");
}

static void write_switch(const struct platform *platform, int index, FILE *out)
{
    int nics = platform->nics / platform->pci_switches;
    int gpus = platform->gpus / platform->pci_switches;
    struct pci_function last = function_at(platform, index, nics + gpus - 1);
    int root = last.root_bus;
    fprintf(out,
            "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
            "bridge_pci=\"0000:[%02x-%02x]\">\n",
            root, last.bus);
    if (!platform->pci_flat) {
        open_bridge(out, 1, root, 0, root + 1, last.bus);
        open_bridge(out, 2, root + 1, 0, root + 2, last.bus);
    }
    for (int nic = 0; nic < nics; nic++)
        write_function(out, pci_nic(platform, index * nics + nic));
    for (int gpu = 0; gpu < gpus; gpu++)
        write_function(out, pci_gpu(platform, index * gpus + gpu));
    fputs(platform->pci_flat ? "</object>\n" : "</object>\n</object>\n</object>\n", out);
}

static void write_processor(FILE *out, const char *type, int index, int set, const char *ending)
{
    fprintf(out,
            "<object type=\"%s\" os_index=\"%d\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" "
            "nodeset=\"0x%x\" complete_nodeset=\"0x%x\"%s>\n",
            type, index, set, set, set, set, ending);
}

void pci_write_hwloc_xml(const struct platform *platform, FILE *out)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", out);
    write_processor(out, "Machine", 0, (1 << PCI_PACKAGES) - 1, "");
    for (int package = 0; package < PCI_PACKAGES; package++) {
        write_processor(out, "Package", package, 1 << package, "");
        write_processor(out, "NUMANode", package, 1 << package, "/");
        write_processor(out, "PU", package, 1 << package, "/");
        for (int index = 0; index < platform->pci_switches; index++)
            if (pci_switch(platform, index).package == package)
                write_switch(platform, index, out);
        fputs("</object>\n", out);
    }
    fputs("</object>\n</topology>\n", out);
}
