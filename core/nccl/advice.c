#include "core/nccl/advice.h"

#include "core/base/numbers.h"
#include "core/nccl/topology_file.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TOPOLOGY_VARIABLE "NCCL_TOPO_FILE"
#define DEFAULT_TOPOLOGY "/var/run/nvidia-topologyd/virtualTopology.xml"

static const struct {
    enum instance_trait trait;
    const char *name, *value, *why;
} variables[] = {
    {INSTANCE_LARGE_BUFFERS, "NCCL_BUFFSIZE", "8388608",
     "more must be in flight to cover EFA's latency"},
    {INSTANCE_LARGE_BUFFERS, "NCCL_P2P_NET_CHUNKSIZE", "524288",
     "smaller messages do not fill the NICs"},
    {INSTANCE_NVLS, "NCCL_NVLS_CHUNKSIZE", "524288", "it limits the chunks of NVLS trees"},
    {INSTANCE_NVLS, "NCCL_NVLSTREE_MAX_CHUNKSIZE", "524288",
     "smaller messages do not fill the NICs"},
    {INSTANCE_NVLS, "NCCL_NET_FORCE_FLUSH", "0",
     "these GPUs need no flush, and NCCL before 2.19 would make one"},
    {INSTANCE_ONE_NIC_A_GPU, "NCCL_NETDEVS_POLICY", "max:1",
     "two GPUs share each switch, and should not share their NICs"},
};

static void set(const struct network *network, const char *name, const char *value, const char *why)
{
    const char *instance = network->provider.instance.name;
    if (setenv(name, value, 1) == 0)
        log_line(&network->logger, LOG_INFO, "sets %s=%s: %s%s%s%s", name, value,
                 *instance ? "on " : "", instance, *instance ? ", " : "", why);
}

/* A child inherits the variable, but its descriptor of that number may be anything. So the path
 * leads through this process's first thread, and a child's leads nowhere. */
static bool is_our_path(const char *path)
{
    return fnmatch("/proc/self/task/*/fd/*", path, FNM_PATHNAME) == 0;
}

static bool has_users_topology(void)
{
    const char *path = getenv(TOPOLOGY_VARIABLE);
    return path && !is_our_path(path) ? *path : access(DEFAULT_TOPOLOGY, R_OK) == 0;
}

static int write_topology(const struct network *network, char *path, size_t size)
{
    char process[16] = "";
    int descriptor = memfd_create("railyard topology", MFD_CLOEXEC);
    bool written = descriptor >= 0 && readlink("/proc/self", process, sizeof process - 1) > 0 &&
                   topology_file_write(&network->devices, descriptor);
    snprintf(path, size, "/proc/self/task/%s/fd/%d", process, descriptor);
    if (written)
        return descriptor;
    log_line(&network->logger, LOG_WARNING,
             "cannot give NCCL this host's topology, so it may choose slow paths: %m");
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

int advice_give(const struct network *network)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (network->provider.instance.traits & variables[i].trait && !getenv(variables[i].name))
            set(network, variables[i].name, variables[i].value, variables[i].why);

    char path[64];
    const char *why = topology_file_reason(&network->devices);
    int descriptor = why && !has_users_topology() ? write_topology(network, path, sizeof path) : -1;
    if (descriptor >= 0)
        set(network, TOPOLOGY_VARIABLE, path, why);
    return descriptor;
}

void advice_withdraw(int topology)
{
    if (topology < 0)
        return;
    if (is_our_path(getenv(TOPOLOGY_VARIABLE) ?: ""))
        unsetenv(TOPOLOGY_VARIABLE);
    close(topology);
}
