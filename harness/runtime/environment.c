#include "harness/runtime/child.h"

#include "common/units.h"

#include <stdlib.h>
#include <string.h>

static const char *const interface_variables[] = {"NCCL_SOCKET_IFNAME", "FI_TCP_IFACE",
                                                  "FI_NET_IFACE", "FI_SOCKETS_IFACE"};

/* Railyard reads its own variable, and other plugins leave the choice to libfabric's. */
static void choose_provider(const char *provider)
{
    setenv("RAILYARD_PROVIDER", provider, true);
    if (strcmp(provider, "tcp") == 0)
        provider = "tcp,net"; /* libfabric 1.17 calls its native tcp provider net */
    else if (strcmp(provider, "efa-direct") == 0)
        provider = "efa";
    setenv("FI_PROVIDER", provider, true);
}

static bool names_another_interface(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "lo") != 0;
}

/* Ranks on one host have no business on its IP network, unless the user names an interface.
 * Railyard follows NCCL_SOCKET_IFNAME; its own variable would rule out RDMA NICs too. */
static void prefer_loopback(void)
{

    for (size_t i = 0; i < COUNT_OF(interface_variables); i++)
        if (names_another_interface(interface_variables[i]) ||
            names_another_interface("RAILYARD_INTERFACES"))
            return;
    for (size_t i = 0; i < COUNT_OF(interface_variables); i++)
        setenv(interface_variables[i], "lo", true);
    /* aws-ofi-nccl leaves loopback out unless it is given another list. */
    setenv("OFI_NCCL_EXCLUDE_TCP_IF", "docker0", false);
}

void environment_apply(const struct world_options *options)
{
    /* The simulated hosts have none of this host's interfaces. */
    for (size_t i = 0; options->on == WORLD_SIM && i < COUNT_OF(interface_variables); i++)
        unsetenv(interface_variables[i]);
    if (options->on != WORLD_SIM && options->provider)
        choose_provider(options->provider);
    for (const char *const *setting = options->environment; setting && *setting; setting++) {
        if (strchr(*setting, '='))
            putenv((char *)*setting);
        else
            unsetenv(*setting);
    }
    if (options->on == WORLD_LIVE && !options->any_interface)
        prefer_loopback();
}
