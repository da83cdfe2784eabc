#include "core/fabric/provider.h"

#include "core/base/numbers.h"
#include "core/base/signals.h"
#include "core/fabric/cuda.h"
#include "core/fabric/environment.h"
#include "core/fabric/interfaces.h"
#include "core/fabric/libfabric.h"
#include "core/fabric/newer_api.h"
#include "core/fabric/port.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    EFA_SEND_QUEUE = 512,
    EFA_RECEIVE_QUEUE = 1024
};

const char *const provider_preference[] = {"efa-direct", "efa", "cxi", "tcp", "sockets", NULL};

struct provider_candidate {
    const char *name;
    const char *provider;
    const char *fabric;
};

/* Native reliable endpoints come before ofi_rxm, which doubles the latency. */
static const struct provider_candidate candidates[] = {
    {"efa-direct", "efa", "efa-direct"},
    {"efa", "efa", "efa"},
    {"tcp", "tcp", NULL},
    {"tcp", "net", NULL},
    {"tcp", "tcp;ofi_rxm", NULL},
    {"verbs", "verbs;ofi_rxm", NULL},
};

struct query {
    struct provider_candidate candidate;
    enum provider_feature feature;
    bool device_memory;
    bool offer_receives; /* for writes; costly, so only if the provider insists */
    bool direct_access;
};

static uint32_t api_version(void)
{
    return FI_VERSION_LT(fi_version(), NEWEST_API_KNOWN) ? fi_version() : NEWEST_API_KNOWN;
}

static bool is_cxi(const struct query *query)
{
    return strcasecmp(query->candidate.provider, "cxi") == 0;
}

static void fill_hints(struct fi_info *hints, const struct query *query)
{
    hints->caps = FI_MSG | FI_SEND | FI_RECV;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | (query->offer_receives ? FI_RX_CQ_DATA : 0);
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    /* With automatic progress, sockets takes 4 ms a message. */
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (query->feature == FEATURE_WRITES) {
        hints->caps |= FI_RMA | FI_WRITE | FI_REMOTE_WRITE;
        hints->domain_attr->cq_data_size = 4;
    } else {
        hints->caps |= FI_TAGGED;
    }
    if (query->direct_access)
        hints->caps |= FI_READ | FI_REMOTE_READ;
    if (query->device_memory) {
        hints->caps |= FI_HMEM | FI_RMA | FI_READ | FI_REMOTE_READ;
        hints->domain_attr->mr_mode |= FI_MR_HMEM;
    }
    /* With keys of our own, since a ticket must outlive the port that its region is bound to. cxi
     * has writes with completion data only for keys of its own, and only from libfabric 2.5. */
    if (is_cxi(query))
        hints->domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR;
    hints->fabric_attr->prov_name = strdup(query->candidate.provider);
}

static bool is_candidate(const struct fi_info *info, const struct provider_candidate *candidate)
{
    const struct fi_fabric_attr *fabric = info->fabric_attr;
    if (!fabric->prov_name || strcasecmp(fabric->prov_name, candidate->provider) != 0)
        return false;
    if (!candidate->fabric)
        return true;
    /* Before efa-direct came, the efa fabric had other names. */
    bool direct = fabric->name && strcmp(fabric->name, "efa-direct") == 0;
    return direct == (strcmp(candidate->fabric, "efa-direct") == 0);
}

static struct fi_info *ask_once(const struct query *query, int *failure)
{
    struct fi_info *hints = fi_allocinfo(), *offered = NULL;
    if (!hints) {
        *failure = -ENOMEM;
        return NULL;
    }
    fill_hints(hints, query);
    int error = fi_getinfo(api_version(), NULL, NULL, 0, hints, &offered);
    if (error)
        offered = NULL;
    if (error && error != -FI_ENODATA)
        *failure = error;
    fi_freeinfo(hints);

    for (struct fi_info **link = &offered; *link;) {
        struct fi_info *info = *link;
        if (is_candidate(info, &query->candidate)) {
            link = &info->next;
            continue;
        }
        *link = info->next;
        info->next = NULL;
        fi_freeinfo(info);
    }
    return offered;
}

