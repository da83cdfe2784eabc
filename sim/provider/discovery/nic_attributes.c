#include "sim/provider/discovery/info.h"

#include "sim/provider/objects/object.h"

#include <stdlib.h>

struct nic_description {
    struct fid_nic fid;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    char name[16], device_id[8], vendor_id[8], version[8], driver[8], address[32], type[12];
    const struct fake_profile *profile;
    const struct sim_nic *nic;
};

static int nic_close(struct fid *fid)
{
    free(fid);
    return 0;
}

static int nic_control(struct fid *fid, int command, void *argument)
{
    const struct nic_description *description = (struct nic_description *)fid;
    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid_nic **)argument = nic_describe(description->profile, description->nic);
    return 0;
}

struct fid_nic *nic_describe(const struct fake_profile *profile, const struct sim_nic *nic)
{
    static struct fi_ops ops = OBJECT_OPS(nic_close, object_no_bind, nic_control);
    struct nic_description *it = sim_alloc(sizeof *it);
    *it = (struct nic_description){
        .fid = {{FI_CLASS_NIC, NULL, &ops}, &it->device, &it->bus, &it->link, NULL},
        .device = {it->name, it->device_id, it->version, it->vendor_id, it->driver, it->version},
        .bus = {FI_BUS_PCI,
                {.pci = {nic->pci.domain, nic->pci.bus, nic->pci.device, nic->pci.function}}},
        .link = {it->address, EFA_MTU, nic->bits_per_second, FI_LINK_UP, it->type},
        .version = "0",
        .type = "Ethernet",
        .profile = profile,
        .nic = nic,
    };
    snprintf(it->name, sizeof it->name, "%s", nic->name);
    snprintf(it->device_id, sizeof it->device_id, "0x%x", nic->device_id);
    snprintf(it->vendor_id, sizeof it->vendor_id, "0x%x", nic->vendor_id);
    snprintf(it->driver, sizeof it->driver, "%s", profile->provider);
    snprintf(it->address, sizeof it->address, "EFA-fe80::%x:%x", nic->id >> 16, nic->id & 0xffff);
    if (profile->id == PROFILE_CXI) {
        snprintf(it->name, sizeof it->name, "cxi%d", nic->index);
        snprintf(it->address, sizeof it->address, "0x%x", nic->id);
    }
    return &it->fid;
}
