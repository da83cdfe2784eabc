#include "sim/provider/discovery/info.h"

#include "sim/provider/objects/address.h"
#include "sim/provider/objects/object.h"

#define MODIFIERS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RECEIVE_ONLY                                                                               \
    (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE |   \
     FI_RMA_EVENT)
#define TRANSMIT_ONLY (FI_SEND | FI_READ | FI_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)

#define NEW(pointer) ((pointer) = info_part(NULL, sizeof *(pointer)))

/* Hints with every part present, zero meaning "any". */
struct wishes {
    bool given;
    struct fi_info info;
    struct fi_tx_attr tx;
    struct fi_rx_attr rx;
    struct fi_ep_attr endpoint;
    struct fi_domain_attr domain;
    struct fi_fabric_attr fabric;
};

static struct wishes wishes_of(const struct fi_info *hints)
{
    struct wishes wishes = {.given = hints};
    if (!hints)
        return wishes;
    wishes.info = *hints;
    if (hints->tx_attr)
        wishes.tx = *hints->tx_attr;
    if (hints->rx_attr)
        wishes.rx = *hints->rx_attr;
    if (hints->ep_attr)
        wishes.endpoint = *hints->ep_attr;
    if (hints->domain_attr)
        wishes.domain = *hints->domain_attr;
    if (hints->fabric_attr)
        wishes.fabric = *hints->fabric_attr;
    /* cxi takes this for granted, for the sake of clients older than its demand for it. */
    if (wishes.domain.mr_mode == FI_MR_ENDPOINT && profile_of_run()->id == PROFILE_CXI)
        wishes.domain.mr_mode |= FI_MR_ALLOCATED;
    if (wishes.domain.mr_mode == ABI_MR_BASIC)
        wishes.domain.mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
    return wishes;
}

const char *info_fabric_name(const struct fake_profile *profile)
{
    return profile->id == PROFILE_TCP ? "10.0.0.0/8" : profile->name;
}

static void domain_name(const struct fake_profile *profile, const struct sim_nic *nic,
                        char name[32])
{
    if (profile->id == PROFILE_TCP)
        snprintf(name, 32, "eth%d", nic->index);
    else if (profile->id == PROFILE_CXI)
        snprintf(name, 32, "cxi%d", nic->index);
    else
        snprintf(name, 32, "%s-rdm", nic->name);
}

const struct sim_nic *info_find_nic(const struct fake_profile *profile, const char *wanted)
{
    for (int i = 0; wanted && i < sim_config()->platform.nics; i++) {
        const struct sim_nic *nic = sim_nic(sim_host_of(sim_rank()), i);
        char name[32];
        domain_name(profile, nic, name);
        if (!strcmp(name, wanted))
            return nic;
    }
    return NULL;
}

static uint64_t granted_caps(const struct fake_profile *profile, const struct wishes *wishes)
{
    uint64_t offered = profile_caps(profile), caps = wishes->info.caps;
    if (!(caps & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)))
        return wishes->given ? (offered & ~FI_HMEM) | caps : offered;
    if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
        caps |= FI_SEND | FI_RECV;
    if (caps & (FI_RMA | FI_ATOMIC) && !(caps & MODIFIERS & ~(FI_SEND | FI_RECV)))
        caps |= MODIFIERS & ~(FI_SEND | FI_RECV);
    return caps | REACH;
}

static int needed_mr_mode(const struct fake_profile *profile, const struct wishes *wishes)
{
    int mode = profile->mr_mode;
    /* cxi finds device memory by itself, and makes the keys of a client that lets it. */
    if (profile->id == PROFILE_CXI)
        return mode | (wishes->domain.mr_mode & FI_MR_PROV_KEY);
    if (fault_is_odd(FAULT_ANY_RANK, ODD_BOUND_REGIONS))
        mode |= wishes->domain.mr_mode & FI_MR_ENDPOINT;
    if (granted_caps(profile, wishes) & FI_HMEM)
        mode |= FI_MR_HMEM;
    /* efa holds a client that offers to register local buffers to its word. */
    if (profile->id == PROFILE_EFA)
        mode |= wishes->domain.mr_mode & FI_MR_LOCAL;
    return mode;
}

static size_t key_size(const struct fake_profile *profile, const struct wishes *wishes)
{
    bool cxi_makes_keys = profile->id == PROFILE_CXI && wishes->domain.mr_mode & FI_MR_PROV_KEY;
    return profile->id == PROFILE_TCP || cxi_makes_keys ? 8 : 4;
}

