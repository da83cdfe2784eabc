/* What a case can learn of a rank's use of the NICs. */
#ifndef RAILYARD_SIM_NIC_COUNTERS_H
#define RAILYARD_SIM_NIC_COUNTERS_H

#include "sim/platform/platform.h"

#include <stdint.h>

struct nic_counters {
    uint64_t calls;                        /* of every kind */
    uint64_t empty_polls;                  /* those among them that read a CQ and found nothing */
    uint64_t refusals;                     /* those that posted and got -FI_EAGAIN */
    uint64_t messages;                     /* sends, writes and reads accepted */
    uint64_t errors;                       /* error completions queued */
    uint64_t nic_bytes[PLATFORM_MAX_NICS]; /* their payload, by the NIC's index on the host */
    uint64_t largest_immediate_bytes;      /* of a verbs write with immediate */

    uint64_t registrations; /* ever made */
    uint64_t live_registrations;
    uint64_t last_registered_bytes, largest_registered_bytes;
    uint64_t largest_pool_bytes; /* that the real provider would register for one queue */

    uint64_t posted_receives; /* held by the provider now */
    uint64_t peak_posted_receives;
    uint64_t live_endpoints;
    uint64_t live_addresses; /* in address vectors */
    uint64_t live_objects;   /* fabrics, domains, queues, vectors, endpoints and registrations */
};

extern struct nic_counters *counters_by_rank __attribute__((visibility("hidden")));

static inline struct nic_counters *counters_of(int rank)
{
    return &counters_by_rank[rank];
}

void counters_start(void);
/* False if no counter has that name. */
bool counter_named(int rank, const char *name, uint64_t *value);
/* Reports them, summed over the ranks. */
void counters_report(void);

#endif
