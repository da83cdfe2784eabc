#include "common/random.h"
#include "common/unit/unit.h"
#include "core/ip/beacon.h"

#include <stdlib.h>

static void lists_read_as_nccl_reads_them(void)
{
    CU_ASSERT(name_fits_nccl_list("ib,eth", "eth1"));
    CU_ASSERT(name_fits_nccl_list("eth", "eth10"));
    CU_ASSERT(name_fits_nccl_list("=eth1:29500", "eth1"));
    CU_ASSERT(!name_fits_nccl_list("=eth1", "eth10"));
    CU_ASSERT(!name_fits_nccl_list("^docker,lo", "docker0"));
    CU_ASSERT(name_fits_nccl_list("^=eth1,lo", "eth10"));
    CU_ASSERT(!name_fits_nccl_list(",", "eth0"));
}

static void our_list_takes_whole_names_and_overrides_nccls(void)
{
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    struct ip_wishes wishes = ip_wishes_read("eth1, ib0 eth2:1", NULL);
    CU_ASSERT(ip_wishes_allow(&wishes, "ib0", AF_INET));
    CU_ASSERT(ip_wishes_allow(&wishes, "eth2:1", AF_INET));
    CU_ASSERT(!ip_wishes_allow(&wishes, "eth10", AF_INET));
    CU_ASSERT(!ip_wishes_allow(&wishes, "lo", AF_INET));
}

static union ip_address draw_address(struct random *random)
{
    struct in6_addr bits = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    for (size_t i = random_below(random, 3) ? 12 : 0; i < sizeof bits; i++)
        bits.s6_addr[i] = 1 + random_below(random, 255);
    return ip_address_from_bits(bits);
}

static bool has_address(const struct ip_interfaces *interfaces, const union ip_address *address)
{
    for (unsigned i = 0; i < interfaces->count; i++)
        if (ip_same_host(&interfaces->items[i].address, address))
            return true;
    return false;
}

static void an_address_survives_packing_and_damage_is_seen(void)
{
    struct random random = random_seeded(15, 0);
    static struct ip_interfaces interfaces;
    struct beacon beacon = {&interfaces, 4711};
    int wrong = 0;
    for (uint64_t round = 0; round < 300; round++) {
        interfaces.count = 1 + random_below(&random, 20);
        for (unsigned i = 0; i < interfaces.count; i++)
            interfaces.items[i].address = draw_address(&random);
        unsigned chosen = random_below(&random, interfaces.count);
        size_t room = 40 + random_below(&random, 200);
        uint8_t packed[256];
        struct beacon_address read;
        beacon_address_pack(&beacon, chosen, round, packed, room);
        CU_ASSERT_FATAL(beacon_address_unpack(&read, packed, room));
        wrong +=
            read.key != round || !ip_same_host(read.addresses, &interfaces.items[chosen].address);
        wrong += read.count < interfaces.count && read.count < (room - 18) / 18;
        for (unsigned i = 0; i < read.count; i++)
            wrong += !has_address(&interfaces, &read.addresses[i]) ||
                     ip_address_port(&read.addresses[i]) != beacon.port;
        packed[random_below(&random, room)] ^= 1 + random_below(&random, 255);
        wrong += beacon_address_unpack(&read, packed, room);
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

UNIT_TESTS(UNIT(lists_read_as_nccl_reads_them),
           UNIT(our_list_takes_whole_names_and_overrides_nccls),
           UNIT(an_address_survives_packing_and_damage_is_seen));
