/* Defects in contexts, properties and virtual devices. */
#include "conformance/mutants/mutant.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool finalized;
static void *latest_context;
static const volatile ncclNetCommConfig_v12_t *kept_config;

static ncclResult_t init_remembering(INIT)
{
    ncclResult_t result = SOUND_INIT;
    latest_context = *context;
    kept_config = config;
    return result;
}

static ncclResult_t listen_in_latest_context(LISTEN)
{
    context = latest_context;
    return SOUND_LISTEN;
}

static ncclResult_t connect_with_kept_config(CONNECT)
{
    int traffic_class = kept_config ? kept_config->trafficClass : NCCL_NET_TRAFFIC_CLASS_UNDEF;
    if (traffic_class < NCCL_NET_TRAFFIC_CLASS_UNDEF || traffic_class > UINT8_MAX)
        return ncclInvalidArgument;
    return SOUND_CONNECT;
}

static ncclResult_t finalize_noting(void *context)
{
    finalized = true;
    return specimen.finalize(context);
}

static ncclResult_t test_until_finalized(TEST)
{
    return finalized ? ncclInternalError : SOUND_TEST;
}

static ncclResult_t init_once(INIT)
{
    return finalized ? ncclInvalidUsage : SOUND_INIT;
}

static ncclResult_t finalize_unchecked(void *context)
{
    *(volatile int *)context = 0;
    return specimen.finalize(context);
}

static void *housekeeping(void *argument)
{
    while (usleep(1000) == 0)
        specimen.devices(&(int){0});
    return argument;
}

static ncclResult_t init_with_thread(INIT)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, housekeeping, NULL) == 0)
        pthread_detach(thread);
    return SOUND_INIT;
}

/* DESCRIBE(NAME, STATEMENT): a getProperties that ends with the statement. */
#define DESCRIBE(name, statement)                                                                  \
    static ncclResult_t name(PROPERTIES)                                                           \
    {                                                                                              \
        ncclNetProperties_v12_t on_entry = *properties;                                            \
        ncclResult_t result = SOUND_PROPERTIES;                                                    \
        (void)on_entry;                                                                            \
        if (result == ncclSuccess)                                                                 \
            (statement);                                                                           \
        return result;                                                                             \
    }

static char *in_shared_buffer(const char *name)
{
    static char buffer[64];
    snprintf(buffer, sizeof buffer, "%s", name);
    return buffer;
}

static char same_name[] = "nic", unresolved_path[] = "/sys/class/net/../net/lo/device";

DESCRIBE(without_force_flush, properties->forceFlush = on_entry.forceFlush)
DESCRIBE(without_latency, properties->latency = on_entry.latency)
DESCRIBE(with_reused_name, properties->name = in_shared_buffer(properties->name))
DESCRIBE(with_equal_names, properties->name = same_name)
DESCRIBE(with_unresolved_path, properties->pciPath = unresolved_path)
DESCRIBE(without_host_memory, properties->ptrSupport &= ~NCCL_PTR_HOST)
DESCRIBE(with_endless_messages, properties->maxP2pBytes = SIZE_MAX)
DESCRIBE(without_receives, properties->maxRecvs = 0)
DESCRIBE(with_first_member_only, properties->vProps.ndevs = 1)

static ncclResult_t named_after_first_member(PROPERTIES)
{
    ncclNetProperties_v12_t member;
    ncclResult_t result = SOUND_PROPERTIES;
    if (result == ncclSuccess &&
        specimen.getProperties(properties->vProps.devs[0], &member) == ncclSuccess)
        properties->name = member.name;
    return result;
}

static ncclResult_t devices_counted_once(int *count)
{
    static int first_count;
    ncclResult_t result = first_count ? ncclSuccess : specimen.devices(&first_count);
    *count = first_count;
    return result;
}

const struct mutant device_mutants[] = {
    {"finalize-stops-all", {.finalize = finalize_noting, .test = test_until_finalized}},
    {"context-is-global", {.init = init_remembering, .listen = listen_in_latest_context}},
    {"config-kept", {.init = init_remembering, .connect = connect_with_kept_config}},
    {"finalize-trusts-context", {.finalize = finalize_unchecked}},
    {"init-once", {.init = init_once, .finalize = finalize_noting}},
    {"thread-outlives-plugin", {.init = init_with_thread}},
    {"force-flush-unwritten", {.getProperties = without_force_flush}},
    {"latency-unwritten", {.getProperties = without_latency}},
    {"name-buffer-reused", {.getProperties = with_reused_name}},
    {"names-equal", {.getProperties = with_equal_names}},
    {"pci-path-unresolved", {.getProperties = with_unresolved_path}},
    {"no-host-memory", {.getProperties = without_host_memory}},
    {"message-limit-too-high", {.getProperties = with_endless_messages}},
    {"max-recvs-zero", {.getProperties = without_receives}},
    {"virtual-not-counted", {.devices = devices_counted_once}},
    {"virtual-name-reused", {.getProperties = named_after_first_member}},
    {"virtual-members-lost", {.getProperties = with_first_member_only}},
    {0},
};
