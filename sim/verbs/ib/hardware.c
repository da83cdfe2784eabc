#include "sim/verbs/ib/hardware.h"

#include "sim/engine/keep.h"
#include "sim/platform/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

#define DEVICE_FOLDER "/sys/class/infiniband/"

enum {
    MANY_DEVICES = 40,
    LAST_LID = 0xbfff,
    /* Where a GID table with holes has the entries that follow the link-local ones. */
    LATE_GID = 250
};

/* A GID is one of these, and then the NIC's number in three bytes. */
static const uint8_t link_local[13] = {0xfe, 0x80, [8] = 0x02}, ipv4[13] = {[10] = 0xff, 0xff, 10},
                     ipv6[13] = {0x20, 0x01, 0x0d, 0xb8};

static bool is_odd(enum odd_trait trait)
{
    return fault_is_odd(sim_rank(), trait);
}

static struct ib_device make_device(int number)
{
    int nics = sim_config()->platform.nics, index = number % nics;
    struct ib_device device = {
        .ibv = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB},
        .end = {sim_nic(sim_host_of(sim_rank()), index), {sim_rank(), faults_rail_of(index)}},
        .function = number / nics,
        .ports = is_odd(ODD_SECOND_PORT) || is_odd(ODD_TWO_PORTS) ? 2 : 1,
        .first_active = is_odd(ODD_SECOND_PORT) ? 2 : 1};
    snprintf(device.ibv.name, sizeof device.ibv.name, "mlx5_%d", number);
    snprintf(device.ibv.dev_name, sizeof device.ibv.dev_name, "uverbs%d", number);
    snprintf(device.ibv.ibdev_path, sizeof device.ibv.ibdev_path, DEVICE_FOLDER "mlx5_%d", number);
    return device;
}

static struct ib_device *make_devices(void)
{
    int nics = sim_config()->platform.nics;
    int usable = is_odd(ODD_MANY_DEVICES) ? MAX(nics, MANY_DEVICES)
                 : is_odd(ODD_ONE_DEVICE) ? 1
                                          : nics;
    struct ib_device *devices = keep((usable + 3) * sizeof *devices), *next = devices;
    if (is_odd(ODD_DOWN_DEVICE)) {
        *next = make_device(MAX(usable, nics));
        next++->first_active = INT_MAX;
    }
    if (is_odd(ODD_FOREIGN_DEVICE)) {
        *next = make_device(MAX(usable, nics) + 1);
        next++->foreign = true;
    }
    for (int i = 0; i < usable; i++)
        next[i] = make_device(is_odd(ODD_ORDER) ? usable - 1 - i : i);
    return devices;
}

struct ib_device *ib_devices(void)
{
    static struct ib_device **by_rank;
    if (!by_rank)
        by_rank = keep(sim_config()->ranks * sizeof *by_rank);
    if (!by_rank[sim_rank()])
        by_rank[sim_rank()] = make_devices();
    return by_rank[sim_rank()];
}

bool ib_is_roce(void)
{
    return !strcmp(sim_config()->profile, "roce") || fault_is_odd(FAULT_ANY_RANK, ODD_ETHERNET);
}

bool ib_is_odd(const struct ib_device *device, enum odd_trait trait)
{
    return fault_is_odd(device->end.site.rank, trait);
}

bool ib_has_peermem(int rank)
{
    return sim_config()->platform.gpu_direct && !fault_is_odd(rank, ODD_NO_PEERMEM);
}

bool port_exists(const struct ib_device *device, int port)
{
    return port >= 1 && port <= device->ports;
}

bool port_has_cable(const struct ib_device *device, int port)
{
    return port >= device->first_active;
}

enum ibv_mtu port_mtu(const struct ib_device *device)
{
    return ib_is_odd(device, ODD_MTU) ? IBV_MTU_1024 : IBV_MTU_4096;
}

uint16_t port_lid(const struct ib_device *device)
{
    if (ib_is_roce())
        return ib_is_odd(device, ODD_LID);
    if (device->end.nic->id >= LAST_LID)
        sim_fail(SIM_UNSUPPORTED, "an InfiniBand subnet holds at most %d NICs", LAST_LID);
    return 1 + device->end.nic->id;
}

int port_gid_count(const struct ib_device *device)
{
    return !ib_is_roce() ? 8 : ib_is_odd(device, ODD_SPARSE_GIDS) ? 255 : 16;
}

