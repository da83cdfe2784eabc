#include "sim/provider/objects/cq.h"

#include "sim/engine/events.h"
#include "sim/provider/objects/av.h"
#include "sim/provider/objects/endpoint.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    EFA_CQ_SIZE = 12288,
    PROVIDER_ERRNO = 4000
};

static const struct failure overrun = {FI_EOVERRUN, "the completion queue was overrun"};
const struct failure nic_gone_failure = {FI_EIO, "the NIC has gone"};

static struct completion *entry_at(const struct cq *cq, size_t index)
{
    return &cq->ring[(cq->head + index) & (cq->capacity - 1)];
}

static void grow(struct cq *cq)
{
    size_t capacity = cq->capacity ? 2 * cq->capacity : 8;
    struct completion *ring = sim_alloc(capacity * sizeof *ring);
    for (size_t i = 0; i < cq->count; i++)
        ring[i] = *entry_at(cq, i);
    free(cq->ring);
    cq->ring = ring;
    cq->capacity = capacity;
    cq->head = 0;
}

/* Only hardware overruns a queue: what efa's software writes, inside a call, always fits. */
static bool is_full(const struct cq *cq)
{
    return cq->count >= cq->limit &&
           (cq->domain->profile->id == PROFILE_EFA_DIRECT || sim_rank() < 0);
}

static void record_overrun(const struct cq *cq)
{
    sim_record(&(struct sim_event){overrun.text, cq->object.site.rank, .peer = -1,
                                   .nic = cq->domain->nic->index, .fault = true});
}

void cq_push(struct cq *cq, const struct completion *completion)
{
    int rank = cq->object.site.rank;
    sim_wake(rank);
    if (is_full(cq)) {
        record_overrun(cq);
        misuse(rank, 0, "fi_cq_open", "fi_cq(3)",
               "more than its %zu completions were left unread; EFA loses them in silence",
               cq->limit);
        return;
    }
    if (!cq->overrun && cq->domain->profile->id == PROFILE_TCP &&
        fault_hit(FAULT_OVERRUN, cq->object.site, 0)) {
        cq->overrun = true;
        record_overrun(cq);
    }
    if (cq->overrun)
        return;
    if (cq->count == cq->capacity)
        grow(cq);
    *entry_at(cq, cq->count++) = *completion;
    counters_of(rank)->errors += completion->failure != NULL;
}

void cq_discard(struct cq *cq, const struct fake_endpoint *endpoint)
{
    size_t kept = 0;
    for (size_t i = 0; i < cq->count; i++)
        if (entry_at(cq, i)->endpoint != endpoint)
            *entry_at(cq, kept++) = *entry_at(cq, i);
    cq->count = kept;
}

static void pop(struct cq *cq)
{
    const struct completion *completion = entry_at(cq, 0);
    context_return(&completion->context, completion->endpoint);
    if (completion->flags & (FI_SEND | FI_READ | FI_WRITE))
        completion->endpoint->transmit_used--;
    cq->head++;
    cq->count--;
}

/* Fields that fi_cq(3) does not define for this completion get junk. But the EFA profiles give
 * what the real provider does, since plugins that are made for it rely on that. */
static struct fi_cq_tagged_entry present(const struct cq *cq, const struct completion *completion)
{
    uint64_t junk = sim_random_next(&rank_state(cq->object.site.rank)->random) | 1ULL << 62 | 1;
    enum profile_id profile = cq->domain->profile->id;
    uint64_t flags = completion->flags;
    bool is_defined = flags & (FI_RECV | FI_REMOTE_WRITE) || profile == PROFILE_EFA;
    if (profile_is_efa(cq->domain->profile))
        junk = 0;
    return (struct fi_cq_tagged_entry){
        .op_context = completion->context.storage,
        .flags = flags,
        .len = is_defined ? completion->length : junk,
        .buf = completion->start ? completion->start : (void *)junk,
        .data = flags & FI_REMOTE_CQ_DATA ? completion->data : junk,
        .tag = is_defined && flags & FI_TAGGED ? completion->tag : junk,
    };
}

static fi_addr_t source_of(const struct completion *completion)
{
    const struct fake_endpoint *endpoint = completion->endpoint;
    if (!completion->source || !(endpoint->caps & FI_SOURCE))
        return FI_ADDR_NOTAVAIL;
    return av_address_of(endpoint->av, completion->source);
}

static void flush_endpoints(const struct cq *cq)
{
    const struct object *object;
    STAILQ_FOREACH (object, &rank_state(cq->object.site.rank)->objects, entry) {
        struct fake_endpoint *endpoint = (struct fake_endpoint *)object->fid;
        if (object->fid->fclass == FI_CLASS_EP && endpoint->alive &&
            (endpoint->transmit_cq == cq || endpoint->receive_cq == cq))
            endpoint->carrier->nic_gone(endpoint);
    }
}

