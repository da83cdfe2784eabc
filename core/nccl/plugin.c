#include "core/nccl/plugin.h"

#include "core/nccl/advice.h"
#include "core/nccl/comm.h"
#include "core/nccl/detour.h"
#include "core/nccl/protocols.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
    COMMS_MAX = 65536,
    CLASSES_MAX = 8, /* in use on a device, the default among them */
};

struct net_context {
    struct list of_plugin;
    int traffic_class;
};

static struct {
    pthread_mutex_t lock;
    struct network network;
    struct adapter *adapters; /* by class and then device; NULL while the network is closed */
    int topology;
    struct list contexts;
    bool has_shared_context;
    struct cause unsafe; /* empty unless NCCL_PROTO would corrupt data on this network */
    pid_t owner;
    bool exiting;
} plugin = {.lock = PTHREAD_MUTEX_INITIALIZER, .contexts = {&plugin.contexts, &plugin.contexts}};

static void note_exit(void)
{
    plugin.exiting = true;
}

static unsigned adapter_count(void)
{
    return CLASSES_MAX * plugin.network.devices.with_spares;
}

static int open_network(struct cause *cause)
{
    struct settings settings;
    int error = settings_read(&settings, cause);
    if (!error)
        error = network_open(&plugin.network, &settings, nccl_logger, cause);
    if (error)
        return error;
    plugin.adapters = calloc(adapter_count(), sizeof *plugin.adapters);
    if (!plugin.adapters) {
        network_close(&plugin.network);
        return cause_no_memory(cause);
    }
    /* At exit the handler runs before our destructor; at dlclose, after it. */
    if (!plugin.owner)
        atexit(note_exit);
    plugin.owner = getpid();
    log_line(&nccl_logger, LOG_INFO, "%s: %s", RAILYARD_VERSION, plugin.network.summary);
    protocols_restrict(&plugin.network, &plugin.unsafe);
    plugin.topology = advice_give(&plugin.network);
    return 0;
}

static void close_holdings(const struct net_context *context)
{
    for (unsigned i = 0; i < adapter_count(); i++) {
        struct adapter *adapter = &plugin.adapters[i];
        if (!adapter->endpoint)
            continue;
        endpoint_lock(adapter->endpoint);
        /* A comm that has registrations left goes only at its second closing. */
        for (int pass = 0; pass < 2; pass++) {
            list_for_each_safe (holding, &adapter->holdings, struct holding, of_adapter) {
                if (holding->context == context)
                    holding->close(holding);
            }
        }
        endpoint_submit(adapter->endpoint);
        endpoint_unlock(adapter->endpoint);
    }
}

/* Messages that were lost have had their warning. An error as well would keep NCCL from cleaning up
 * after a job that it already knows to have failed. */
static ncclResult_t shut_down(void)
{
    ncclResult_t result = ncclSuccess;
    for (unsigned i = 0; i < adapter_count(); i++) {
        struct adapter *adapter = &plugin.adapters[i];
        struct cause logged;
        uint64_t patience = plugin.network.settings.linger_ms * MILLISECOND;
        int error =
            adapter->endpoint ? endpoint_shut_down(adapter->endpoint, patience, &logged) : 0;
        if (error && !adapter->job_failed)
            result = result_of(error);
    }
    return result;
}

static ncclResult_t close_network(void)
{
    ncclResult_t result = shut_down();
    for (unsigned i = 0; i < adapter_count(); i++) {
        struct adapter *adapter = &plugin.adapters[i];
        if (!adapter->endpoint)
            continue;
        endpoint_close(adapter->endpoint);
        pool_destroy(&adapter->requests);
        pool_destroy(&adapter->adverts);
    }
    free(plugin.adapters);
    plugin.adapters = NULL;
    advice_withdraw(plugin.topology);
    detours_close();
    network_close(&plugin.network);
    return result;
}

static void close_context(struct net_context *context)
{
    close_holdings(context);
    list_remove(&context->of_plugin);
    free(context);
}

ncclResult_t net_init(struct net_context **context, ncclDebugLogger_t logger)
{
    report_to(logger);
    struct cause cause;
    struct net_context *made = NULL;
    if (context) {
        *context = NULL;
        if (!(made = malloc(sizeof *made)))
            return report_failure(cause_no_memory(&cause), &cause);
        made->traffic_class = NCCL_NET_TRAFFIC_CLASS_UNDEF;
    }

    pthread_mutex_lock(&plugin.lock);
    int error = plugin.adapters ? 0 : open_network(&cause);
    if (!error && made)
        list_append(&plugin.contexts, &made->of_plugin);
    plugin.has_shared_context |= !error && !made;
    pthread_mutex_unlock(&plugin.lock);

    if (error) {
        free(made);
        return report_failure(error, &cause);
    }
    if (context)
        *context = made;
    return ncclSuccess;
}

void net_set_traffic_class(struct net_context *context, int traffic_class)
{
    context->traffic_class = traffic_class;
}

int plugin_traffic_class(const struct net_context *context)
{
    return context ? context->traffic_class : NCCL_NET_TRAFFIC_CLASS_UNDEF;
}

/* NCCL also calls this after a failed init, with whatever its variable held. */
ncclResult_t net_finalize(struct net_context *context)
{
    ncclResult_t result = ncclSuccess;
    pthread_mutex_lock(&plugin.lock);
    list_for_each (known, &plugin.contexts, struct net_context, of_plugin) {
        if (known != context)
            continue;
        close_context(known);
        if (list_empty(&plugin.contexts) && !plugin.has_shared_context)
            result = close_network();
        break;
    }
    pthread_mutex_unlock(&plugin.lock);
    return result;
}

/* Versions before 11 have no finalize. No thread may outlive our code, and what was reported sent
 * must still arrive. */
