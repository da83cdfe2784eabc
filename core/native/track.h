/* One communicator's one-sided accesses to one peer, in order. Those that fit a record are ordered
 * by the connection. A larger one stays active until the target has finished it, and holds back
 * what must follow: overlapping accesses, signals, fences and flushes. */
#ifndef RAILYARD_CORE_NATIVE_TRACK_H
#define RAILYARD_CORE_NATIVE_TRACK_H

#include "core/native/remote.h"
#include "core/native/request.h"

enum {
    TRACK_ACTIVE_MAX = 8
};

struct track {
    struct chore chore;
    struct list of_comm;
    struct remote *remote;
    uint64_t comm;
    struct list queued;
    unsigned active_count;
    ry_request *active[TRACK_ACTIVE_MAX];
    uint64_t accesses, flushed;
    ry_result failure; /* for the next flush */
};

/* NULL without memory, and reported. */
struct track *track_of(ry_comm *comm, int peer);
void tracks_free(ry_comm *comm);

void track_start(ry_request *request);
/* The request has finished. */
void track_forget(const ry_request *request);
/* Queues an unordered put in a record, with no request, if nothing is in its way. */
bool track_put_at_once(struct track *track, const struct extent *source,
                       const struct access *access);

bool track_take_reply(struct remote *remote, const void *body, size_t size);
bool track_take_fault(struct remote *remote, const void *body, size_t size);
void tracks_fail(struct remote *remote);

#endif
