#include "sim/verbs/device/resources.h"

#include "sim/engine/events.h"
#include "sim/engine/keep.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>

static const uint8_t link_local[12] = {0xfe, 0x80};

static struct efa_qp ***qps_by_nic;
static struct efa_qp_list *qps_by_rank;

static uint32_t nics_in_run(void)
{
    return sim_host_count() * sim_config()->platform.nics;
}

void resources_start(void)
{
    qps_by_nic = sim_alloc(nics_in_run() * sizeof *qps_by_nic);
    qps_by_rank = sim_alloc(sim_config()->ranks * sizeof *qps_by_rank);
    for (int rank = 0; rank < sim_config()->ranks; rank++)
        TAILQ_INIT(&qps_by_rank[rank]);
}

void gid_write(const struct sim_nic *nic, uint8_t gid[16])
{
    uint32_t id = htobe32(nic->id + 1);
    memcpy(mempcpy(gid, link_local, sizeof link_local), &id, sizeof id);
}

const struct sim_nic *gid_read(const uint8_t gid[16])
{
    uint32_t id;
    memcpy(&id, gid + sizeof link_local, sizeof id);
    id = be32toh(id) - 1;
    bool known = id < nics_in_run() && !memcmp(gid, link_local, sizeof link_local);
    return known ? sim_nic_by_id((int)id) : NULL;
}

struct efa_handle *handle_numbered(const struct efa_domain *domain, uint16_t number)
{
    return number < domain->handle_capacity ? domain->by_number[number] : NULL;
}

struct efa_handle *handle_for(const struct efa_domain *domain, const struct sim_nic *nic)
{
    return map_get(&domain->handles, nic->id);
}

struct efa_handle *handle_open(struct efa_domain *domain, const struct sim_nic *nic)
{
    struct efa_handle *handle = handle_for(domain, nic);
    if (!handle) {
        uint16_t number = 0;
        while (handle_numbered(domain, number))
            number++;
        if (number == EFA_NO_HANDLE)
            return NULL;
        if (number == domain->handle_capacity)
            domain->by_number =
                keep_more(domain->by_number, &domain->handle_capacity, sizeof *domain->by_number);
        handle = domain->by_number[number] = keep(sizeof *handle);
        *handle = (struct efa_handle){nic, number};
        map_put(&domain->handles, nic->id, handle);
    }
    handle->references++;
    return handle;
}

void handle_close(struct efa_domain *domain, struct efa_handle *handle)
{
    if (--handle->references)
        return;
    domain->by_number[handle->number] = NULL;
    map_put(&domain->handles, handle->nic->id, NULL);
}

void efa_region_open(struct efa_domain *domain, struct efa_region *region)
{
    static uint32_t serial;
    /* Scattered, so that neither a neighbouring value nor another rail's key is valid. */
    region->key = ++serial * 0x3779b1 & EFA_KEY_MASK;
    map_put(&domain->regions, region->key, region);
    registration_open(&region->memory);
}

bool efa_region_resolve(const struct efa_domain *domain, struct efa_segment range, unsigned access,
                        struct nic_buffer *buffer)
{
    const struct efa_region *region = map_get(&domain->regions, range.key);
    if (!region || region->memory.closed || access & ~region->access ||
        !range_within(range.address, range.length, region->memory.remote_base,
                      region->memory.length))
        return false;
    buffer->segments[buffer->count++] =
        (struct nic_segment){region->memory.base + (range.address - region->memory.remote_base),
                             range.length, &region->memory};
    buffer->length += range.length;
    return true;
}

void *ring_map(size_t size)
{
    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (ring == MAP_FAILED)
        sim_fail(SIM_UNSUPPORTED, "the simulator has no room for another queue: %m");
    return ring;
}

/* The device has no status for an overrun. It writes on, and the reader misses a lap. */
static void notice_overrun(const struct efa_cq *cq)
{
    if (cq->doorbell == CQ_UNRUNG || (uint16_t)(cq->produced - cq->doorbell) != cq->entries)
        return;
    int rank = cq->end.site.rank;
    sim_record(&(struct sim_event){"the completion queue was overrun", rank, .peer = -1,
                                   .nic = cq->end.nic->index, .fault = true});
    sim_misuse(rank, "fi_cq_open: more than its %u completions were left unread (fi_cq(3))",
               cq->entries);
}

void efa_cq_write(struct efa_cq *cq, struct efa_completion completion)
{
    notice_overrun(cq);
    completion.phase = !(cq->produced & cq->entries);
    cq->ring[cq->produced++ & (cq->entries - 1)] = completion;
    sim_wake(cq->end.site.rank);
}

struct efa_qp *qp_numbered(const struct sim_nic *nic, uint16_t number)
{
    return qps_by_nic[nic->id] && number < EFA_QUEUE_PAIRS ? qps_by_nic[nic->id][number] : NULL;
}

struct efa_qp_list *qps_of_rank(int rank)
{
    return &qps_by_rank[rank];
}

bool qp_attach(struct efa_qp *qp)
{
    const struct nic_end *end = &qp->domain->end;
    while (qp_numbered(end->nic, qp->number))
        qp->number++;
    if (qp->number == EFA_QUEUE_PAIRS)
        return false;
    if (!qps_by_nic[end->nic->id])
        qps_by_nic[end->nic->id] = keep(EFA_QUEUE_PAIRS * sizeof(struct efa_qp *));
    qps_by_nic[end->nic->id][qp->number] = qp;
    TAILQ_INIT(&qp->outstanding);
    TAILQ_INIT(&qp->outbox);
    TAILQ_INIT(&qp->starved);
    TAILQ_INSERT_TAIL(&qps_by_rank[end->site.rank], qp, of_rank);
    return true;
}

void qp_detach(struct efa_qp *qp)
{
    qp->destroyed = true;
    qps_by_nic[qp->domain->end.nic->id][qp->number] = NULL;
    TAILQ_REMOVE(&qps_by_rank[qp->domain->end.site.rank], qp, of_rank);
}
