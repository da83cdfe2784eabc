/* One open device, shared by all of its connections.
 *
 * Every function of core/endpoint, and of `domain`, needs the endpoint locked, except
 * endpoint_open, endpoint_close and endpoint_shut_down. Calls that start work only queue it:
 * endpoint_submit or endpoint_progress hands it to the provider, and failing that the progress
 * thread does within 20 ms.
 *
 * Handlers and callbacks run with the lock held, on the thread that made progress, which may be
 * the progress thread. They may queue work, but not submit, make progress, abort or close. */
#ifndef RAILYARD_CORE_ENDPOINT_ENDPOINT_H
#define RAILYARD_CORE_ENDPOINT_ENDPOINT_H

#include "core/base/fair_lock.h"
#include "core/base/pool.h"
#include "core/base/slots.h"
#include "core/endpoint/bulk/lane.h"
#include "core/endpoint/control/control.h"
#include "core/endpoint/network.h"
#include "core/endpoint/thread.h"
#include "core/fabric/domain.h"
#include "core/fabric/worker_plan.h"

#define TRANSFER_MAX ((size_t)1 << 31)

struct peers {
    void *by_identity; /* those whose session can take new connections */
    struct slots by_id;
    struct list all;
    struct list pending;      /* with work to do or to retry, in order */
    struct list unhurried;    /* with work that can wait for the client's next call */
    struct list watched;      /* that a timer may concern */
    struct list awaiting_ack; /* which they get with the next poll that finds nothing */
    uint64_t sessions_made;
};

/* What is known of one of our own rails, whichever the peer. */
struct rail_health {
    bool warned; /* that it has failed; later failures are logged quietly */
    /* The operation that was last found to have arrived: when that was, and when it had left. */
    uint64_t arrival_seen_at, arrival_posted_at;
};

struct endpoint {
    struct fair_lock lock;
    const struct network *network;
    const struct transport *transport;
    uint64_t now; /* as of the last tick: the data path reads no clock */
    uint64_t swept_at;
    unsigned rail_count;
    unsigned rails_up; /* those whose NIC works, as a mask */
    uint8_t era;       /* counts the times that a NIC has come back */
    size_t record_max; /* the largest record body; at least 8,000 */
    size_t stripe_max;
    size_t transfer_max; /* the largest transfer; 2 GiB unless the provider allows less */
    /* The client sets this if it keeps calling while it expects anything. Acknowledgements then
     * wait for a lull, so that one serves many frames or rides on a frame going back. */
    bool polls_while_expecting;
    uint32_t traffic_class; /* libfabric's, for bulk data; the client may set it at the start */

    bool chores; /* receives to post again, lanes to reset or NICs to give up */
    bool closing;
    bool broken; /* its last NIC has failed, for good */
    uint64_t broken_at;
    struct cause breakage;
    struct cause undelivered; /* empty unless messages were reported done in vain */

    struct domain domain;
    struct worker_plan workers;
    struct buffers buffers;
    struct control control;
    struct lane inbound[RAILS_MAX], outbound[RAILS_MAX];
    struct direct *direct; /* NULL unless the client has opened it */
    struct rail_health health[RAILS_MAX];
    struct slots connections, listeners, landings;
    struct pool stripes;
    struct peers peers;
    struct endpoint_thread thread;
    uint64_t identity; /* tells this endpoint from an earlier one at the same address */
    char name[PEER_NAME_SIZE];
    _Alignas(8) char transport_state[];
};

int endpoint_open(const struct network *network, unsigned device, struct endpoint **endpoint,
                  struct cause *cause);
/* Stops the progress thread, says goodbye to every peer, and waits while they acknowledge what is
 * left, but no longer than `patience` without progress. Only the first call waits. Nothing is
 * freed, so it suits a process that exits with connections open. -EHOSTUNREACH if messages that
 * were reported done could not be delivered, now or earlier; the log has had a warning. */
int endpoint_shut_down(struct endpoint *endpoint, uint64_t patience, struct cause *cause);
/* Shuts down, unless that is done, and frees. Listeners, connections and regions must be closed. */
void endpoint_close(struct endpoint *endpoint);

static inline void endpoint_lock(struct endpoint *endpoint)
{
    fair_lock_take(&endpoint->lock);
}

static inline void endpoint_unlock(struct endpoint *endpoint)
{
    fair_lock_release(&endpoint->lock);
}

/* An error once the endpoint can make no more connections. Whoever waits at a listener must ask. */
static inline int endpoint_check(const struct endpoint *endpoint, struct cause *cause)
{
    return endpoint->broken ? cause_set(cause, -EIO, "%s", endpoint->breakage.text) : 0;
}

/* Posts what is queued, without reading completions. */
void endpoint_submit(struct endpoint *endpoint);
/* Submits, handles one batch of completions from each NIC, and submits what those queued.
 * Returns whether anything completed. */
bool endpoint_progress(struct endpoint *endpoint);
/* The same, for the progress thread: runs the timers too, and does not count as the client's. */
bool endpoint_tend(struct endpoint *endpoint);

static inline void endpoint_note_arrival(struct endpoint *endpoint, unsigned rail,
                                         uint64_t posted_at)
{
    endpoint->health[rail].arrival_seen_at = endpoint->now;
    endpoint->health[rail].arrival_posted_at = posted_at;
}

#endif