/* `failure` is set if the question failed, as against having no answer. */
static struct fi_info *ask(struct query query, int *failure)
{
    struct fi_info *offered = ask_once(&query, failure);
    if (offered || *failure || !query.candidate.fabric)
        return offered;
    query.offer_receives = true;
    return ask_once(&query, failure);
}

/* The efa fabric registers a buffer of 9 KB for each place in a port's queues, 111 MB by default.
 */
static void shorten_queues(struct fi_info *infos)
{
    for (struct fi_info *info = infos; info; info = info->next) {
        info->tx_attr->size = smaller(info->tx_attr->size, EFA_SEND_QUEUE);
        info->rx_attr->size = smaller(info->rx_attr->size, EFA_RECEIVE_QUEUE);
    }
}

/* The defect is that of 1.22 to 2.1, and older releases take the same way round it. Amazon's 2.1
 * is mended from its third edition on, and there a descriptor is good for one domain only. */
static bool efa_keeps_closed_sends(void)
{
    char release[64] = "";
    return FI_VERSION_LT(fi_version(), FI_VERSION(2, 2)) &&
           fnmatch("2.1.*amzn[3-9]*", fi_tostr_r(release, sizeof release, release, FI_TYPE_VERSION),
                   0) != 0;
}

static void describe(struct provider *provider, const struct query *query,
                     const struct fi_info *infos)
{
    const struct fi_domain_attr *domain = infos->domain_attr;
    uint64_t tag_format = infos->ep_attr->mem_tag_format;
    *provider = (struct provider){
        .feature = query->feature,
        .is_efa = strcasecmp(query->candidate.provider, "efa") == 0,
        .uses_sockets = interface_uses_sockets(infos),
        .sends_datagrams = strcasecmp(query->candidate.provider, "efa") == 0 || is_cxi(query),
        .binds_regions = domain->mr_mode & FI_MR_ENDPOINT,
        .writes_lack_data = is_cxi(query),
        .tag_mask = tag_format ? UINT64_MAX >> __builtin_clzll(tag_format) : UINT64_MAX,
        .sends_when_polled = strcasecmp(query->candidate.provider, "sockets") == 0,
        .remembers_peers = strcmp(query->candidate.name, "efa") == 0,
        .keeps_order = strcmp(query->candidate.name, "efa") == 0 || is_cxi(query),
        .direct_access = query->direct_access,
        .device_memory = query->device_memory,
        .dma_buf = query->device_memory && FI_VERSION_GE(api_version(), API_WITH_DMA_BUF),
        .needs_descriptors = domain->mr_mode & FI_MR_LOCAL,
        .virtual_addresses = domain->mr_mode & FI_MR_VIRT_ADDR,
        .writes_consume_receives = (infos->mode | infos->rx_attr->mode) & FI_RX_CQ_DATA,
        .completion_data_size = domain->cq_data_size,
        .inject_size = infos->tx_attr->inject_size,
        .message_max = infos->ep_attr->max_msg_size,
    };
    snprintf(provider->name, sizeof provider->name, "%s", query->candidate.name);
    if (provider->is_efa)
        provider->instance = instance_of_host();
    provider->keeps_closed_sends = provider->remembers_peers && efa_keeps_closed_sends();
    provider->assumes_reads = provider->is_efa && FI_VERSION_LT(fi_version(), FI_VERSION(1, 18));
}

/* Only an open port tells these, and NCCL asks before the first connection. */
static int try_port(struct provider *provider, struct cause *cause)
{
    struct nic nic;
    int error = nic_open(&nic, provider, provider->infos, NULL, NULL, cause);
    if (error)
        return error;
    struct port port;
    error = port_open(&port, &nic, 0, FI_TC_UNSPEC, cause);
    if (!error) {
        bool writes = provider->feature == FEATURE_WRITES;
        provider->emulates_writes = writes && port.emulates_writes;
        provider->places_in_order =
            port.places_in_order || (writes && !port.emulates_writes &&
                                     provider->instance.traits & INSTANCE_WRITES_IN_ORDER);
        if (!port.reaches_device)
            provider->device_memory = provider->dma_buf = false;
        port_close(&port);
    }
    nic_close(&nic);
    return error;
}