static size_t largest_message(const struct fake_profile *profile, const struct wishes *wishes)
{
    return granted_caps(profile, wishes) & FI_RMA ? profile->limits.rma : profile->limits.message;
}

/* A list such as "tcp;^ofi_rxm". */
static bool provider_named(const struct fake_profile *profile, const char *list)
{
    bool allowed = true;
    while (list && *list) {
        bool excludes = *list == '^';
        list += excludes;
        size_t length = strcspn(list, ";");
        bool named =
            length == strlen(profile->provider) && !strncasecmp(list, profile->provider, length);
        allowed = allowed && named != excludes;
        list += length + (list[length] == ';');
    }
    return allowed;
}

static bool identity_fits(const struct fake_profile *profile, const struct wishes *wishes)
{
    uint32_t format = wishes->info.addr_format;
    return provider_named(profile, wishes->fabric.prov_name) &&
           (!wishes->fabric.name || !strcasecmp(wishes->fabric.name, info_fabric_name(profile))) &&
           (!wishes->endpoint.type || wishes->endpoint.type == FI_EP_RDM) &&
           (!wishes->endpoint.protocol || wishes->endpoint.protocol == profile->protocol) &&
           (!format || format == profile->address_format ||
            (format == FI_SOCKADDR && profile->id == PROFILE_TCP));
}

static bool depth_fits(const struct fake_profile *profile, size_t wanted, size_t usual)
{
    return wanted <= usual || wanted <= profile->largest_depth;
}

static bool sizes_fit(const struct fake_profile *profile, const struct wishes *wishes)
{
    return wishes->endpoint.max_msg_size <= largest_message(profile, wishes) &&
           wishes->tx.inject_size <= profile->limits.inject &&
           wishes->tx.iov_limit <= profile->iov_limit && wishes->tx.rma_iov_limit <= 1 &&
           wishes->rx.iov_limit <= profile->iov_limit &&
           wishes->domain.cq_data_size <= profile->cq_data_size &&
           wishes->domain.mr_key_size <= key_size(profile, wishes) &&
           depth_fits(profile, wishes->tx.size, profile->transmit_depth) &&
           depth_fits(profile, wishes->rx.size, profile->receive_depth);
}

static bool fits(const struct fake_profile *profile, const struct wishes *wishes)
{
    if (!wishes->given)
        return true;
    uint64_t caps = wishes->info.caps | wishes->tx.caps | wishes->rx.caps | wishes->domain.caps;
    bool needs_receives = profile->id == PROFILE_EFA_DIRECT && wishes->info.caps & FI_RMA &&
                          !sim_config()->platform.unsolicited_writes;
    if (needs_receives && !(wishes->info.mode & FI_RX_CQ_DATA))
        return false;
    return identity_fits(profile, wishes) && sizes_fit(profile, wishes) &&
           !(caps & ~profile_caps(profile)) && !(profile->mode & ~wishes->info.mode) &&
           !(needed_mr_mode(profile, wishes) & ~wishes->domain.mr_mode) &&
           !((wishes->tx.msg_order | wishes->rx.msg_order) & ~profile->order) &&
           (wishes->domain.data_progress != FI_PROGRESS_AUTO ||
            profile->progress == FI_PROGRESS_AUTO);
}

static void describe_domain(struct fi_domain_attr *domain, const struct fake_profile *profile,
                            const struct wishes *wishes, const struct sim_nic *nic)
{
    const struct fi_domain_attr *wanted = &wishes->domain;
    char name[32];
    domain_name(profile, nic, name);
    *domain = (struct fi_domain_attr){
        .name = info_text(name),
        .threading = wanted->threading ? wanted->threading : FI_THREAD_SAFE,
        .control_progress = wanted->control_progress ? wanted->control_progress : FI_PROGRESS_AUTO,
        .data_progress = wanted->data_progress ? wanted->data_progress : profile->progress,
        .resource_mgmt = wanted->resource_mgmt ? wanted->resource_mgmt : FI_RM_ENABLED,
        .av_type = wanted->av_type,
        .mr_mode = needed_mr_mode(profile, wishes),
        .mr_key_size = key_size(profile, wishes),
        .cq_data_size = profile->cq_data_size,
        .cq_cnt = 256,
        .ep_cnt = 256,
        .tx_ctx_cnt = 256,
        .rx_ctx_cnt = 256,
        .max_ep_tx_ctx = 1,
        .max_ep_rx_ctx = 1,
        .mr_iov_limit = 1,
        .caps = REACH,
        .max_err_data = 128,
        .mr_cnt = profile_is_efa(profile) ? 262144 : 0,
    };
}