static ssize_t take(struct cq *cq, char *entries, size_t wanted, fi_addr_t *sources)
{
    bool is_gone = fault_state(FAULT_NIC_GONE, cq->object.site);
    if (is_gone && !cq->has_flushed)
        flush_endpoints(cq);
    cq->has_flushed = is_gone;
    cq->reads++;
    endpoints_progress(cq->domain, cq);
    size_t taken = 0;
    while (cq->count) {
        const struct completion *completion = entry_at(cq, 0);
        if (completion->failure)
            return taken ? (ssize_t)taken : -FI_EAVAIL;
        if (!completion->hidden) {
            if (taken == wanted)
                return (ssize_t)taken;
            struct fi_cq_tagged_entry entry = present(cq, completion);
            memcpy(entries + taken * cq->entry_size, &entry, cq->entry_size);
            if (sources)
                sources[taken] = source_of(completion);
            taken++;
        }
        pop(cq);
    }
    if (taken)
        return (ssize_t)taken;
    if (cq->overrun)
        return -FI_EAVAIL;
    return is_gone ? -FI_EIO : -FI_EAGAIN;
}

/* A slow queue gives one entry at a time, and nothing at every other read. */
static inline ssize_t poll_once(struct cq *cq, void *entries, size_t wanted, fi_addr_t *sources)
{
    cq->holds_orphans &= cq->count > 0;
    if (!cq->count && !fault_kinds_watched && TAILQ_EMPTY(&cq->domain->awaiting)) {
        cq->reads++; /* most polls */
        return -FI_EAGAIN;
    }
    if (wanted && cq->count && !cq->holds_orphans && fault_hit(FAULT_SLOW_CQ, cq->object.site, 0)) {
        wanted = 1;
        cq->withheld = !cq->withheld;
        if (cq->withheld) {
            sim_wake(cq->object.site.rank);
            return 0;
        }
    }
    return take(cq, entries, wanted, sources);
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *entries, size_t wanted, fi_addr_t *sources)
{
    struct cq *cq = (struct cq *)fid;
    call_enter(&cq->object, cq->exclusion, "fi_cq_read", 0);
    if (fault_hit(FAULT_FAIL, cq->object.site, FAULT_CALL_CQ_READ))
        return -FI_EIO;
    if (fault_hit(FAULT_PHANTOM_ERROR, cq->object.site, 0))
        return -FI_EAVAIL;
    ssize_t result = poll_once(cq, entries, wanted, sources);
    if (result == -FI_EAGAIN) {
        call_idle(&cq->object, cq->exclusion, "fi_cq_read");
        result = poll_once(cq, entries, wanted, sources);
    } else if (result <= 0) {
        /* A client that never takes the entry in its way must not stop the clock. */
        call_idle(&cq->object, cq->exclusion, "fi_cq_read");
    }
    if (!result && wanted)
        result = -FI_EAGAIN;
    if (result > 0)
        sim_wake(cq->object.site.rank);
    counters_of(cq->object.site.rank)->empty_polls += result == -FI_EAGAIN;
    return result;
}

static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t wanted)
{
    return cq_readfrom(fid, entries, wanted, NULL);
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *entries, size_t wanted, fi_addr_t *sources,
                            const void *condition, int milliseconds)
{
    (void)condition;
    struct cq *cq = (struct cq *)fid;
    call_enter(&cq->object, cq->exclusion, "fi_cq_sread", 0);
    if (!cq->can_wait)
        return misuse(sim_rank(), FI_ENOSYS, "fi_cq_sread", "fi_cq(3)",
                      "the queue was opened with FI_WAIT_NONE");
    sim_time deadline = milliseconds < 0 ? SIM_FOREVER : sim_now() + milliseconds * SIM_MS;
    ssize_t result = cq_readfrom(fid, entries, wanted, sources);
    while (result == -FI_EAGAIN && !cq->signalled && sim_now() < deadline) {
        if (!cq->count)
            sim_await(deadline == SIM_FOREVER ? SIM_FOREVER : deadline - sim_now());
        result = cq_readfrom(fid, entries, wanted, sources);
    }
    cq->signalled = false;
    return result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *entries, size_t wanted, const void *condition,
                        int milliseconds)
{
    return cq_sreadfrom(fid, entries, wanted, NULL, condition, milliseconds);
}

static int cq_signal(struct fid_cq *fid)
{
    struct cq *cq = (struct cq *)fid;
    call_enter(&cq->object, NULL, "fi_cq_signal", 0);
    cq->signalled = true;
    sim_wake(cq->object.site.rank);
    return 0;
}

