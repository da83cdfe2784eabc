/* Completion queues. Reading one is also what drives manual progress. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_CQ_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_CQ_H

#include "sim/provider/objects/context.h"
#include "sim/provider/objects/domain.h"

/* A cause of an error completion. All are static, and their text is also the entry's err_data. */
struct failure {
    int error;
    const char *text;
};

extern const struct failure nic_gone_failure;

struct completion {
    struct fake_endpoint *endpoint;
    const struct fake_endpoint *source; /* of what was received */
    struct context context;
    uint64_t flags;
    size_t length, excess;
    void *start; /* within a multi-receive buffer */
    uint64_t data, tag;
    const struct failure *failure;
    bool hidden;    /* frees its place in the transmit queue, and is not shown */
    bool announced; /* fi_cq_readerr has been told to come back for it */
};

enum {
    ERROR_DATA_MAX = 128
};

struct cq {
    struct fid_cq fid;
    struct object object;
    struct fake_domain *domain;
    struct exclusion *exclusion, own_exclusion;
    size_t entry_size;
    uint64_t reads;
    size_t limit; /* the hardware's */
    bool can_wait, signalled, overrun;
    bool holds_orphans; /* of a closed endpoint, which cannot be still on their way */
    bool has_flushed;   /* since its NIC has gone */
    bool withheld;      /* the last read was told nothing was there */
    struct completion *ring;
    size_t capacity, head, count;
    char error_data[ERROR_DATA_MAX];
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
            void *context);
void cq_push(struct cq *cq, const struct completion *completion);
/* Drops the unread completions of an endpoint that has closed. */
void cq_discard(struct cq *cq, const struct fake_endpoint *endpoint);

#endif