__attribute__((destructor)) static void unload(void)
{
    if (plugin.owner != getpid())
        return; /* never started, or a forked child, which has none of our threads */
    pthread_mutex_lock(&plugin.lock);
    if (plugin.adapters && plugin.exiting) {
        shut_down(); /* other threads may still be inside the plugin, so nothing is freed */
    } else if (plugin.adapters) {
        list_for_each_safe (context, &plugin.contexts, struct net_context, of_plugin)
            close_context(context);
        close_holdings(NULL);
        close_network();
    }
    pthread_mutex_unlock(&plugin.lock);
}

static int check_device(int device, struct cause *cause)
{
    if (!plugin.adapters)
        return cause_set(cause, -EINVAL, "the plugin is used without a successful init");
    if (device < 0 || (unsigned)device >= plugin.network.devices.count)
        return cause_set(cause, -EINVAL, "there is no device %d, only %u", device,
                         plugin.network.devices.count);
    return 0;
}

static int open_adapter(struct adapter *adapter, int device, uint32_t traffic_class,
                        struct cause *cause)
{
    if (adapter->endpoint)
        return 0;
    adapter->device = device;
    pool_init(&adapter->requests, sizeof(struct request));
    pool_init(&adapter->adverts, sizeof(struct held_advert));
    list_init(&adapter->holdings);
    int error = endpoint_open(&plugin.network, (unsigned)device, &adapter->endpoint, cause);
    if (error)
        return error;
    /* NCCL tests a receive until it is done, and retries a send until it is taken. */
    endpoint_lock(adapter->endpoint);
    adapter->endpoint->polls_while_expecting = true;
    adapter->endpoint->traffic_class = traffic_class;
    endpoint_unlock(adapter->endpoint);
    return 0;
}

const struct network *plugin_network(void)
{
    pthread_mutex_lock(&plugin.lock);
    const struct network *network = plugin.adapters ? &plugin.network : NULL;
    pthread_mutex_unlock(&plugin.lock);
    return network;
}

int plugin_adapter(int device, struct adapter **adapter, struct cause *cause)
{
    pthread_mutex_lock(&plugin.lock);
    int error = check_device(device, cause);
    if (!error && *plugin.unsafe.text)
        error = cause_set(cause, -EINVAL, "%s", plugin.unsafe.text);
    if (!error)
        error = open_adapter(&plugin.adapters[device], device, FI_TC_UNSPEC, cause);
    if (!error)
        *adapter = &plugin.adapters[device];
    pthread_mutex_unlock(&plugin.lock);
    return error;
}

int plugin_detour_adapter(unsigned device, struct adapter **adapter, struct cause *cause)
{
    pthread_mutex_lock(&plugin.lock);
    int error = open_adapter(&plugin.adapters[device], (int)device, FI_TC_UNSPEC, cause);
    *adapter = &plugin.adapters[device];
    pthread_mutex_unlock(&plugin.lock);
    return error;
}

/* NCCL leaves the meaning to the plugin. The first numbers are libfabric's named classes, and the
 * rest an IP header's byte, as for RoCE. */
static uint32_t fabric_class_of(int traffic_class)
{
    if (traffic_class <= FI_TC_NETWORK_CTRL - FI_TC_BEST_EFFORT)
        return FI_TC_BEST_EFFORT + traffic_class;
    return fi_tc_dscp_set((uint8_t)traffic_class >> 2);
}

int plugin_adapter_in_class(int traffic_class, struct adapter **adapter, struct cause *cause)
{
    const struct provider *provider = &plugin.network.provider;
    if (traffic_class < 0 || provider->uses_sockets)
        return 0;
    if (strcasecmp(provider->name, "cxi") == 0 &&
        traffic_class > FI_TC_SCAVENGER - FI_TC_BEST_EFFORT)
        return 0; /* it would refuse to open the port */
    uint32_t wanted = fabric_class_of(traffic_class);
    unsigned devices = plugin.network.devices.with_spares, device = (*adapter)->device;
    pthread_mutex_lock(&plugin.lock);
    unsigned place = devices + device;
    while (place < adapter_count() && plugin.adapters[place].endpoint &&
           plugin.adapters[place].endpoint->traffic_class != wanted)
        place += devices;
    int error = place < adapter_count()
                    ? open_adapter(*adapter = &plugin.adapters[place], (int)device, wanted, cause)
                    : cause_set(cause, -EINVAL, "a device can send in at most %d traffic classes",
                                CLASSES_MAX - 1);
    pthread_mutex_unlock(&plugin.lock);
    return error;
}

ncclResult_t net_count_devices(int *count)
{
    pthread_mutex_lock(&plugin.lock);
    *count = plugin.adapters ? (int)plugin.network.devices.count : 0;
    pthread_mutex_unlock(&plugin.lock);
    return ncclSuccess;
}

ncclResult_t net_describe_device(int index, struct net_properties *properties)
{
    struct cause cause;
    pthread_mutex_lock(&plugin.lock);
    int error = check_device(index, &cause);
    if (!error) {
        struct device *device = &plugin.network.devices.items[index];
        const struct provider *provider = device->provider;
        *properties = (struct net_properties){
            .name = device->name,
            .pci_path = device->pci_path,
            .guid = device->guid,
            .memory_kinds = NCCL_PTR_HOST | (provider->device_memory ? NCCL_PTR_CUDA : 0) |
                            (provider->dma_buf ? NCCL_PTR_DMABUF : 0),
            .speed_mbps = device->speed_mbps,
            .latency_us = (float)provider->instance.latency_us,
            .comms_max = COMMS_MAX,
            .message_max = MAX_NET_SIZE,
        };
    }
    pthread_mutex_unlock(&plugin.lock);
    return error ? report_failure(error, &cause) : ncclSuccess;
}
