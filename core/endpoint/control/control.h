/* The ports that carry frames. They touch only our own buffers, so no abort closes them. */
#ifndef RAILYARD_CORE_ENDPOINT_CONTROL_CONTROL_H
#define RAILYARD_CORE_ENDPOINT_CONTROL_CONTROL_H

#include "core/base/pool.h"
#include "core/endpoint/control/rx_port.h"

struct peer;

struct control_port {
    struct rx_port rx;
    struct list sends; /* not yet complete */
    size_t send_count;
    uint64_t refusing_since; /* 0 if it took the last post */
    bool blocked;            /* towards some destination */
};

struct control_rail {
    struct control_port main; /* its address is the rail's */
    /* Lost datagrams can fill a port's queue for good, and on efa and cxi one blocks all later
     * ones to its peer. The main port must keep its address, so frames then leave by this one,
     * which is replaced whenever the same befalls it. */
    struct control_port spare;
    unsigned renewals; /* in a row */
    uint64_t renew_from;
    struct control_port will; /* see will.h */
};

struct control {
    size_t frame_max;
    size_t inject_max;
    bool arrives_on_completion; /* a completed send lies in the peer's memory */
    bool over_sockets;          /* a completed send lies in a kernel's buffer */
    size_t will_room;           /* 0 where the provider can keep no will */
    unsigned testators;         /* peers for whose will a receive is kept */
    rx_handler *received;
    struct pool sends;
    struct control_rail rails[RAILS_MAX];
};

enum send_manner {
    SEND_CHEAPLY, /* injected if it is small */
    SEND_WATCHED, /* its fate is learnt */
    SEND_PING,
};

size_t control_frame_max(const struct provider *provider);

void control_init(struct endpoint *endpoint, rx_handler *received);
/* Every rail must be closed. */
void control_destroy(struct endpoint *endpoint);
int control_open_rail(struct endpoint *endpoint, unsigned rail, struct cause *cause);
/* The rail's NIC must not be polled afterwards. Peers hold no address of it. */
void control_close_rail(struct endpoint *endpoint, unsigned rail);
/* Makes the endpoint look dead to its peers. Sends fail from then on. */
void control_stop(struct endpoint *endpoint);
/* Returns an error if the rail can no longer receive. */
int control_tick(struct endpoint *endpoint, unsigned rail);

/* Holds the frame until the provider has done with it, and then sets its `completed` unless it
 * failed. A failure, now or later, is noted in the peer's path. */
int control_send(struct peer *peer, unsigned rail, struct buffer *frame, enum send_manner manner);
/* The same by any port, for no peer in particular. */
int control_post(struct control_port *port, struct destination *to, struct buffer *frame);
/* Answers a stranger, without promise: whoever asked will ask again. */
void control_reply(struct endpoint *endpoint, unsigned rail, const struct address *to,
                   const void *frame, size_t size);

#endif