/* With 64 bits of completion data the size travels there. */
static bool tells_size_of_writes(const struct fi_info *info)
{
    return info->domain_attr->cq_data_size >= sizeof(uint64_t) ||
           !strstr(info->fabric_attr->prov_name, "ofi_rxm") ||
           FI_VERSION_GE(fi_version(), FI_VERSION(1, 18));
}

static int cannot_ask(const struct query *query, int failure, struct cause *cause)
{
    return cause_set(cause, -EIO, "cannot look for provider %s%s: fi_getinfo: %s",
                     query->candidate.name, query->device_memory ? " with GPU memory" : "",
                     nic_error_text(failure));
}

/* -ENOENT if the library has no such provider, as against none that will do. */
static int find_candidate(struct provider *provider, struct query query,
                          const struct settings *settings, struct cause *cause)
{
    /* efa-direct writes only on devices that also read. The others need the target to poll. */
    query.direct_access = settings->has_windows && settings->direct_access &&
                          query.feature == FEATURE_WRITES &&
                          strcmp(query.candidate.name, "efa-direct") == 0;
    int failure = 0;
    struct fi_info *infos = ask(query, &failure);
    if (failure)
        return cannot_ask(&query, failure, cause);
    if (!infos)
        return -ENOENT;
    if (query.feature == FEATURE_WRITES && !tells_size_of_writes(infos)) {
        fi_freeinfo(infos);
        return cause_set(cause, -ENOENT,
                         "provider %s cannot carry the rdma transport before libfabric 1.18, as it "
                         "does not say how long a write was: unset RAILYARD_TRANSPORT, or upgrade",
                         query.candidate.name);
    }
    /* Asking tcp for device memory would select ofi_rxm, which only copies it. */
    if (!interface_uses_sockets(infos) && settings->gpu_direct && cuda_device_count() > 0) {
        query.device_memory = true;
        struct fi_info *better = ask(query, &failure);
        if (failure) {
            fi_freeinfo(infos);
            return cannot_ask(&query, failure, cause);
        }
        query.device_memory = better != NULL;
        if (better) {
            fi_freeinfo(infos);
            infos = better;
        }
    }
    if (strcmp(query.candidate.name, "efa") == 0)
        shorten_queues(infos);
    describe(provider, &query, infos);
    int error = interfaces_choose(provider, infos, settings->interfaces, cause);
    if (!error && (provider->is_efa || provider->device_memory))
        error = try_port(provider, cause);
    if (error)
        provider_release(provider);
    return error;
}

static int find_by_name(struct provider *provider, const char *name, enum provider_feature feature,
                        const struct settings *settings, struct cause *cause)
{
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (strcasecmp(candidates[i].name, name) != 0)
            continue;
        known = true;
        int error =
            find_candidate(provider, (struct query){candidates[i], feature, 0, 0}, settings, cause);
        if (error != -ENOENT)
            return error;
    }
    if (known)
        return -ENOENT;
    struct query query = {.candidate = {name, name, NULL}, .feature = feature};
    return find_candidate(provider, query, settings, cause);
}

int provider_find(struct provider *provider, const char *name, enum provider_feature feature,
                  const struct settings *settings, struct cause *cause)
{
    int error = libfabric_load(cause);
    if (error)
        return error;
    fabric_environment_prepare();
    /* Providers start at the first query, and efa's first port starts the shm provider. */
    struct saved_signals signals;
    signals_save(&signals);
    error = find_by_name(provider, name, feature, settings, cause);
    signals_restore(&signals);
    return error;
}

void provider_release(struct provider *provider)
{
    fi_freeinfo(provider->infos);
    fi_freeinfo(provider->spares);
    free(provider->interfaces);
    provider->infos = provider->spares = NULL;
    provider->interfaces = NULL;
}
