/* The control port of each rail. These ports touch only our own buffers, so no abort closes them.
 */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_H

#include "core/base/pool.h"
#include "core/endpoint/rx_pool.h"

struct peer;

enum {
    REPLIES_MAX = 128
};

struct reply {
    struct destination *to;
    struct buffer *frame;
};

struct control_rail {
    struct port port;
    struct rx_pool rx;
    struct destination *self; /* for flushes */
    size_t sends;             /* not yet complete */
    unsigned reply_count;
    struct reply replies[REPLIES_MAX]; /* that the provider has refused so far */
};

struct control {
    size_t frame_max;
    size_t inject_max;
    struct pool sends;
    struct control_rail rails[RAILS_MAX];
};

size_t control_frame_max(const struct provider *provider);

int control_open(struct endpoint *endpoint, struct cause *cause);
void control_close(struct endpoint *endpoint);
/* Makes the endpoint look dead to its peers. Sends fail from then on. */
void control_stop(struct endpoint *endpoint);

/* Holds the frame until the provider has done with it. A failure, now or later, is reported to the
 * peer's record of that rail. */
int control_send(struct endpoint *endpoint, struct peer *peer, unsigned rail, struct buffer *frame);
/* The same for a ping, whose fate is always learnt: it is never injected. */
int control_send_ping(struct endpoint *endpoint, struct peer *peer, unsigned rail,
                      struct buffer *frame);
/* Answers somebody who need not be a peer, without promise: whoever asked will ask again. */
void control_reply(struct endpoint *endpoint, unsigned rail, const struct address *to,
                   const void *frame, size_t size);
void control_retry_replies(struct endpoint *endpoint);

#endif
