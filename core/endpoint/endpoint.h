/* One open device, shared by all of its connections. Each transport's endpoint embeds this one.
 *
 * Every function of core/endpoint, and of `domain`, needs the endpoint locked, except
 * endpoint_open, endpoint_close and endpoint_shut_down. Calls that start work only queue it:
 * endpoint_submit or endpoint_progress hands it to the provider, and failing that the housekeeper
 * does within about 10 ms.
 *
 * Handlers and callbacks run with the lock held, on the thread that made progress, which may be
 * the housekeeper. They may queue work, but not submit, make progress, abort or close. */
#ifndef RAILYARD_CORE_ENDPOINT_ENDPOINT_H
#define RAILYARD_CORE_ENDPOINT_ENDPOINT_H

#include "core/base/fair_lock.h"
#include "core/base/pool.h"
#include "core/base/slots.h"
#include "core/endpoint/buffer.h"
#include "core/endpoint/control.h"
#include "core/endpoint/housekeeper.h"
#include "core/endpoint/lane.h"
#include "core/endpoint/network.h"
#include "core/endpoint/peer.h"
#include "core/fabric/domain.h"

#define TRANSFER_MAX ((size_t)1 << 31)

struct endpoint {
    struct fair_lock lock;
    const struct network *network;
    const struct transport *transport;
    uint64_t now; /* as of the last tick: the data path reads no clock */
    unsigned rail_count;
    size_t record_max; /* the largest record body; at least 8,000 */
    size_t stripe_max;
    size_t transfer_max; /* the largest transfer; 2 GiB unless the provider allows less */

    struct list pending;   /* connections with work to do or to retry, in order */
    struct list unhurried; /* the same, with work that can wait for the client's next call */
    struct list watched;   /* connections that a timer may concern */
    bool chores;           /* rx buffers to post again or lanes to fence */
    bool broken;           /* a completion queue is, for good */
    uint64_t broken_at;

    struct domain domain;
    struct buffers buffers;
    struct control control;
    struct lane inbound[RAILS_MAX], outbound[RAILS_MAX];
    struct slots connections, listeners, landings;
    struct pool stripes, flush_reads;
    struct peers peers;
    struct housekeeper housekeeper;
    uint64_t identity; /* tells this endpoint from an earlier one at the same address */
    char name[PEER_NAME_SIZE];
    unsigned connections_made;
    unsigned unflushable; /* NICs whose flush has not come back, as a mask */
};

int endpoint_open(const struct network *network, unsigned device, struct endpoint **endpoint,
                  struct cause *cause);
/* Lingers, for a bounded time, until peers have confirmed what closed connections sent, then
 * stops the housekeeper. For a process that exits with connections still open. */
void endpoint_shut_down(struct endpoint *endpoint);
/* Shuts down and frees. Listeners, connections and regions must be closed first. */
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
int endpoint_check(const struct endpoint *endpoint, struct cause *cause);

/* Posts what is queued, without reading completions. */
void endpoint_submit(struct endpoint *endpoint);
/* Submits, handles one batch of completions from each NIC, and submits what those queued.
 * Returns whether anything completed. */
bool endpoint_progress(struct endpoint *endpoint);

/* The same, for the housekeeper: runs the timers too, and does not count as the client's polling.
 */
bool endpoint_keep_house(struct endpoint *endpoint);

/* For a transport's constructor and destructor. A failed init leaves nothing behind. */
int endpoint_base_init(struct endpoint *endpoint, const struct network *network, unsigned device,
                       struct cause *cause);
void endpoint_base_destroy(struct endpoint *endpoint);

#endif
