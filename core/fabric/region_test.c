#include "common/unit/unit.h"
#include "core/fabric/domain.h"

static struct provider provider;
static struct device_list devices;
static struct domain domain;
static char memory[8192];

static void open_domain(void)
{
    struct settings settings = {.interfaces = "lo"};
    struct cause cause;
    CU_ASSERT_FATAL(provider_find(&provider, "tcp", FEATURE_WRITES, &settings, &cause) == 0);
    CU_ASSERT_FATAL(device_list_build(&devices, &provider, 1, &cause) == 0);
    domain_init(&domain, devices.items);
    CU_ASSERT_FATAL(domain_open_nic(&domain, 0, NULL, NULL, &cause) == 0);
}

static void close_domain(void)
{
    CU_ASSERT_EQUAL(domain.regions.count, 0);
    domain_close_nic(&domain, 0);
    device_list_release(&devices);
    provider_release(&provider);
}

static struct region *acquire(size_t start, size_t size, enum region_access access)
{
    struct memory_range range = {.start = memory + start, .size = size, .access = access};
    struct region *region = NULL;
    struct cause cause;
    CU_ASSERT_EQUAL(region_acquire(&domain, &range, &region, &cause), 0);
    return region;
}

static bool shares(const struct region *with, size_t start, size_t size, enum region_access access)
{
    struct region *region = acquire(start, size, access);
    bool same = region == with;
    region_release(&domain, region, size);
    return same;
}

static void only_a_covered_range_shares_a_registration(void)
{
    open_domain();
    struct region *outer = acquire(100, 1000, REGION_LOCAL);
    CU_ASSERT(shares(outer, 100, 1000, REGION_LOCAL));
    CU_ASSERT(shares(outer, 1099, 1, REGION_SOURCE));
    CU_ASSERT(!shares(outer, 99, 1000, REGION_LOCAL));
    CU_ASSERT(!shares(outer, 101, 1000, REGION_LOCAL));
    CU_ASSERT(!shares(outer, 200, 8, REGION_TARGET));
    region_release(&domain, outer, 1000);
    close_domain();
}

static void only_what_peers_reach_has_a_key_and_it_is_random(void)
{
    open_domain();
    struct region *one = acquire(0, 8, REGION_TARGET), *other = acquire(8, 8, REGION_TARGET);
    struct region *local = acquire(16, 8, REGION_LOCAL);
    CU_ASSERT_NOT_EQUAL(one->keys[0] >> 16, other->keys[0] >> 16);
    CU_ASSERT_EQUAL(local->keys[0], 0);
    region_release(&domain, one, 8);
    region_release(&domain, other, 8);
    region_release(&domain, local, 8);
    close_domain();
}

static void nothing_is_sent_from_what_only_receives(void)
{
    open_domain();
    struct memory_range range = {memory, 100, REGION_LOCAL, .only_receives = true};
    struct region *inbox;
    struct cause cause;
    CU_ASSERT_FATAL(region_acquire(&domain, &range, &inbox, &cause) == 0);
    CU_ASSERT(!shares(inbox, 0, 100, REGION_SOURCE));
    region_release(&domain, inbox, 100);
    close_domain();
}

static void a_range_that_may_have_been_remapped_is_not_served(void)
{
    open_domain();
    struct region *outer = acquire(0, 8192, REGION_TARGET), *inner = acquire(0, 64, REGION_TARGET);
    CU_ASSERT_PTR_EQUAL(inner, outer);
    region_release(&domain, outer, 8192);
    CU_ASSERT(!shares(inner, 4096, 64, REGION_TARGET));
    region_release(&domain, inner, 64);
    close_domain();
}

UNIT_TESTS(UNIT(only_a_covered_range_shares_a_registration),
           UNIT(only_what_peers_reach_has_a_key_and_it_is_random),
           UNIT(nothing_is_sent_from_what_only_receives),
           UNIT(a_range_that_may_have_been_remapped_is_not_served));
