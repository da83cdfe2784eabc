#include "core/fabric/worker_plan.h"

#include "core/base/first_line.h"
#include "core/base/numbers.h"

#include <hwloc.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PROCESSORS_KEPT = 4,      /* for the application, NCCL's proxy and the kernel */
    SPEED_LEAST_MBPS = 10000, /* one core fills a slower link */
};

/* A container may see every processor, and be allowed the time of a few. */
static size_t processors_of_host(void)
{
    size_t online = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    char line[64], *end;
    first_line(line, sizeof line, "/sys/fs/cgroup/cpu.max");
    size_t quota = strtoul(line, &end, 10), period = strtoul(end, NULL, 10);
    return quota && period ? smaller(online, quota / period) : online;
}

static size_t ranks_on_host(void)
{
    static const char *const variables[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                            "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"};
    size_t ranks = 1;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        ranks = larger(ranks, value ? strtoul(value, NULL, 10) : 1);
    }
    return ranks;
}

static void keep_near_nic(struct worker_plan *plan, const struct device *device)
{
    char line[1024];
    hwloc_bitmap_t local = hwloc_bitmap_alloc();
    cpu_set_t near = plan->cpus;
    if (local && device->pci_path &&
        *first_line(line, sizeof line, "%s/local_cpulist", device->pci_path)) {
        hwloc_bitmap_list_sscanf(local, line);
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (!hwloc_bitmap_isset(local, cpu))
                CPU_CLR(cpu, &near);
        }
    }
    hwloc_bitmap_free(local);
    if ((unsigned)CPU_COUNT(&near) >= plan->count + PROCESSORS_KEPT)
        plan->cpus = near;
}

/* A worker's NIC must take the same keys as the device's, and memory without a descriptor. */
static bool can_have_workers(const struct device *device)
{
    return strcmp(device->provider->name, "tcp") == 0 &&
           device->provider->feature == FEATURE_WRITES &&
           !(device->nics[0]->domain_attr->mr_mode & (FI_MR_LOCAL | FI_MR_PROV_KEY));
}

struct worker_plan worker_plan_for(const struct device *device, const struct settings *settings)
{
    struct worker_plan plan = {0};
    if (!can_have_workers(device) || sched_getaffinity(0, sizeof plan.cpus, &plan.cpus) != 0)
        return plan;
    size_t wanted = settings->workers;
    if (wanted == SETTING_UNSET) {
        size_t own = smaller((size_t)CPU_COUNT(&plan.cpus), processors_of_host() / ranks_on_host());
        bool pays = own > PROCESSORS_KEPT && device->speed_mbps >= SPEED_LEAST_MBPS;
        wanted = pays ? (own - PROCESSORS_KEPT) & ~(size_t)1 : 0;
    }
    plan.count = (unsigned)smaller(wanted, (size_t)2 * device->rail_count);
    keep_near_nic(&plan, device);
    return plan;
}
