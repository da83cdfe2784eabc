/* fi_endpoint, and the calls that bind, enable, name and close one. */
#include "sim/engine/events.h"
#include "sim/provider/objects/av.h"
#include "sim/provider/transfers/receive.h"

#include <sys/param.h>

void endpoint_die(struct fake_endpoint *endpoint)
{
    if (!endpoint->alive)
        return;
    endpoint->alive = false;
    address_release(endpoint->address);
    endpoint->carrier->died(endpoint);
    while (!TAILQ_EMPTY(&endpoint->outstanding))
        operation_complete(TAILQ_FIRST(&endpoint->outstanding), NULL);
    receives_discard(endpoint);
    endpoint_stop_awaiting(endpoint);
}

static void release_cq(struct cq *cq, const struct fake_endpoint *endpoint, bool discards)
{
    if (!cq)
        return;
    cq->object.users--;
    cq->holds_orphans |= !discards;
    if (discards)
        cq_discard(cq, endpoint);
}

static void record(const struct fake_endpoint *endpoint, const char *what)
{
    sim_record(&(struct sim_event){.what = what,
                                   .rank = endpoint->object.site.rank,
                                   .peer = -1,
                                   .nic = endpoint->address.nic->index,
                                   .detail = endpoint->address.number});
}

static int endpoint_close(struct fid *fid)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    struct rank_state *rank = rank_state(endpoint->object.site.rank);
    call_enter(&endpoint->object, endpoint->transmit_exclusion, "fi_close", 0);
    if (endpoint->object.users) /* registrations that are bound to it */
        return object_close(&endpoint->object);
    record(endpoint, "endpoint closed");
    endpoint_die(endpoint);
    /* The manual leaves it to the provider whether unread completions survive. efa-direct drops
     * them; efa keeps those that its software has written. */
    bool discards =
        sim_random_below(&rank->random, 2) || endpoint->profile->id == PROFILE_EFA_DIRECT;
    release_cq(endpoint->transmit_cq, endpoint, discards);
    release_cq(endpoint->receive_cq, endpoint, discards);
    if (endpoint->av)
        endpoint->av->object.users--;
    endpoint->domain->object.users--;
    counters_of(endpoint->object.site.rank)->live_endpoints--;
    return object_close(&endpoint->object);
}

static int refuse_bind(const char *reason)
{
    return misuse(sim_rank(), FI_EINVAL, "fi_ep_bind", "fi_endpoint(3)", "%s", reason);
}

static int bind_cq(struct fake_endpoint *endpoint, struct cq *cq, uint64_t flags)
{
    if (cq->object.closed || cq->domain != endpoint->domain)
        return refuse_bind("the completion queue is closed, or of another domain");
    if ((flags & FI_TRANSMIT && endpoint->transmit_cq) || (flags & FI_RECV && endpoint->receive_cq))
        return refuse_bind("that direction already has a completion queue");
    if (flags & FI_TRANSMIT) {
        endpoint->transmit_cq = cq;
        endpoint->transmit_exclusion = cq->exclusion;
        endpoint->transmit_selective = flags & FI_SELECTIVE_COMPLETION;
        cq->object.users++;
    }
    if (flags & FI_RECV) {
        endpoint->receive_cq = cq;
        endpoint->receive_exclusion = cq->exclusion;
        endpoint->receive_selective = flags & FI_SELECTIVE_COMPLETION;
        cq->object.users++;
    }
    return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    int refusal =
        call_setup(&endpoint->object, &endpoint->domain->exclusion, "fi_ep_bind", FAULT_CALL_BIND);
    if (refusal)
        return refusal;
    if (endpoint->enabled)
        return refuse_bind("the endpoint is already enabled");
    if (other && other->fclass == FI_CLASS_EQ)
        return 0;
    if (other && other->fclass == FI_CLASS_CQ)
        return bind_cq(endpoint, (struct cq *)other, flags);
    if (!other || other->fclass != FI_CLASS_AV)
        return refuse_bind("it is neither a completion queue nor an address vector");
    struct av *av = (struct av *)other;
    if (endpoint->av || av->object.closed || av->domain != endpoint->domain)
        return refuse_bind("the address vector is a second one, closed, or of another domain");
    endpoint->av = av;
    av->object.users++;
    return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    if (command != FI_ENABLE)
        unsupported("endpoint aliases and changes to default flags");
    int refusal =
        call_setup(&endpoint->object, &endpoint->domain->exclusion, "fi_enable", FAULT_CALL_ENABLE);
    if (refusal)
        return refusal;
    if (!endpoint->av)
        return misuse(sim_rank(), FI_ENOAV, "fi_enable", "fi_endpoint(3)",
                      "a connectionless endpoint must first be bound to an address vector");
    if ((!endpoint->transmit_cq && endpoint->caps & (FI_SEND | FI_READ | FI_WRITE)) ||
        (!endpoint->receive_cq && endpoint->caps & FI_RECV))
        return misuse(sim_rank(), FI_ENOCQ, "fi_enable", "fi_endpoint(3)",
                      "each direction must first be bound to a completion queue");
    endpoint->enabled = true;
    endpoint->reads_before_enabled = endpoint->receive_cq ? endpoint->receive_cq->reads : 0;
    return 0;
}