/* As Linux fills a RoCE port's table: each address as v1 and then as v2. */
enum gid_kind port_gid(const struct ib_device *device, int index, union ibv_gid *gid)
{
    int first = ib_is_odd(device, ODD_SPARSE_GIDS) ? LATE_GID : 2;
    int global = ib_is_odd(device, ODD_IPV6_GIDS) ? 2 : 0; /* before the IPv4 address */
    const uint8_t *prefix = !ib_is_roce()                ? index ? NULL : link_local
                            : index < 2                  ? link_local
                            : index < first              ? NULL
                            : index < first + global     ? ipv6
                            : index < first + global + 2 ? ipv4
                                                         : NULL;
    memset(gid, 0, sizeof *gid);
    if (!prefix)
        return GID_EMPTY;
    memcpy(gid->raw, prefix, sizeof ipv4);
    for (int i = 0, number = 1 + device->end.nic->id; i < 3; i++, number >>= 8)
        gid->raw[15 - i] = (uint8_t)number;
    return index % 2 ? GID_V2 : GID_V1;
}

static const struct sim_nic *nic_numbered(int number)
{
    bool exists = number >= 1 && number <= sim_host_count() * sim_config()->platform.nics;
    return exists ? sim_nic_by_id(number - 1) : NULL;
}

const struct sim_nic *nic_with_lid(uint16_t lid)
{
    return nic_numbered(lid);
}

bool gid_is_ipv4(const union ibv_gid *gid)
{
    return !memcmp(gid->raw, ipv4, sizeof ipv4 - 1);
}

bool gid_is_link_local(const union ibv_gid *gid)
{
    return !memcmp(gid->raw, link_local, 2);
}

const struct sim_nic *nic_with_gid(const union ibv_gid *gid)
{
    bool known = !memcmp(gid->raw, link_local, sizeof ipv4) ||
                 !memcmp(gid->raw, ipv4, sizeof ipv4) || !memcmp(gid->raw, ipv6, sizeof ipv4);
    return known ? nic_numbered(gid->raw[13] << 16 | gid->raw[14] << 8 | gid->raw[15]) : NULL;
}

/* The device in whose folder the path lies; `rest` is what follows. */
static const struct ib_device *device_at(const char *path, const char **rest)
{
    if (strncmp(path, DEVICE_FOLDER, strlen(DEVICE_FOLDER)) != 0)
        return NULL;
    for (const struct ib_device *device = ib_devices(); device->ports; device++) {
        size_t length = strlen(device->ibv.ibdev_path);
        *rest = path + length;
        if (!strncmp(path, device->ibv.ibdev_path, length) && **rest == '/')
            return device;
    }
    return NULL;
}

static int open_gid_type(const struct ib_device *device, int index)
{
    union ibv_gid gid;
    enum gid_kind kind = port_gid(device, index, &gid);
    if (kind != GID_EMPTY)
        return guest_file_saying("%s\n", kind == GID_V2 ? "RoCE v2" : "IB/RoCE v1");
    /* An empty entry's file opens, and reading it gives EINVAL. So does an epoll descriptor. */
    int descriptor = epoll_create1(EPOLL_CLOEXEC);
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    return descriptor;
}

static bool open_file(const char *path, int *descriptor)
{
    const char *rest;
    const struct ib_device *device = device_at(path, &rest);
    if (device && strstr(rest, "/gid_attrs/types/")) {
        *descriptor = open_gid_type(device, (int)strtol(basename(rest), NULL, 10));
        return true;
    }
    if (!strstr(path, "/sys/module/nvidia_peermem/") &&
        !strstr(path, "/sys/kernel/mm/memory_peers/"))
        return false;
    *descriptor = ib_has_peermem(sim_rank()) ? guest_file_saying("1.0\n") : -1;
    errno = ENOENT;
    return true;
}

static bool resolve(const char *path, char *resolved)
{
    const char *rest;
    const struct ib_device *device = device_at(path, &rest);
    /* Without an answer here, the path does not exist. */
    if (!device || strcmp(rest, "/device") != 0 || ib_is_odd(device, ODD_NO_PCI))
        return false;
    pci_path(pci_nic(&sim_config()->platform, device->end.nic->index), resolved, PATH_MAX);
    sprintf(strrchr(resolved, ':'), ":%02x.%x", device->function / 8, device->function % 8);
    return true;
}

const struct guest_files ib_files = {open_file, resolve};
