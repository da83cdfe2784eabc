#include "core/fabric/instance.h"

#include "core/base/first_line.h"

#include <fnmatch.h>
#include <stdio.h>

enum {
    DIRECT = INSTANCE_GPU_DIRECT | INSTANCE_LARGE_BUFFERS,
    SINCE_P5 = DIRECT | INSTANCE_NVLS,
};

/* The first that fits applies. The facts are AWS's, from aws-ofi-nccl 1.21.1. */
static const struct {
    const char *pattern;
    unsigned traits;
    int latency_us, nic_mbps;
} types[] = {
    {"p3dn.*", 0, 150},
    {"p4d*.24xlarge", DIRECT | INSTANCE_HIDES_SWITCHES, 75},
    {"p5.4xlarge", 0, 75},
    {"p5.*", SINCE_P5, 75},
    {"p5e.*", SINCE_P5, 75},
    {"p5en.*", SINCE_P5 | INSTANCE_WRITES_IN_ORDER | INSTANCE_ONE_NIC_A_GPU, 35, 200000},
    {"p6-b200.*", SINCE_P5 | INSTANCE_ONE_NIC_A_GPU, 35, 400000},
    {"p[6-9]*", SINCE_P5, 35},
    {"g7e.8xlarge", INSTANCE_LARGE_BUFFERS, 35},
    {"g7e.[1-9][0-9]xlarge", DIRECT, 35},
    {"*", 0, 75},
};

struct instance instance_named(const char *name)
{
    size_t type = 0;
    while (fnmatch(types[type].pattern, name, 0) != 0)
        type++;
    struct instance instance = {"", types[type].traits, types[type].latency_us,
                                types[type].nic_mbps};
    snprintf(instance.name, sizeof instance.name, "%s", name);
    return instance;
}

struct instance instance_of_host(void)
{
    char name[64];
    first_line(name, sizeof name, "/sys/devices/virtual/dmi/id/product_name");
    return instance_named(name);
}
