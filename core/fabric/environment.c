#include "core/fabric/environment.h"

#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TCP_PREFIX "FI_TCP_"

/* Before Linux 5.13, efa otherwise aborts a process that forks, as data loaders do. It aborts too
 * if this is combined with huge pages, so whoever asked for those is left alone. */
static void allow_fork(void)
{
    if (access("/sys/module/efa", F_OK) == 0 && !getenv("FI_EFA_USE_HUGE_PAGE") &&
        !getenv("RDMAV_HUGEPAGES_SAFE"))
        setenv("FI_EFA_FORK_SAFE", "1", 0);
}

/* Before 1.18, what later became tcp is called net, and reads its settings under that name. */
static void pass_tcp_settings_to_net(void)
{
    if (FI_VERSION_GE(fi_version(), FI_VERSION(1, 18)))
        return;
    /* By index, since setting a variable may move the array. */
    for (size_t i = 0; environ && environ[i]; i++) {
        const char *value = strchr(environ[i], '=');
        if (!value || strncmp(environ[i], TCP_PREFIX, strlen(TCP_PREFIX)) != 0)
            continue;
        const char *rest = environ[i] + strlen(TCP_PREFIX);
        char name[64];
        snprintf(name, sizeof name, "FI_NET_%.*s", (int)(value - rest), rest);
        if (strcmp(name, "FI_NET_PROV_NAME") != 0)
            setenv(name, value + 1, 0);
    }
}

void fabric_environment_prepare(void)
{
    allow_fork();
    pass_tcp_settings_to_net();
}
