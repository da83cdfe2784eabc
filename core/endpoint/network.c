#include "core/endpoint/network.h"

#include "core/endpoint/transport.h"
#include "core/fabric/cuda.h"
#include "core/fabric/interfaces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_allowed(const struct transport *transport, const struct settings *settings)
{
    return !*settings->transport || strcasecmp(settings->transport, transport->name) == 0;
}

static int check_transport_setting(const struct settings *settings, struct cause *cause)
{
    char names[64] = "";
    for (const struct transport *const *transport = transport_table; *transport; transport++) {
        if (is_allowed(*transport, settings))
            return 0;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", (*transport)->name);
    }
    return cause_set(cause, -EINVAL, "RAILYARD_TRANSPORT is '%.40s', not one of %s",
                     settings->transport, names);
}

static int try_provider(struct network *network, const char *name, struct cause *cause)
{
    for (const struct transport *const *transport = transport_table; *transport; transport++) {
        if (!is_allowed(*transport, &network->settings))
            continue;
        network->transport = *transport;
        int error = provider_find(&network->provider, name, (*transport)->feature,
                                  &network->settings, cause);
        /* Emulated writes cost the target a copy or a read, and promise no order. */
        if (!error && network->provider.emulates_writes && !*network->settings.transport)
            provider_release(&network->provider);
        else if (error != -ENOENT)
            return error;
    }
    return -ENOENT;
}

/* A provider that is present and broken ends the search: a silent fall from EFA to tcp would cost
 * its user more than an error. */
static int choose_provider(struct network *network, struct cause *cause)
{
    const struct settings *settings = &network->settings;
    const char *const named[] = {settings->provider, NULL};
    const char *filter = getenv("FI_PROVIDER");
    cause_write(cause, "libfabric has no %.40s provider that can carry %s%.40s%s%.80s%s",
                *settings->provider ? settings->provider : "efa, cxi, tcp or sockets",
                *settings->transport ? "the transport " : "our transports", settings->transport,
                filter ? " (FI_PROVIDER is '" : "", filter ? filter : "", filter ? "')" : "");

    for (const char *const *name = *settings->provider ? named : provider_preference; *name;
         name++) {
        int error = try_provider(network, *name, cause);
        if (error != -ENOENT && error != -ENODEV)
            return error;
    }
    return -ENODEV;
}

static void summarise(struct network *network)
{
    const struct device *first = &network->devices.items[0];
    unsigned count = network->devices.count;
    snprintf(network->summary, sizeof network->summary,
             "%s transport on provider %s, %u device%s (%s%s) of %u rail%s, %s",
             network->transport->name, network->provider.name, count, count == 1 ? "" : "s",
             first->name, count == 1 ? "" : ", ...", first->rail_count,
             first->rail_count == 1 ? "" : "s",
             network->provider.device_memory ? "host and GPU memory" : "host memory");
}

static void warn_of_host_memory(const struct network *network)
{
    const struct provider *provider = &network->provider;
    if (provider->instance.traits & INSTANCE_GPU_DIRECT && !provider->device_memory &&
        network->settings.gpu_direct && cuda_device_count() > 0)
        log_line(&network->logger, LOG_WARNING,
                 "the NICs of %s can reach GPU memory, but this libfabric does not let them, so "
                 "every byte is copied through the host. Use one that is built with CUDA, and a "
                 "driver with peermem or DMA-BUF. RAILYARD_GPU_DIRECT=0 ends this warning",
                 provider->instance.name);
}

int network_open(struct network *network, const struct settings *settings, struct logger logger,
                 struct cause *cause)
{
    *network = (struct network){.settings = *settings, .logger = logger};
    int error = check_transport_setting(settings, cause);
    if (!error)
        error = choose_provider(network, cause);
    if (error)
        return error;

    unsigned rails = network->transport->rails_max == 1 ? 1 : settings->rails;
    error = device_list_build(&network->devices, &network->provider, rails, cause);
    if (error) {
        provider_release(&network->provider);
        return error;
    }
    summarise(network);
    warn_of_host_memory(network);
    interfaces_warn(&network->provider, settings, &logger);
    return 0;
}

void network_close(struct network *network)
{
    device_list_release(&network->devices);
    provider_release(&network->provider);
}
