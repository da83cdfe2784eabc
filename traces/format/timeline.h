/* Streams a timeline that Perfetto opens: a process for each rank, with named tracks. */
#ifndef RAILYARD_TRACES_FORMAT_TIMELINE_H
#define RAILYARD_TRACES_FORMAT_TIMELINE_H

#include "common/error.h"

#include <stdint.h>

struct timeline;

struct timeline_span {
    int64_t rank;
    const char *track; /* "collectives", "rail 0", ...; overlapping spans get lanes of their own */
    const char *name;
    int64_t start_ns;
    int64_t duration_ns; /* negative for an instant */
    int64_t bytes;       /* negative if there is none, as for peer */
    int64_t peer;
};

/* Nothing appears at the path before timeline_commit. NULL on failure. */
struct timeline *timeline_open(const char *path, struct error *error);
/* Optional: puts the host in the rank's title. */
void timeline_name_rank(struct timeline *timeline, int64_t rank, const char *host);
/* In any order. */
void timeline_add(struct timeline *timeline, const struct timeline_span *span);
/* Both free the timeline. */
bool timeline_commit(struct timeline *timeline, struct error *error);
void timeline_discard(struct timeline *timeline);

#endif
