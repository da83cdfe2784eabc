/* fi_getopt, fi_setopt and fi_cancel. */
#include "sim/provider/transfers/receive.h"

static int give(void *value, size_t *size, const void *from, size_t needed)
{
    if (*size < needed)
        return -FI_ETOOSMALL;
    memcpy(value, from, needed);
    *size = needed;
    return 0;
}

static size_t *limit_of(struct limits *limits, int name)
{
    switch (name) {
    case OPTION_MAX_MSG_SIZE:
    case OPTION_MAX_TAGGED_SIZE:
        return &limits->message;
    case OPTION_MAX_RMA_SIZE:
        return &limits->rma;
    case OPTION_INJECT_MSG_SIZE:
    case OPTION_INJECT_TAGGED_SIZE:
        return &limits->inject;
    case OPTION_INJECT_RMA_SIZE:
        return &limits->inject_rma;
    default:
        return NULL;
    }
}

static bool is_multi_receive_option(const struct fake_endpoint *endpoint, int level, int name)
{
    return level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV &&
           endpoint->profile->caps & FI_MULTI_RECV;
}

/* Those that libfabric had not got before 1.22. */
static bool is_too_new(const struct fake_endpoint *endpoint, int name)
{
    return limit_of(&(struct limits){0}, name) &&
           fault_is_odd(endpoint->object.site.rank, ODD_OLD_LIBRARY);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    const struct platform *platform = &sim_config()->platform;
    call_enter(&endpoint->object, NULL, "fi_getopt", 0);
    if (fault_hit(FAULT_FAIL, endpoint->object.site, FAULT_CALL_OPTION))
        return -FI_EIO;
    if (is_multi_receive_option(endpoint, level, name))
        return give(value, size, &endpoint->least_multi_receive, sizeof(size_t));
    if (level != FI_OPT_ENDPOINT || !profile_is_efa(endpoint->profile) ||
        is_too_new(endpoint, name))
        return -FI_ENOPROTOOPT;
    const size_t *limit = limit_of(&endpoint->limits, name);
    if (limit)
        return give(value, size, limit, sizeof *limit);

    bool emulated = endpoint->profile->id == PROFILE_EFA;
    switch (name) {
    case OPTION_EFA_RNR_RETRY:
        return give(value, size, &endpoint->rnr_retries, sizeof(size_t));
    case FI_OPT_FI_HMEM_P2P:
        return give(value, size, &(int){FI_HMEM_P2P_REQUIRED}, sizeof(int));
    case OPTION_EFA_EMULATED_READ:
        emulated &= !(platform->rdma_read && endpoint->device_rdma);
        return give(value, size, &emulated, sizeof emulated);
    case OPTION_EFA_EMULATED_WRITE:
        emulated &= !(platform->rdma_write && endpoint->device_rdma);
        return give(value, size, &emulated, sizeof emulated);
    case OPTION_EFA_EMULATED_ATOMICS:
        return give(value, size, &emulated, sizeof emulated);
    default:
        return -FI_ENOPROTOOPT;
    }
}

static int set_flag(bool *flag, bool value, bool allowed)
{
    if (!allowed)
        return -FI_EOPNOTSUPP;
    *flag = value;
    return 0;
}

static int set_boolean(struct fake_endpoint *endpoint, int name, bool on)
{
    const struct platform *platform = &sim_config()->platform;
    bool direct = endpoint->profile->id == PROFILE_EFA_DIRECT;
    bool in_order = platform->rdma_write && platform->in_order_option && endpoint->device_rdma;
    switch (name) {
    case OPTION_CUDA_API_PERMITTED:
        return on || direct || platform->gpu_direct ? 0 : -FI_EOPNOTSUPP;
    case OPTION_EFA_USE_DEVICE_RDMA:
        return set_flag(&endpoint->device_rdma, on,
                        on ? platform->rdma_read : !(direct && endpoint->caps & FI_RMA));
    case OPTION_EFA_SEND_IN_ORDER:
        return set_flag(&endpoint->sends_by_block, on, !on || (direct && in_order));
    case OPTION_EFA_WRITE_IN_ORDER:
        return set_flag(&endpoint->writes_by_block, on, !on || in_order);
    case OPTION_EFA_HOMOGENEOUS_PEERS:
        return set_flag(&endpoint->homogeneous, on, true);
    case OPTION_EFA_UNSOLICITED_WRITES:
        if (!direct)
            return 0;
        return set_flag(&endpoint->writes_consume_receives, endpoint->mode & FI_RX_CQ_DATA,
                        on || endpoint->mode & FI_RX_CQ_DATA);
    default:
        return 0;
    }
}

static int set_size(struct fake_endpoint *endpoint, int name, size_t value)
{
    if (name == OPTION_EFA_RNR_RETRY) {
        if (endpoint->enabled)
            return misuse(sim_rank(), FI_EINVAL, "fi_setopt", "fi_efa(7)",
                          "FI_OPT_EFA_RNR_RETRY must be set before the endpoint is enabled");
        endpoint->rnr_retries = value;
        return 0;
    }
    struct limits most = endpoint->profile->limits;
    if (value > *limit_of(&most, name))
        return -FI_EINVAL;
    if (endpoint->profile->id == PROFILE_EFA_DIRECT)
        *limit_of(&endpoint->limits, name) = value;
    return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    call_enter(&endpoint->object, NULL, "fi_setopt", 0);
    if (fault_hit(FAULT_FAIL, endpoint->object.site, FAULT_CALL_OPTION))
        return -FI_EIO;
    if (is_multi_receive_option(endpoint, level, name) && size == sizeof(size_t)) {
        endpoint->least_multi_receive = *(const size_t *)value;
        return 0;
    }
    bool known_to_cxi = endpoint->profile->id == PROFILE_CXI && name == OPTION_CUDA_API_PERMITTED;
    if (level != FI_OPT_ENDPOINT || !(profile_is_efa(endpoint->profile) || known_to_cxi) ||
        is_too_new(endpoint, name))
        return -FI_ENOPROTOOPT;
    if (name == OPTION_EFA_RNR_RETRY || limit_of(&endpoint->limits, name))
        return size == sizeof(size_t) ? set_size(endpoint, name, *(const size_t *)value)
                                      : -FI_EINVAL;
    if (name == FI_OPT_FI_HMEM_P2P)
        return size == sizeof(int) ? 0 : -FI_EINVAL;
    if (name == OPTION_CUDA_API_PERMITTED || name == OPTION_SHARED_MEMORY_PERMITTED ||
        (name >= OPTION_EFA_USE_DEVICE_RDMA && name <= OPTION_EFA_UNSOLICITED_WRITES))
        return size == sizeof(bool) ? set_boolean(endpoint, name, *(const bool *)value)
                                    : -FI_EINVAL;
    return -FI_ENOPROTOOPT;
}

static ssize_t cancel(struct fid *fid, void *context)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    call_enter(&endpoint->object, endpoint->receive_exclusion, "fi_cancel", 0);
    if (endpoint->profile->id == PROFILE_EFA_DIRECT)
        return -FI_ENOSYS;
    receive_cancel(endpoint, context);
    return 0;
}

UNSUPPORTED(no_contexts, "scalable endpoints and the size_left calls")

struct fi_ops_ep endpoint_option_ops = {
    .size = sizeof endpoint_option_ops,
    .cancel = cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = ANY_SLOT(no_contexts),
    .rx_ctx = ANY_SLOT(no_contexts),
    .rx_size_left = ANY_SLOT(no_contexts),
    .tx_size_left = ANY_SLOT(no_contexts),
};
