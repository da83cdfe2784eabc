/* The plugin's process-wide state: the network, an endpoint for each device in use, and contexts.
 */
#ifndef RAILYARD_CORE_NCCL_PLUGIN_H
#define RAILYARD_CORE_NCCL_PLUGIN_H

#include "core/endpoint/endpoint.h"
#include "core/nccl/report.h"

/* A device in use. Its endpoint's lock guards all of it. */
struct adapter {
    struct endpoint *endpoint;
    int device;
    struct pool requests, adverts;
    struct list holdings;
    bool job_failed; /* NCCL has had an error from a comm, or has aborted one */
};

/* A comm or a listener, which is closed with its context if NCCL leaves it open. */
struct holding {
    struct list of_adapter;
    struct adapter *adapter;
    const struct net_context *context;
    void (*close)(struct holding *holding); /* with the endpoint locked; frees it */
};

/* NULL unless an init is in force. */
const struct network *plugin_network(void);

/* For making a connection. Opens the device on first use; it stays open until the last context
 * goes. */
int plugin_adapter(int device, struct adapter **adapter, struct cause *cause);
/* The same for a device that a detour has chosen, which may be a spare. */
int plugin_detour_adapter(unsigned device, struct adapter **adapter, struct cause *cause);
/* Replaces the adapter by its device's one for NCCL's traffic class, since ports have the class. */
int plugin_adapter_in_class(int traffic_class, struct adapter **adapter, struct cause *cause);
int plugin_traffic_class(const struct net_context *context);

#endif
