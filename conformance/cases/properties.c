#include "conformance/driver/traffic.h"
#include "sim/platform/pci.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct plugin_properties query(struct driver *driver, int device, uint8_t fill)
{
    struct plugin_properties properties;
    driver_require(driver, plugin_properties(driver->plugin, device, fill, &properties),
                   "getProperties");
    return properties;
}

static bool is_filled(const void *field, size_t size, uint8_t fill)
{
    const uint8_t *bytes = field;
    return bytes[0] == fill && memcmp(bytes, bytes + 1, size - 1) == 0;
}

#define FIELD(label, member)                                                                       \
    {                                                                                              \
        label, offsetof(struct plugin_properties, member),                                         \
            sizeof((struct plugin_properties *)0)->member                                          \
    }

/* The fields that NCCL reads. */
static const struct property_field {
    const char *label;
    size_t offset, size;
} fields[] = {
    FIELD("name", name),
    FIELD("pciPath", pci_path),
    FIELD("guid", guid),
    FIELD("ptrSupport", ptr_support),
    FIELD("regIsGlobal", reg_is_global),
    FIELD("forceFlush", force_flush),
    FIELD("speed", speed),
    FIELD("port", port),
    FIELD("latency", latency),
    FIELD("maxComms", max_comms),
    FIELD("maxRecvs", max_recvs),
    FIELD("netDeviceType", device_type),
    FIELD("vProps", members.count),
    FIELD("maxP2pBytes", max_p2p_bytes),
    FIELD("railId", rail_id),
    FIELD("planeId", plane_id),
};

static void every_field(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int device = 0; device < driver->device_count; device++) {
        struct plugin_properties zeros = query(driver, device, 0),
                                 ones = query(driver, device, 0xff);
        /* NCCL reads vProps only of virtual devices. */
        if (!plugin_has(driver->plugin, "makeVDevice") && ones.members.count == -1) {
            rank_note(rank, "vProps is left unwritten, which is harmless without makeVDevice");
            ones.members.count = 1;
        }
        struct phrase missing = {""};
        for (const struct property_field *field = fields; field < fields + COUNT_OF(fields);
             field++)
            if (is_filled((char *)&zeros + field->offset, field->size, 0) &&
                is_filled((char *)&ones + field->offset, field->size, 0xff))
                missing = phrase("%s%s%s", missing.text, *missing.text ? ", " : "", field->label);
        if (*missing.text)
            rank_fail(rank, "getProperties writes every field that NCCL reads",
                      "for device %d it left %s unwritten", device, missing.text);
    }
    driver_finish(driver);
}

static struct phrase strings_of(const struct plugin_properties *properties)
{
    return phrase("'%s' at '%s'", properties->name ? properties->name : "",
                  properties->pci_path ? properties->pci_path : "");
}

static void lasting_strings(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct plugin_properties first = query(driver, 0, 0);
    struct phrase then = strings_of(&first);
    for (int device = driver->device_count - 1; device > 0; device--)
        query(driver, device, 0);
    link_exercise(link_open(driver, 0, 1));
    struct phrase now = strings_of(&first);
    if (strcmp(then.text, now.text) != 0)
        rank_fail(rank, phrase("the strings of device 0 still read %s", then.text).text,
                  "after other calls they read %s", now.text);
    driver_finish(driver);
}

static void check_pci_path(struct driver *driver, int device, const char *path)
{
    if (!path)
        return;
    char resolved[PATH_MAX];
    bool good =
        strncmp(path, "/sys/devices/", strlen("/sys/devices/")) == 0 && !strstr(path, "/..");
    if (good && !rank_is_simulated(driver->rank))
        good = realpath(path, resolved) && strcmp(resolved, path) == 0;
    if (!good)
        rank_fail(driver->rank, "pciPath is NULL or a resolved path under /sys/devices",
                  "device %d has '%s'", device, path);
}

