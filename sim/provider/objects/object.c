#include "sim/provider/objects/object.h"

#include "sim/nic/misuse.h"

static struct rank_state *ranks;

void objects_start(void)
{
    ranks = sim_alloc(sim_config()->ranks * sizeof *ranks);
    for (int rank = 0; rank < sim_config()->ranks; rank++) {
        STAILQ_INIT(&ranks[rank].objects);
        ranks[rank].random = sim_random_stream("provider", rank);
    }
}

struct rank_state *rank_state(int rank)
{
    return &ranks[rank];
}

const char *object_type(const struct object *object)
{
    switch (object->fid->fclass) {
    case FI_CLASS_FABRIC:
        return "fabric";
    case FI_CLASS_DOMAIN:
        return "domain";
    case FI_CLASS_AV:
        return "address vector";
    case FI_CLASS_CQ:
        return "completion queue";
    case FI_CLASS_EQ:
        return "event queue";
    case FI_CLASS_EP:
        return "endpoint";
    default:
        return "registration";
    }
}

static const char *object_page(const struct object *object)
{
    static const char *const pages[] = {
        [FI_CLASS_FABRIC] = "fi_fabric(3)", [FI_CLASS_DOMAIN] = "fi_domain(3)",
        [FI_CLASS_AV] = "fi_av(3)",         [FI_CLASS_CQ] = "fi_cq(3)",
        [FI_CLASS_EP] = "fi_endpoint(3)",   [FI_CLASS_MR] = "fi_mr(3)",
        [FI_CLASS_EQ] = "fi_eq(3)",
    };
    return pages[object->fid->fclass];
}

void object_open(struct object *object, struct fid *fid, struct fault_site site)
{
    *object = (struct object){.fid = fid, .site = site, .opened = sim_now()};
    STAILQ_INSERT_TAIL(&ranks[site.rank].objects, object, entry);
    counters_of(site.rank)->live_objects++;
}

int object_close(struct object *object)
{
    if (object->users)
        return misuse(object->site.rank, FI_EBUSY, "fi_close", object_page(object),
                      "%u open object%s on this %s, and must be closed before it", object->users,
                      object->users == 1 ? " depends" : "s depend", object_type(object));
    object->closed = true;
    counters_of(object->site.rank)->live_objects--;
    return 0;
}

uint64_t objects_report_leaks(int rank)
{
    /* The youngest is the likeliest leak: it is what keeps the older ones open. */
    const struct object *object, *youngest = NULL;
    STAILQ_FOREACH (object, &ranks[rank].objects, entry)
        if (!object->closed)
            youngest = object;
    if (youngest)
        misuse(rank, 0, "fi_close", object_page(youngest),
               "never called for %llu object(s); the last is the %s opened at %.3f us",
               (unsigned long long)counters_of(rank)->live_objects, object_type(youngest),
               (double)youngest->opened / SIM_US);
    return counters_of(rank)->live_objects;
}

static void check_open(const struct object *object, const char *name)
{
    if (object->closed)
        sim_fail(SIM_MISUSE, "%s: the %s has been closed (%s)", name, object_type(object),
                 object_page(object));
}

/* Time passes only here, so only here can another thread be caught in a call. */
static void pass_time(const struct object *object, struct exclusion *exclusion, const char *name,
                      sim_time cost)
{
    if (exclusion)
        exclusion->inside = name;
    if (cost == SIM_FOREVER) {
        sim_idle();
    } else {
        sim_preempt();
        sim_spend(cost);
    }
    if (exclusion)
        exclusion->inside = NULL;
    check_open(object, name);
}

void call_enter(const struct object *object, struct exclusion *exclusion, const char *name,
                sim_time cost)
{
    counters_of(object->site.rank)->calls++;
    check_open(object, name);
    if (exclusion && exclusion->level && exclusion->inside)
        misuse(object->site.rank, 0, name, "fi_domain(3)",
               "another thread is inside %s; under %s the client must serialise them",
               exclusion->inside, exclusion->level);
    pass_time(object, exclusion, name, cost);
}

void call_idle(const struct object *object, struct exclusion *exclusion, const char *name)
{
    pass_time(object, exclusion, name, SIM_FOREVER);
}

int setup_refusal(struct fault_site site, enum fault_call call)
{
    if (fault_state(FAULT_NIC_GONE, site))
        return -FI_ENODEV;
    return fault_hit(FAULT_FAIL, site, call) ? -FI_ENOMEM : 0;
}

int call_setup(const struct object *object, struct exclusion *exclusion, const char *name,
               enum fault_call call)
{
    call_enter(object, exclusion, name, SETUP_COST);
    return setup_refusal(object->site, call);
}

int misuse(int rank, int error, const char *call, const char *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    misuse_tell(rank, call, page, format, arguments);
    va_end(arguments);
    return -error;
}

void note_harshness(const char *words)
{
    static bool noted;
    if (!noted)
        sim_report(SIM_REPORT_SETTING, -1, 0, "harsher=%s", words);
    noted = true;
}

void unsupported(const char *feature)
{
    sim_fail(SIM_UNSUPPORTED, "the simulated provider lacks %s; run with --on live", feature);
}

int object_no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    (void)fid, (void)other, (void)flags;
    return -FI_ENOSYS;
}

int object_no_control(struct fid *fid, int command, void *argument)
{
    (void)fid, (void)command, (void)argument;
    return -FI_ENOSYS;
}

int object_no_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
    (void)fid, (void)name, (void)flags, (void)ops, (void)context;
    return -FI_ENOSYS;
}
