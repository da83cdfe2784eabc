/* Examines each host in a live rank, since that loads libraries which may crash or hang. */
#ifndef RAILYARD_DOCTOR_DOCTOR_H
#define RAILYARD_DOCTOR_DOCTOR_H

#include "harness/plugin.h"
#include "harness/world.h"

enum finding_level {
    FINDING_OK,
    FINDING_WARNING,
    FINDING_FAILURE
};

struct doctor_finding {
    enum finding_level level;
    int task;      /* -1 for what concerns the cluster as a whole */
    bool compared; /* every host should have the same text */
    char host[HOST_NAME_MAX + 1];
    char topic[24];
    char text[768];
    char fix[512];
};

struct checkup {
    struct doctor_finding *findings; /* to be freed */
    size_t count;
    int tasks;
};

/* `plugin` is the one that the user means to run; NULL for whichever NCCL finds, or else ours.
 * `nccl` is NULL for the libnccl.so.2 on the library path. */
bool doctor_examine(const struct world_options *world, const char *plugin, const char *nccl,
                    struct checkup *diagnosis, struct error *error);

/* Adds a finding for each compared topic on which the hosts differ. False when out of memory. */
bool doctor_compare_hosts(struct checkup *diagnosis);
bool diagnosis_add(struct checkup *diagnosis, const struct doctor_finding *finding);

#endif
