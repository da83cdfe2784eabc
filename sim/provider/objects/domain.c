#include "sim/provider/objects/domain.h"

#include "sim/engine/lookahead.h"
#include "sim/provider/discovery/info.h"
#include "sim/provider/objects/av.h"
#include "sim/provider/objects/cq.h"
#include "sim/provider/objects/endpoint.h"
#include "sim/provider/objects/region.h"

UNSUPPORTED(no_scalable, "scalable endpoints and shared contexts")
UNSUPPORTED(no_counters, "completion counters")
UNSUPPORTED(no_waiting, "wait sets and poll sets")
UNSUPPORTED(no_atomics, "atomics and collectives")
UNSUPPORTED(no_passive, "connected endpoints")

static int domain_close(struct fid *fid)
{
    struct fake_domain *domain = (struct fake_domain *)fid;
    call_enter(&domain->object, &domain->exclusion, "fi_close", 0);
    int status = object_close(&domain->object);
    if (!status)
        domain->fabric->object.users--;
    return status;
}

static struct fi_ops domain_object_ops =
    OBJECT_OPS(domain_close, object_no_bind, object_no_control);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = av_open,
    .cq_open = cq_open,
    .endpoint = fake_endpoint_open,
    .scalable_ep = ANY_SLOT(no_scalable),
    .cntr_open = ANY_SLOT(no_counters),
    .poll_open = ANY_SLOT(no_waiting),
    .stx_ctx = ANY_SLOT(no_scalable),
    .srx_ctx = ANY_SLOT(no_scalable),
    .query_atomic = ANY_SLOT(no_atomics),
    .query_collective = ANY_SLOT(no_atomics),
};

static int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
                       void *context)
{
    struct fabric *fabric = (struct fabric *)fid;
    call_enter(&fabric->object, NULL, "fi_domain", SETUP_COST);
    const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
    const struct sim_nic *nic = attr ? info_find_nic(fabric->profile, attr->name) : NULL;
    if (!nic)
        return -FI_EINVAL;
    struct fault_site site = {sim_rank(), faults_rail_of(nic->index)};
    int refusal = setup_refusal(site, FAULT_CALL_DOMAIN);
    if (refusal)
        return refusal;

    /* The others' flow control is felt at the far end at once. */
    if (fabric->profile->id != PROFILE_EFA_DIRECT)
        sim_hold_order();
    struct fake_domain *domain = keep(sizeof *domain);
    *domain = (struct fake_domain){
        .fid = {{FI_CLASS_DOMAIN, context, &domain_object_ops}, &domain_ops, &region_ops},
        .fabric = fabric,
        .profile = fabric->profile,
        .carrier = fabric->profile->id == PROFILE_TCP ? &tcp_carrier : &efa_carrier,
        .nic = nic,
        .caps = info->caps,
        .mr_mode = attr->mr_mode | fabric->profile->mr_mode,
        .threading = attr->threading,
        .av_type = attr->av_type,
        .manages_resources = attr->resource_mgmt != FI_RM_DISABLED,
        .exclusion.level = attr->threading == FI_THREAD_DOMAIN ? "FI_THREAD_DOMAIN" : NULL,
    };
    TAILQ_INIT(&domain->awaiting);
    object_open(&domain->object, &domain->fid.fid, site);
    fabric->object.users++;
    *result = &domain->fid;
    return 0;
}

static int fabric_close(struct fid *fid)
{
    struct fabric *fabric = (struct fabric *)fid;
    call_enter(&fabric->object, NULL, "fi_close", 0);
    return object_close(&fabric->object);
}

static bool direct_has_feature(const char *name)
{
    return name && !strcmp(name, "mixed_hmem_iov");
}

static bool has_no_feature(const char *name)
{
    (void)name;
    return false;
}

static int fabric_extension(struct fid *fid, const char *name, uint64_t flags, void **ops,
                            void *context)
{
    static struct abi_efa_features direct = {direct_has_feature}, none = {has_no_feature};
    const struct fake_profile *profile = ((struct fabric *)fid)->profile;
    if (!profile_is_efa(profile) || strcmp(name, ABI_EFA_FEATURES) != 0)
        return object_no_ops(fid, name, flags, ops, context);
    *ops = profile->id == PROFILE_EFA_DIRECT ? &direct : &none;
    return 0;
}

static struct fi_ops fabric_object_ops = {
    .size = sizeof fabric_object_ops,
    .close = fabric_close,
    .bind = object_no_bind,
    .control = object_no_control,
    .ops_open = fabric_extension,
};

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = domain_open,
    .passive_ep = ANY_SLOT(no_passive),
    .eq_open = eq_open,
    .wait_open = ANY_SLOT(no_waiting),
    .trywait = ANY_SLOT(no_waiting),
};

static const struct fake_profile *find_profile(const struct fi_fabric_attr *attr)
{
    for (const struct fake_profile *profile = profiles; profile < profiles + PROFILES; profile++)
        if (profile_offered(profile) && !strcasecmp(attr->prov_name, profile->provider) &&
            !strcasecmp(attr->name, info_fabric_name(profile)))
            return profile;
    return NULL;
}

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
    struct fault_site site = {sim_rank(), -1};
    counters_of(site.rank)->calls++;
    if (!attr || !attr->name || !attr->prov_name)
        return -FI_EINVAL;
    const struct fake_profile *profile = find_profile(attr);
    if (!profile)
        return -FI_ENODEV;
    if (fault_hit(FAULT_FAIL, site, FAULT_CALL_FABRIC))
        return -FI_ENOMEM;

    struct fabric *fabric = keep(sizeof *fabric);
    fabric->fid = (struct fid_fabric){
        {FI_CLASS_FABRIC, context, &fabric_object_ops}, &fabric_ops, attr->api_version};
    fabric->profile = profile;
    object_open(&fabric->object, &fabric->fid.fid, site);
    *result = &fabric->fid;
    return 0;
}