static void give_error(struct cq *cq, const struct completion *completion,
                       struct fi_cq_err_entry *entry)
{
    if (entry->err_data_size && (!entry->err_data || entry->err_data == cq->error_data)) {
        misuse(sim_rank(), 0, "fi_cq_readerr", "fi_cq(3)",
               "err_data_size is set, and err_data is %s; clear the entry before each call",
               entry->err_data ? "the provider's own buffer from an earlier error" : "null");
        entry->err_data_size = 0;
    }
    struct fi_cq_tagged_entry common = present(cq, completion);
    memcpy(entry, &common, sizeof common);
    entry->olen = completion->excess;
    entry->err = completion->failure->error;
    entry->prov_errno = PROVIDER_ERRNO + entry->err;
    if (!entry->err_data_size) {
        entry->err_data = cq->error_data;
        entry->err_data_size = sizeof cq->error_data;
    }
    size_t size =
        1 + snprintf(entry->err_data, entry->err_data_size, "%s", completion->failure->text);
    entry->err_data_size = MIN(size, entry->err_data_size);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    struct cq *cq = (struct cq *)fid;
    call_enter(&cq->object, cq->exclusion, "fi_cq_readerr", 0);
    if (fault_hit(FAULT_FAIL, cq->object.site, FAULT_CALL_CQ_READ))
        return -FI_EIO;
    if (!cq->count && cq->overrun) {
        give_error(cq, &(struct completion){.failure = &overrun}, entry);
        return 1;
    }
    struct completion *completion = cq->count ? entry_at(cq, 0) : NULL;
    if (!completion || !completion->failure)
        return -FI_EAGAIN;
    sim_wake(cq->object.site.rank);
    if (!completion->announced && fault_hit(FAULT_LATE_ERROR, cq->object.site, 0)) {
        completion->announced = true;
        return -FI_EAGAIN;
    }
    give_error(cq, completion, entry);
    pop(cq);
    return 1;
}

static const char *cq_strerror(struct fid_cq *fid, int number, const void *data, char *text,
                               size_t size)
{
    (void)fid;
    const char *cause = data ? data : "an error of the simulated provider";
    if (!text || !size)
        return cause;
    snprintf(text, size, "%s", number > PROVIDER_ERRNO ? cause : "no error");
    return text;
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = (struct cq *)fid;
    call_enter(&cq->object, cq->exclusion, "fi_close", 0);
    int status = object_close(&cq->object);
    if (status)
        return status;
    cq->domain->object.users--;
    free(cq->ring);
    cq->ring = NULL;
    cq->count = 0;
    return 0;
}

UNSUPPORTED(no_descriptor, "wait objects that a client can poll")

static struct fi_ops object_ops = OBJECT_OPS(cq_close, object_no_bind, ANY_SLOT(no_descriptor));

static struct fi_ops_cq cq_ops = {
    .size = sizeof cq_ops,
    .read = cq_read,
    .readfrom = cq_readfrom,
    .readerr = cq_readerr,
    .sread = cq_sread,
    .sreadfrom = cq_sreadfrom,
    .signal = cq_signal,
    .strerror = cq_strerror,
};

static size_t hardware_limit(const struct fake_profile *profile, size_t asked)
{
    if (!profile_is_efa(profile))
        return SIZE_MAX;
    return profile->id == PROFILE_EFA_DIRECT && asked ? asked : MAX(asked, EFA_CQ_SIZE);
}

int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result, void *context)
{
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    struct fake_domain *domain = (struct fake_domain *)fid;
    int refusal = call_setup(&domain->object, &domain->exclusion, "fi_cq_open", FAULT_CALL_CQ_OPEN);
    if (refusal)
        return refusal;
    if (!attr || attr->format > FI_CQ_FORMAT_TAGGED)
        return -FI_EINVAL;
    if (attr->format == FI_CQ_FORMAT_TAGGED && domain->profile->id == PROFILE_EFA_DIRECT)
        return -FI_ENOSYS;

    struct cq *cq = keep(sizeof *cq);
    cq->fid = (struct fid_cq){{FI_CLASS_CQ, context, &object_ops}, &cq_ops};
    cq->domain = domain;
    cq->own_exclusion.level = "FI_THREAD_COMPLETION";
    cq->exclusion =
        domain->threading == FI_THREAD_COMPLETION ? &cq->own_exclusion : &domain->exclusion;
    cq->entry_size = entry_sizes[attr->format];
    cq->limit = hardware_limit(domain->profile, attr->size);
    cq->can_wait = attr->wait_obj != FI_WAIT_NONE;
    object_open(&cq->object, &cq->fid.fid, domain->object.site);
    domain->object.users++;
    *result = &cq->fid;
    return 0;
}