static void check_name_is_new(struct driver *driver, int device)
{
    const char *name = query(driver, device, 0).name;
    if (!name)
        rank_fail(driver->rank, "every device has a name", "that of device %d is NULL", device);
    struct phrase kept = phrase("%s", name);
    for (int other = 0; other < device; other++)
        if (strcmp(kept.text, query(driver, other, 0).name) == 0)
            rank_fail(driver->rank, "device names differ", "devices %d and %d are both '%s'", other,
                      device, kept.text);
}

static void names_and_paths(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int device = 0; device < driver->device_count; device++) {
        if (driver->abi->properties_bytes)
            check_name_is_new(driver, device);
        check_pci_path(driver, device, query(driver, device, 0).pci_path);
    }
    driver_finish(driver);
}

static void usable_values(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int offered[2];
    rank_all_gather(rank, &driver->properties.max_recvs, sizeof *offered, offered);
    for (int device = 0; device < driver->device_count; device++) {
        struct plugin_properties properties = query(driver, device, 0);
        if (!(properties.ptr_support & NCCL_PTR_HOST))
            rank_fail(rank, "ptrSupport includes NCCL_PTR_HOST", "device %d has %#x", device,
                      properties.ptr_support);
        if (properties.max_p2p_bytes < 1 || properties.max_p2p_bytes > NCCL_MAX_NET_SIZE_BYTES)
            rank_fail(rank, "maxP2pBytes is from 1 to 2^40", "device %d has %zu", device,
                      properties.max_p2p_bytes);
        if (properties.max_recvs < 1)
            rank_fail(rank, "maxRecvs is at least 1", "device %d has %d", device,
                      properties.max_recvs);
        if (properties.max_recvs != offered[1 - driver->index])
            rank_fail(rank, "peers agree on maxRecvs", "device %d has %d and the peer has %d",
                      device, properties.max_recvs, offered[1 - driver->index]);
    }
    driver_finish(driver);
}

/* Simulated ranks share a process, and so this. */
static uint64_t carried[PLATFORM_MAX_NICS];

static void count_carried(const struct sim_effect *effect)
{
    if (effect->kind == SIM_CARRIED && effect->rank == 0)
        carried[effect->from_nic] += effect->length;
}

/* The part of the path above the device and its port: the PCI switch. */
static int switch_length(const char *path)
{
    const char *end = strrchr(path, '/');
    end = end ? memrchr(path, '/', end - path) : NULL;
    return end ? (int)(end - path) : 0;
}

static void hold_to_carriers(struct driver *driver, int device, const struct platform *platform)
{
    struct plugin_properties properties = query(driver, device, 0);
    bool near = !properties.pci_path;
    char path[PATH_MAX] = "";
    int nics = 0;
    for (int nic = 0; nic < platform->nics; nic++) {
        if (carried[nic] < MIB / 16)
            continue;
        nics++;
        pci_path(pci_nic(platform, nic), path, sizeof path);
        near = near || strncmp(properties.pci_path, path, switch_length(path)) == 0;
    }
    double mbps = nics * platform->nic_gbps * 1000;
    /* libfabric's tcp provider tells no speed. */
    if (driver->abi->properties_bytes && strcmp(platform->profile, "tcp") != 0 &&
        (properties.speed < 0.9 * mbps || properties.speed > 1.1 * mbps))
        rank_fail(driver->rank, "speed is that of the NICs which carry the device's bytes",
                  "device %d says %d Mbit/s, and uses %d of %.0f each", device, properties.speed,
                  nics, platform->nic_gbps * 1000);
    if (!near)
        rank_fail(driver->rank, "pciPath lies beside a NIC which carries the device's bytes",
                  "device %d says %s, and uses %s", device, properties.pci_path, path);
    if (!(properties.latency >= 0 && properties.latency < 1e4) || properties.port < 0 ||
        (driver->abi->properties_bytes && properties.max_comms < 1))
        rank_fail(driver->rank, "latency, port and maxComms are figures that a NIC can have",
                  "device %d says %g us, %d and %d", device, properties.latency, properties.port,
                  properties.max_comms);
}