static int endpoint_getname(struct fid *fid, void *name, size_t *size)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    call_enter(&endpoint->object, NULL, "fi_getname", 0);
    if (fault_hit(FAULT_FAIL, endpoint->object.site, FAULT_CALL_GETNAME))
        return -FI_EIO;
    bool fits = *size >= endpoint->profile->address_size;
    if (fits && !endpoint->enabled && endpoint->profile->id != PROFILE_TCP)
        return misuse(sim_rank(), FI_EOPBADSTATE, "fi_getname", "fi_cm(3)",
                      "an endpoint has no address until it is enabled");
    endpoint_copy_name(endpoint, name, size);
    return fits ? 0 : -FI_ETOOSMALL;
}

UNSUPPORTED(no_connections, "connection management and chosen addresses")
UNSUPPORTED(no_atomics, "atomics")

static struct fi_ops object_ops = OBJECT_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_cm name_ops = {
    .size = sizeof name_ops,
    .getname = endpoint_getname,
    .setname = ANY_SLOT(no_connections),
    .getpeer = ANY_SLOT(no_connections),
    .connect = ANY_SLOT(no_connections),
    .listen = ANY_SLOT(no_connections),
    .accept = ANY_SLOT(no_connections),
    .reject = ANY_SLOT(no_connections),
    .shutdown = ANY_SLOT(no_connections),
    .join = ANY_SLOT(no_connections),
};

#define FOUR_ATOMICS                                                                               \
    ANY_SLOT(no_atomics), ANY_SLOT(no_atomics), ANY_SLOT(no_atomics), ANY_SLOT(no_atomics)
static struct fi_ops_atomic atomic_ops = {sizeof atomic_ops, FOUR_ATOMICS, FOUR_ATOMICS,
                                          FOUR_ATOMICS, ANY_SLOT(no_atomics)};

static size_t depth(const struct fake_profile *profile, size_t asked, size_t usual)
{
    size_t size = asked ? MIN(asked, MAX(usual, profile->largest_depth)) : usual;
    while (profile->id == PROFILE_EFA_DIRECT && !powerof2(size))
        size &= size - 1;
    return size;
}

static void configure(struct fake_endpoint *endpoint, const struct fi_info *info)
{
    const struct fake_profile *profile = endpoint->profile;
    struct fi_tx_attr transmit = info->tx_attr ? *info->tx_attr : (struct fi_tx_attr){0};
    struct fi_rx_attr receive = info->rx_attr ? *info->rx_attr : (struct fi_rx_attr){0};
    endpoint->caps = info->caps;
    endpoint->mode = info->mode;
    endpoint->transmit_flags = transmit.op_flags;
    endpoint->receive_flags = receive.op_flags;
    endpoint->sends_in_order =
        (transmit.msg_order | receive.msg_order) & profile->order & FI_ORDER_SAS;
    endpoint->transmit_depth = depth(profile, transmit.size, profile->transmit_depth);
    endpoint->receive_depth = depth(profile, receive.size, profile->receive_depth);
    endpoint->limits = profile->limits;
    endpoint->rnr_retries = endpoint->domain->manages_resources ? RNR_FOREVER : 3;
    endpoint->writes_consume_receives =
        profile->id == PROFILE_EFA_DIRECT && info->mode & FI_RX_CQ_DATA;
    endpoint->device_rdma = true;
    endpoint->least_multi_receive = 16384;
}

/* The efa fabric has a packet's buffer for each place in its queues. */
static void count_pools(const struct fake_endpoint *endpoint)
{
    enum {
        BUFFER_BYTES = 9088
    };
    uint64_t *largest = &counters_of(endpoint->object.site.rank)->largest_pool_bytes;
    if (endpoint->profile->id == PROFILE_EFA)
        *largest =
            MAX(*largest, MAX(endpoint->transmit_depth, endpoint->receive_depth) * BUFFER_BYTES);
}

int fake_endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                       void *context)
{
    struct fake_domain *domain = (struct fake_domain *)fid;
    int refusal =
        call_setup(&domain->object, &domain->exclusion, "fi_endpoint", FAULT_CALL_ENDPOINT);
    if (refusal)
        return refusal;
    if (!info || info->caps & ~profile_caps(domain->profile))
        return -FI_EINVAL;

    struct fake_endpoint *endpoint =
        endpoint_new(domain, address_new(domain->profile, domain->nic));
    endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &object_ops},
                                    .ops = &endpoint_option_ops,
                                    .cm = &name_ops,
                                    .msg = &message_ops,
                                    .rma = &rma_ops,
                                    .tagged = &tagged_ops,
                                    .atomic = &atomic_ops};
    endpoint->alive = true;
    configure(endpoint, info);
    if (!profile_is_efa(domain->profile))
        note_harshness("completions hold junk where fi_cq(3) defines nothing: in a transmit's len "
                       "and tag, in buf, and in data without FI_REMOTE_CQ_DATA");
    object_open(&endpoint->object, &endpoint->fid.fid, domain->object.site);
    domain->object.users++;
    counters_of(domain->object.site.rank)->live_endpoints++;
    count_pools(endpoint);
    *result = &endpoint->fid;
    return 0;
}
