/* What sets the cxi profile apart. Each expectation is from fi_cxi(7) or the provider's source. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#include <stdlib.h>
#include <string.h>

static void ask_as_for_cxi(struct provider_rig *rig, int keys)
{
    rig->hints->caps |= FI_HMEM;
    rig->hints->addr_format = FI_ADDR_CXI;
    rig->hints->domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED | keys;
}

static void open_with(struct provider_rig *rig, int keys)
{
    ask_as_for_cxi(rig, keys);
    rig_open(rig);
}

static void bind_memory(struct rig_side *side)
{
    CHECK_EQUAL(fi_mr_bind(side->mr, &side->ep->fid, 0), 0);
    CHECK_EQUAL(fi_mr_enable(side->mr), 0);
}

static ssize_t write_plainly(struct provider_rig *rig)
{
    return fi_write(rig->a.ep, rig->a.memory, 4096, NULL, rig->a.peer, 8, fi_mr_key(rig->b.mr),
                    fresh(&rig->a));
}

static void it_demands_endpoint_registration(struct provider_rig *rig)
{
    struct fi_info *list;
    ask_as_for_cxi(rig, FI_MR_VIRT_ADDR | FI_MR_HMEM | FI_MR_LOCAL);
    CHECK_EQUAL(rig->libfabric->getinfo(rig_version(rig), NULL, NULL, 0, rig->hints, &list), 0);
    CHECK(!strcmp(list->domain_attr->name, "cxi0") && list->mode == 0);
    CHECK_EQUAL(list->domain_attr->mr_mode, FI_MR_ENDPOINT | FI_MR_ALLOCATED);
    CHECK_EQUAL(list->ep_attr->mem_tag_format, 0xaaaaaaaaaaaa);
    rig->libfabric->freeinfo(list);
    rig->hints->domain_attr->mr_mode &= ~FI_MR_ENDPOINT;
    CHECK_EQUAL(rig->libfabric->getinfo(rig_version(rig), NULL, NULL, 0, rig->hints, &list),
                -FI_ENODATA);
}

static void a_write_lands_at_an_offset_once_enabled(struct provider_rig *rig)
{
    open_with(rig, FI_MR_PROV_KEY);
    CHECK(fi_mr_key(rig->b.mr) == FI_KEY_NOTAVAIL);
    bind_memory(&rig->b);
    CHECK_EQUAL(write_plainly(rig), 0);
    CHECK_EQUAL(side_next(&rig->a, NULL).err, 0);
    CHECK(!memcmp(rig->b.memory + 8, rig->a.memory, 4096));

    setenv("FI_CXI_ENABLE_WRITEDATA", "1", 1);
    CHECK_EQUAL(side_write(&rig->a, &rig->b, 64, 100), 0);
    struct fi_cq_err_entry entry = side_next(&rig->b, NULL);
    CHECK(entry.data == 64 && entry.len == 100);
}

static void only_a_long_send_waits_and_it_needs_no_calls(struct provider_rig *rig)
{
    open_with(rig, 0);
    CHECK_EQUAL(side_send(&rig->a, 0, 16384), 0);
    CHECK_EQUAL(side_next(&rig->a, NULL).err, 0);
    CHECK_EQUAL(side_send(&rig->a, 16384, 16385), 0);
    CHECK(side_is_quiet(&rig->a, &rig->b));
    CHECK_EQUAL(side_receive(&rig->b, 0, 16384), 0);
    CHECK_EQUAL(side_receive(&rig->b, 16384, 16385), 0);
    rank_sleep(rig->rank, MS);
    CHECK(!memcmp(rig->b.memory, rig->a.memory, 16384 + 16385));
}

static void device_memory_needs_no_registration(struct provider_rig *rig)
{
    char *device = rank_alloc(rig->rank, RANK_DEVICE, 64), back[64];
    open_with(rig, 0);
    CHECK_EQUAL(fi_recv(rig->b.ep, device, 64, NULL, FI_ADDR_UNSPEC, fresh(&rig->b)), 0);
    CHECK_EQUAL(side_send(&rig->a, 0, 64), 0);
    CHECK_EQUAL(side_next(&rig->b, NULL).err, 0);
    rank_read(rig->rank, RANK_DEVICE, back, device, 64);
    CHECK(!memcmp(back, rig->a.memory, 64));
}

static void unbound_target(struct provider_rig *rig)
{
    open_with(rig, 0);
    write_plainly(rig);
    side_next(&rig->a, NULL);
}

static void endpoint_closed_first(struct provider_rig *rig)
{
    open_with(rig, 0);
    bind_memory(&rig->b);
    fi_close(&rig->b.ep->fid);
}

static void completion_data_unasked(struct provider_rig *rig)
{
    open_with(rig, FI_MR_PROV_KEY);
    bind_memory(&rig->b);
    side_write(&rig->a, &rig->b, 0, 8);
}

static void wide_tag(struct provider_rig *rig)
{
    open_with(rig, 0);
    fi_tsend(rig->a.ep, rig->a.memory, 8, NULL, rig->a.peer, 1ULL << 48, fresh(&rig->a));
}

static void wide_key(struct provider_rig *rig)
{
    struct fid_mr *region;
    open_with(rig, 0);
    fi_mr_reg(rig->a.domain, rig->a.memory, 8, FI_REMOTE_WRITE, 0, 1ULL << 32, 0, &region, NULL);
}

static void behaviour(void)
{
    rig_passes("cxi", it_demands_endpoint_registration);
    rig_passes("cxi", a_write_lands_at_an_offset_once_enabled);
    rig_passes("cxi", only_a_long_send_waits_and_it_needs_no_calls);
    rig_passes("cxi", device_memory_needs_no_registration);
}

static void misuse(void)
{
    rig_misuses("cxi", unbound_target, "must be bound to the endpoint");
    rig_misuses("cxi", endpoint_closed_first, "must be closed before it");
    rig_misuses("cxi", completion_data_unasked, "FI_CXI_ENABLE_WRITEDATA");
    rig_misuses("cxi", wide_tag, "mem_tag_format");
    rig_misuses("cxi", wide_key, "32 bits");
}

UNIT_TESTS(UNIT(behaviour), UNIT(misuse));
