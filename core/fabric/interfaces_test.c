#include "common/unit/unit.h"
#include "core/fabric/interfaces.h"
#include "core/fabric/libfabric.h"

#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Offers each of the space-separated `names` twice, as tcp does, and says which were chosen. */
static const char *choose(const char *names, const char *setting)
{
    static char chosen[200];
    struct fi_info *infos = NULL, **end = &infos;
    CU_ASSERT_FATAL(libfabric_load(&(struct cause){0}) == 0);
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] != 0)) {
        for (int twice = 0; twice < 2; twice++) {
            *end = fi_allocinfo();
            (*end)->addr_format = twice ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
            (*end)->fabric_attr->prov_name = strdup("tcp");
            (*end)->domain_attr->name = strndup(names, length);
            end = &(*end)->next;
        }
    }
    infos = interfaces_choose(infos, setting);
    chosen[0] = '\0';
    for (const struct fi_info *info = infos; info; info = info->next) {
        size_t used = strlen(chosen);
        snprintf(chosen + used, sizeof chosen - used, "%s ", info->domain_attr->name);
        CU_ASSERT_EQUAL(info->addr_format, FI_SOCKADDR_IN);
    }
    fi_freeinfo(infos);
    return chosen;
}

static void real_interfaces_come_before_loopback_and_bridges(void)
{
    unsetenv("NCCL_SOCKET_IFNAME");
    CU_ASSERT_STRING_EQUAL(choose("docker0 lo eth0 eth1", ""), "eth0 eth1 ");
    CU_ASSERT_STRING_EQUAL(choose("docker0 lo", ""), "lo ");
    CU_ASSERT_STRING_EQUAL(choose("tcp", ""), "");
}

static void our_setting_takes_whole_names_and_overrides_nccl(void)
{
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    CU_ASSERT_STRING_EQUAL(choose("lo eth1 eth10 ib0", "eth1, ib0"), "eth1 ib0 ");
    CU_ASSERT_STRING_EQUAL(choose("lo eth1", "eth"), "");
}

static void nccl_socket_ifname_means_what_it_does_to_nccl(void)
{
    const char *const cases[][2] = {{"eth", "eth1 eth10 "},
                                    {"=eth1", "eth1 "},
                                    {"^eth,lo", "ib0 "},
                                    {"^=eth1,lo", "eth10 ib0 "}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        setenv("NCCL_SOCKET_IFNAME", cases[i][0], 1);
        CU_ASSERT_STRING_EQUAL(choose("lo eth1 eth10 ib0", ""), cases[i][1]);
    }
}

UNIT_TESTS(UNIT(real_interfaces_come_before_loopback_and_bridges),
           UNIT(our_setting_takes_whole_names_and_overrides_nccl),
           UNIT(nccl_socket_ifname_means_what_it_does_to_nccl));
