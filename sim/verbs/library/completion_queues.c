/* Creating and destroying completion queues. */
#include "sim/engine/keep.h"
#include "sim/verbs/library/objects.h"

#include <sys/mman.h>
#include <sys/param.h>

struct efa_cq_attributes {
    uint64_t comp_mask;
    void *ring;
    uint32_t entry_size, entries;
    uint32_t *doorbell;
};

struct ibv_cq_ex *verbs_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    if (!verbs_command(context))
        return NULL;
    if (!attr->cqe || attr->cqe > EFA_COMPLETION_DEPTH)
        return verbs_refuse(EINVAL);
    uint32_t entries = power_of_two_above(attr->cqe);
    struct verbs_cq *cq = keep(sizeof *cq);
    cq->ibv.context = context;
    cq->ibv.cq_context = attr->cq_context;
    cq->ibv.cqe = (int)entries;
    cq->device =
        (struct efa_cq){verbs_end_of(context), ring_map(entries * sizeof(struct efa_completion)),
                        entries, .doorbell = CQ_UNRUNG};
    data_path_attach_cq(cq);
    return &cq->ibv;
}

static int fake_efadv_query_cq(struct verbs_cq *cq, void *attributes, uint32_t size)
{
    struct efa_cq_attributes own = {0, cq->device.ring, sizeof *cq->device.ring, cq->device.entries,
                                    &cq->device.doorbell};
    memcpy(attributes, &own, MIN(size, sizeof own));
    return 0;
}

static struct efa_cq_readers *fake_efadv_cq_from_ibv_cq_ex(struct verbs_cq *cq)
{
    return &cq->readers;
}

static int fake_ibv_destroy_cq(struct verbs_cq *cq)
{
    if (cq->users)
        return EBUSY;
    munmap(cq->device.ring, cq->device.entries * sizeof *cq->device.ring);
    return 0;
}

const struct sim_symbol cq_verbs[] = {
    {"efadv_create_cq", (void *)verbs_create_cq},
    VERB(efadv_cq_from_ibv_cq_ex),
    VERB(efadv_query_cq),
    VERB(ibv_destroy_cq),
    {NULL, NULL},
};
