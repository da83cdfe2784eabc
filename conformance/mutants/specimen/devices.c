#include "conformance/mutants/specimen/specimen.h"

#include <rdma/fi_domain.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PHYSICAL = 4
};

static struct fi_info *found;
static struct specimen_device physical[MAX_PHYSICAL];
static int physical_count, listed_count;
static struct {
    char name[64];
    ncclNetVDeviceProps_v12_t members;
} listed[MAX_DEVICES];

static struct fi_info *discover(uint64_t extra_capabilities)
{
    struct fi_info *hints = fi_allocinfo(), *list = NULL;
    hints->caps = FI_MSG | FI_RMA | extra_capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &list);
    fi_freeinfo(hints);
    return list;
}

static struct fi_info *find(const char *provider, const char *domain)
{
    for (struct fi_info *info = found; info; info = info->next)
        if ((!provider || strcmp(info->fabric_attr->prov_name, provider) == 0) &&
            (!domain || strcmp(info->domain_attr->name, domain) == 0))
            return info;
    return NULL;
}

static void add(struct fi_info *info)
{
    physical[physical_count].info = info;
    snprintf(listed[listed_count].name, sizeof listed->name, "%s", info->domain_attr->name);
    listed[listed_count++].members = (ncclNetVDeviceProps_v12_t){1, {physical_count++}};
}

/* The simulator's EFA NICs, or else loopback: a plugin made to misbehave stays off the network. */
ncclResult_t devices_open(void)
{
    found = discover(FI_HMEM);
    const struct fi_info *first = find("efa", NULL);
    for (struct fi_info *info = found; first && info; info = info->next)
        if (physical_count < MAX_PHYSICAL &&
            strcmp(info->fabric_attr->name, first->fabric_attr->name) == 0)
            add(info);
    if (!first) {
        fi_freeinfo(found);
        found = discover(0);
        struct fi_info *loopback = find("net", "lo") ?: find(NULL, "lo");
        if (loopback)
            add(loopback);
    }
    if (physical_count > 0)
        return ncclSuccess;
    devices_close();
    return specimen_warn("fi_getinfo", -FI_ENODATA);
}

void devices_close(void)
{
    regions_close_all();
    for (int i = 0; i < physical_count; i++) {
        if (physical[i].domain)
            fi_close(&physical[i].domain->fid);
        if (physical[i].fabric)
            fi_close(&physical[i].fabric->fid);
        physical[i] = (struct specimen_device){0};
    }
    fi_freeinfo(found);
    found = NULL;
    physical_count = listed_count = 0;
}

int devices_count(void)
{
    return listed_count;
}

/* A virtual device uses its first member alone. */
struct specimen_device *device_at(int index)
{
    if (index < 0 || index >= listed_count)
        return NULL;
    struct specimen_device *device = &physical[listed[index].members.devs[0]];
    if (!device->fabric && fi_fabric(device->info->fabric_attr, &device->fabric, NULL) != 0)
        return NULL;
    if (!device->domain && fi_domain(device->fabric, device->info, &device->domain, NULL) != 0)
        return NULL;
    return device;
}

ncclResult_t device_describe(int index, ncclNetProperties_v12_t *properties)
{
    if (index < 0 || index >= listed_count)
        return ncclInternalError;
    const struct fid_nic *nic = physical[listed[index].members.devs[0]].info->nic;
    bool gpu = physical->info->caps & FI_HMEM;
    *properties = (ncclNetProperties_v12_t){
        .name = listed[index].name,
        .guid = index,
        .ptrSupport = NCCL_PTR_HOST | (gpu ? NCCL_PTR_CUDA | NCCL_PTR_DMABUF : 0),
        .regIsGlobal = 1,
        .speed = nic && nic->link_attr->speed ? (int)(nic->link_attr->speed / 1000000) : 100000,
        .port = 1,
        .maxComms = 65536,
        .maxRecvs = MAX_GROUP,
        .vProps = listed[index].members,
        .maxP2pBytes = MAX_NET_SIZE,
        .maxCollBytes = MAX_COLLNET_SIZE,
        .maxMultiRequestSize = 1,
        .railId = NCCL_NET_ID_UNDEF,
        .planeId = NCCL_NET_ID_UNDEF,
    };
    return ncclSuccess;
}

ncclResult_t device_merge(int *index, const ncclNetVDeviceProps_v12_t *members)
{
    if (listed_count == MAX_DEVICES || members->ndevs < 1)
        return ncclInvalidUsage;
    for (int i = 0; i < members->ndevs; i++)
        if (members->devs[i] < 0 || members->devs[i] >= physical_count)
            return ncclInvalidUsage;
    *index = listed_count++;
    snprintf(listed[*index].name, sizeof listed->name, "merged%d", *index);
    listed[*index].members = *members;
    return ncclSuccess;
}
