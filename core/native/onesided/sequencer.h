/* One communicator's one-sided accesses to one peer, in order. Those that fit a record are ordered
 * by the connection. A larger one stays active until the target has finished it, and holds back
 * what must follow: overlapping accesses, signals, fences and flushes.
 *
 * A direct access holds back the same, and itself waits for records that it would overtake. What
 * has a signal waits among the direct accesses, so that later ones can go on meanwhile. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_SEQUENCER_H
#define RAILYARD_CORE_NATIVE_ONESIDED_SEQUENCER_H

#include "core/native/base/comm.h"
#include "core/native/base/remote.h"
#include "core/native/onesided/ordering.h"

enum {
    SEQUENCER_ACTIVE_MAX = 8,
    SEQUENCER_DIRECT_MAX = 256,
};

struct sequencer {
    struct chore chore;
    struct list of_comm;
    struct remote *remote;
    uint64_t comm;
    struct list queued;
    unsigned active_count;
    ry_request *active[SEQUENCER_ACTIVE_MAX];
    struct list direct; /* those without their `direct` wait to go as records */
    unsigned direct_count;
    bool some_for_records; /* among those, perhaps */
    uint64_t records, applied;
    struct unapplied unapplied;
    bool asking;       /* whether they are applied */
    ry_result failure; /* for the next flush */
};

/* NULL without memory, and reported. */
struct sequencer *sequencer_create(ry_comm *comm, int peer);

static inline struct sequencer *sequencer_of(ry_comm *comm, int peer)
{
    return comm->sequencers && comm->sequencers[peer] ? comm->sequencers[peer]
                                                      : sequencer_create(comm, peer);
}

void sequencers_free(ry_comm *comm);

/* By kind, for the requests that pass through one. */
extern const struct request_ops access_ops[];

/* Adds an unordered put to a record or to a direct write, with no request of its own, if nothing is
 * in its way. */
bool sequencer_put_at_once(struct sequencer *sequencer, const struct extent *source,
                           const struct access *access);

bool sequencer_take_reply(struct remote *remote, const void *body, size_t size);
bool sequencer_take_fault(struct remote *remote, const void *body, size_t size);
/* How many finished puts might still be lost with this rank. */
size_t puts_undelivered(struct remote *remote);
void sequencers_fail(struct remote *remote);

#endif
