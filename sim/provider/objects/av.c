#include "sim/provider/objects/av.h"

#include "sim/provider/objects/endpoint.h"

#include <inttypes.h>

UNSUPPORTED(no_names, "address insertion by name, and address sets")

static bool holds(const struct av *av, fi_addr_t address)
{
    return address < av->count && av->entries[address].insertions;
}

struct fake_endpoint *av_peer(const struct av *av, fi_addr_t address, const char *call)
{
    if (holds(av, address))
        return av->entries[address].peer;
    misuse(av->object.site.rank, 0, call, "fi_av(3)", "address %" PRId64 " %s the address vector",
           (int64_t)address, address < av->count ? "has been removed from" : "was never in");
    return NULL;
}

fi_addr_t av_address_of(const struct av *av, const struct fake_endpoint *peer)
{
    fi_addr_t address = (uintptr_t)map_get(&av->indexes, peer->id) - 1;
    return holds(av, address) && av->entries[address].peer == peer ? address : FI_ADDR_NOTAVAIL;
}

static uintptr_t addresses_on(const struct fake_domain *domain, const struct sim_nic *nic)
{
    uintptr_t stored = (uintptr_t)map_get(&domain->known_nics, nic->id);
    return stored ? stored - 1 : 0;
}

bool av_domain_knows(const struct fake_domain *domain, const struct sim_nic *nic)
{
    return addresses_on(domain, nic) > 0;
}

static void count_entry(struct av *av, const struct av_entry *entry, int change)
{
    const struct sim_nic *nic = entry->peer->address.nic;
    av->live += change;
    counters_of(av->object.site.rank)->live_addresses += change;
    map_put(&av->domain->known_nics, nic->id, (void *)(1 + addresses_on(av->domain, nic) + change));
}

/* Where it is free to, it never reuses an index, so that a stale one is caught. */
static fi_addr_t free_index(struct av *av)
{
    for (size_t i = 0; av->is_table && av->live < av->count && i < av->count; i++)
        if (!av->entries[i].insertions)
            return i;
    if (av->count == av->capacity)
        av->entries = keep_more(av->entries, &av->capacity, sizeof *av->entries);
    return av->count++;
}

static fi_addr_t insert_one(struct av *av, const void *name)
{
    struct endpoint_name address;
    if (fault_hit(FAULT_FAIL, av->object.site, FAULT_CALL_AV_INSERT) ||
        !address_read(av->domain->profile, name, &address))
        return FI_ADDR_NOTAVAIL;
    struct fake_endpoint *peer = endpoint_find(av->domain, address);
    fi_addr_t index = av_address_of(av, peer);
    if (index != FI_ADDR_NOTAVAIL) {
        /* tcp counts duplicates; on EFA the first removal takes the address away. */
        av->entries[index].insertions += av->domain->profile->id == PROFILE_TCP;
        return index;
    }
    index = free_index(av);
    av->entries[index] = (struct av_entry){peer, 1};
    count_entry(av, &av->entries[index], 1);
    map_put(&av->indexes, peer->id, (void *)(uintptr_t)(index + 1));
    return index;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses,
                     uint64_t flags, void *context)
{
    struct av *av = (struct av *)fid;
    call_enter(&av->object, &av->domain->exclusion, "fi_av_insert", SETUP_COST);
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        unsupported("these flags of fi_av_insert");
    int inserted = 0;
    for (size_t i = 0; i < count; i++) {
        fi_addr_t address =
            insert_one(av, (const char *)names + i * av->domain->profile->address_size);
        inserted += address != FI_ADDR_NOTAVAIL;
        if (addresses)
            addresses[i] = address;
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = address == FI_ADDR_NOTAVAIL ? FI_EADDRNOTAVAIL : 0;
    }
    return inserted;
}

static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    (void)flags;
    struct av *av = (struct av *)fid;
    call_enter(&av->object, &av->domain->exclusion, "fi_av_remove", SETUP_COST);
    for (size_t i = 0; i < count; i++) {
        if (!holds(av, addresses[i]))
            return -FI_EINVAL;
        if (!--av->entries[addresses[i]].insertions)
            count_entry(av, &av->entries[addresses[i]], -1);
    }
    return 0;
}

static int av_lookup(struct fid_av *fid, fi_addr_t address, void *name, size_t *size)
{
    struct av *av = (struct av *)fid;
    call_enter(&av->object, &av->domain->exclusion, "fi_av_lookup", 0);
    if (!holds(av, address))
        return -FI_EINVAL;
    endpoint_copy_name(av->entries[address].peer, name, size);
    return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *name, char *text, size_t *size)
{
    const struct fake_profile *profile = ((struct av *)fid)->domain->profile;
    struct endpoint_name address;
    address_read(profile, name, &address);
    *size = 1 + snprintf(text, *size, "%s://host%d.nic%d:%u", profile->provider,
                         address.nic ? address.nic->host : -1,
                         address.nic ? address.nic->index : -1, address.number);
    return text;
}

static int av_close(struct fid *fid)
{
    struct av *av = (struct av *)fid;
    call_enter(&av->object, &av->domain->exclusion, "fi_close", 0);
    int status = object_close(&av->object);
    if (status)
        return status;
    av->domain->object.users--;
    for (size_t i = 0; i < av->count; i++)
        if (holds(av, i))
            count_entry(av, &av->entries[i], -1);
    return 0;
}

static struct fi_ops object_ops = OBJECT_OPS(av_close, object_no_bind, object_no_control);

static struct fi_ops_av av_ops = {
    .size = sizeof av_ops,
    .insert = av_insert,
    .insertsvc = ANY_SLOT(no_names),
    .insertsym = ANY_SLOT(no_names),
    .remove = av_remove,
    .lookup = av_lookup,
    .straddr = av_straddr,
    .av_set = ANY_SLOT(no_names),
};

int av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result, void *context)
{
    struct fake_domain *domain = (struct fake_domain *)fid;
    int refusal = call_setup(&domain->object, &domain->exclusion, "fi_av_open", FAULT_CALL_AV_OPEN);
    if (refusal)
        return refusal;
    if (!attr)
        return -FI_EINVAL;
    if (attr->name || attr->flags & FI_EVENT)
        return -FI_ENOSYS;
    struct av *av = keep(sizeof *av);
    av->fid = (struct fid_av){{FI_CLASS_AV, context, &object_ops}, &av_ops};
    av->domain = domain;
    av->is_table = (attr->type ? attr->type : domain->av_type) == FI_AV_TABLE;
    object_open(&av->object, &av->fid.fid, domain->object.site);
    domain->object.users++;
    *result = &av->fid;
    return 0;
}
