/* What this host offers: the settings, the transport and provider they lead to, and its devices. */
#ifndef RAILYARD_CORE_ENDPOINT_NETWORK_H
#define RAILYARD_CORE_ENDPOINT_NETWORK_H

#include "core/base/log.h"
#include "core/fabric/device.h"

struct transport;

/* Does not move or change once open, and outlives its endpoints. */
struct network {
    struct settings settings;
    struct logger logger;
    const struct transport *transport;
    struct provider provider;
    struct device_list devices; /* at least one */
    char summary[256];          /* the choices made, for the log */
};

/* `settings` come from settings_read, changed as the caller likes. */
int network_open(struct network *network, const struct settings *settings, struct logger logger,
                 struct cause *cause);
void network_close(struct network *network);

#endif