static void describe_queues(struct fi_info *info, const struct fake_profile *profile,
                            const struct wishes *wishes)
{
    /* efa pays for order in software, and so keeps none that was not asked for. */
    bool trims = profile->id == PROFILE_EFA && wishes->given;
    *NEW(info->tx_attr) = (struct fi_tx_attr){
        .caps = info->caps & ~RECEIVE_ONLY & ~REACH,
        .mode = profile->mode,
        .op_flags = wishes->tx.op_flags,
        .msg_order = trims ? wishes->tx.msg_order : profile->order,
        .inject_size = profile->limits.inject,
        .size = wishes->tx.size ? wishes->tx.size : profile->transmit_depth,
        .iov_limit = profile->iov_limit,
        .rma_iov_limit = 1,
        .tclass = wishes->tx.tclass,
    };
    *NEW(info->rx_attr) = (struct fi_rx_attr){
        .caps = info->caps & ~TRANSMIT_ONLY & ~REACH,
        .mode = info->mode,
        .op_flags = wishes->rx.op_flags,
        .msg_order = trims ? wishes->rx.msg_order : profile->order,
        .size = wishes->rx.size ? wishes->rx.size : profile->receive_depth,
        .iov_limit = profile->iov_limit,
    };
}

static struct fi_info *describe(const struct fake_profile *profile, const struct wishes *wishes,
                                const struct sim_nic *nic, uint32_t version)
{
    struct fi_info *info;
    *NEW(info) = (struct fi_info){
        .caps = granted_caps(profile, wishes),
        .mode = profile->mode,
        .addr_format = profile->address_format,
        .src_addrlen = profile->address_size,
        .src_addr = sim_alloc(profile->address_size),
        .nic = profile->id == PROFILE_TCP ? NULL : nic_describe(profile, nic),
    };
    if (profile->id == PROFILE_EFA_DIRECT)
        info->mode |= wishes->info.mode & FI_RX_CQ_DATA;
    address_write(profile, (struct endpoint_name){nic, 0}, info->src_addr);
    describe_queues(info, profile, wishes);
    describe_domain(NEW(info->domain_attr), profile, wishes, nic);
    int unused_tag_bits = profile->id == PROFILE_CXI ? 64 - CXI_TAG_BITS : 0;
    *NEW(info->ep_attr) = (struct fi_ep_attr){
        .type = FI_EP_RDM,
        .protocol = profile->protocol,
        .max_msg_size = largest_message(profile, wishes),
        .mem_tag_format = info->caps & FI_TAGGED ? 0xaaaaaaaaaaaaaaaa >> unused_tag_bits : 0,
        .tx_ctx_cnt = 1,
        .rx_ctx_cnt = 1,
    };
    *NEW(info->fabric_attr) = (struct fi_fabric_attr){
        .name = info_text(info_fabric_name(profile)),
        .prov_name = info_text(profile->provider),
        .prov_version =
            FI_VERSION(100 * FI_MAJOR(profile->release) + FI_MINOR(profile->release), 0),
        .api_version = version,
    };
    return info;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **list)
{
    *list = NULL;
    if (node || service || flags & FI_PROV_ATTR_ONLY)
        unsupported("fi_getinfo by node or service");
    counters_of(sim_rank())->calls++;
    if (fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, FAULT_CALL_GETINFO))
        return -FI_ENOMEM;

    struct wishes wishes = wishes_of(hints);
    struct fi_info **tail = list;
    for (const struct fake_profile *profile = profiles; profile < profiles + PROFILES; profile++) {
        if (!profile_offered(profile) || !fits(profile, &wishes))
            continue;
        const struct sim_nic *named = info_find_nic(profile, wishes.domain.name);
        for (int i = 0; i < sim_config()->platform.nics; i++) {
            const struct sim_nic *nic = sim_nic(sim_host_of(sim_rank()), i);
            if (wishes.domain.name && nic != named)
                continue;
            *tail = describe(profile, &wishes, nic, version);
            tail = &(*tail)->next;
        }
    }
    return *list ? 0 : -FI_ENODATA;
}