static void match_the_platform(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    rank_watch_effects(rank, count_carried);
    int step = trial->thorough ? 1 : MAX(driver->device_count - 1, 1);
    for (int device = 0; device < driver->device_count; device += step) {
        struct driven_link *link = link_new(driver, 0, 1);
        link->send.device = link->receive.device = device;
        link_listen(link);
        links_establish(&link, 1);
        flow_run(flow_uniform(link, 2, MIB));
        rank_barrier(rank);
        if (driver->index == 0) {
            hold_to_carriers(driver, device, trial->platform);
            memset(carried, 0, sizeof carried);
        }
        link_destroy(link);
    }
    driver_finish(driver);
}

static int merge_first_two(struct driver *driver)
{
    int merged = driver_merge_first_two(driver), count = 0;
    driver_require(driver, plugin_devices(driver->plugin, &count), "devices");
    if (merged != driver->device_count || count != merged + 1)
        rank_fail(
            driver->rank,
            phrase("the new device is number %d, and devices counts it", driver->device_count).text,
            "it is number %d, and devices gives %d", merged, count);
    return merged;
}

static void virtual_device(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int merged = merge_first_two(driver);
    check_name_is_new(driver, merged);
    struct plugin_members listed = query(driver, merged, 0).members;
    if (listed.count != 2 || listed.devices[0] + listed.devices[1] != 1 ||
        listed.devices[0] * listed.devices[1] != 0)
        rank_fail(rank, "its vProps lists devices 0 and 1", "it lists %d, starting with %d and %d",
                  listed.count, listed.devices[0], listed.devices[1]);

    struct driven_link *link = link_new(driver, 0, 1);
    link->send.device = link->receive.device = merged;
    link_listen(link);
    links_establish(&link, 1);
    flow_run(flow_mixed(link, 8));
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"PROP-1", RULE_MUST, "getProperties fills the struct",
     "The struct comes in holding junk, so every field that NCCL reads has to be written. The "
     "strings stay valid after the call."},
    {"PROP-2", RULE_MUST, "devices have their own names and real paths",
     "NCCL tells devices apart by name, so no name is NULL or used twice. `pciPath` is NULL or a "
     "sysfs path with its links resolved."},
    {"PROP-3", RULE_MUST, "properties are in range",
     "Every device takes host memory, has a `maxP2pBytes` from 1 to 2^40, and has a `maxRecvs` of "
     "at least 1 that equals its peers'."},
    {"PROP-4", RULE_MUST, "properties describe the hardware",
     "NCCL places GPUs and counts channels by `pciPath` and `speed`. The speed is within a tenth "
     "of "
     "what the NICs that carry a device's bytes add up to, and a path lies under the PCI switch of "
     "one of them."},
    {"VDEV-1", RULE_MUST, "a merged device is appended",
     "`makeVDevice` is optional and may refuse. If it succeeds, the device takes the next number "
     "and a new name, `devices` counts it, and its `vProps` names its members."},
    {0},
};

static const struct check_case cases[] = {
    {"PROP-1", "every-field", "Queries each device into a struct of zeros and one of ones.",
     every_field, .ranks = 1},
    {"PROP-1", "lasting-strings", "Reads the strings again after other queries and traffic.",
     lasting_strings, .first_abi = 3},
    {"PROP-2", "names-and-paths", "Compares all names, and resolves each path.", names_and_paths,
     .ranks = 1},
    {"PROP-3", "usable-values", "Checks each device's limits, and compares them with the peer's.",
     usable_values, .flags = 0},
    {"PROP-4", "match-the-platform",
     "Sends through each device, and compares its properties with the NICs that were used.",
     match_the_platform, .flags = CASE_SIMULATED | CASE_NO_FAULTS},
    {"VDEV-1", "virtual-device", "Merges two devices and sends through the result.", virtual_device,
     .first_abi = 9},
    {0},
};

CHECK_TOPIC(.order = 2, .title = "Devices and properties", .rules = rules, .cases = cases);
