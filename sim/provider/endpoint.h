/* Endpoints, and the link that each keeps for every peer it has met. */
#ifndef RAILYARD_SIM_PROVIDER_ENDPOINT_H
#define RAILYARD_SIM_PROVIDER_ENDPOINT_H

#include "sim/provider/address.h"
#include "sim/provider/cq.h"

struct link;
struct operation;
struct packet;

TAILQ_HEAD(operation_list, operation);
TAILQ_HEAD(packet_list, packet);

/* How operations cross the network: as EFA's datagrams, or in TCP's streams. */
struct carrier {
    /* False means -FI_EAGAIN. */
    bool (*admit)(struct link *link, bool is_rma);
    void (*start)(struct operation *operation);
    /* The NIC or kernel has a packet; the client need not be in a call. */
    void (*arrived)(struct packet *packet);
    /* A dead rail took it. */
    void (*lost)(struct packet *packet, bool silently);
    /* The work that only happens in a client's call. */
    void (*progress)(struct endpoint *endpoint);
    /* A receive has been posted for a message that was waiting. */
    void (*matched)(struct operation *operation);
    /* A receive has been posted. May be null. */
    void (*receive_posted)(struct endpoint *endpoint);
    /* The endpoint has been closed, or its process has ended. */
    void (*died)(struct endpoint *endpoint);
    bool resends; /* what a silent rail swallowed arrives when the rail returns */
};

extern const struct carrier efa_carrier, tcp_carrier;

struct link {
    struct endpoint *from, *to;
    struct link *back;
    sim_time last_due;             /* of the packets that must stay in order */
    struct operation_list waiting; /* for a handshake, or for room in the socket */
    STAILQ_ENTRY(link) of_endpoint;
    union {
        struct {
            bool hello_sent, greeted, answered;
            bool gap, gap_is_silent; /* an ordered send is missing, so no later one can match */
            unsigned unbuffered;     /* packets for which the receiver was not ready */
            sim_time backoff_until;
        } datagram;
        struct {
            bool up, stuck;
            uint32_t session; /* 0 when there is no connection */
            uint32_t aborted; /* the session that was cut short, */
            size_t surviving; /* and how many more of its bytes can be read */
            size_t unread;
            struct packet_list arrived;
            struct operation *incoming; /* the one being read */
            unsigned saved;
            bool stalled, placing, due;
            TAILQ_ENTRY(link) due_entry;
        } stream;
    };
};

struct endpoint {
    struct fid_ep fid;
    struct object object;
    struct domain *domain;
    const struct profile *profile;
    const struct carrier *carrier;
    uint64_t id;
    struct address address;
    bool enabled;
    bool alive; /* neither closed nor in a process that has ended */

    struct av *av;
    struct cq *transmit_cq, *receive_cq;
    struct exclusion *transmit_exclusion, *receive_exclusion;
    uint64_t caps, mode;
    uint64_t transmit_flags, receive_flags; /* for calls that take none */
    bool transmit_selective, receive_selective;
    bool sends_in_order;

    struct limits limits;
    size_t rnr_retries, least_multi_receive;
    bool writes_by_block, sends_by_block; /* the 128-byte options */
    bool homogeneous, writes_consume_receives, device_rdma;

    size_t transmit_depth, transmit_used;
    size_t receive_depth, receive_used;
    struct operation_list outstanding;
    /* Untagged, then tagged. */
    TAILQ_HEAD(receive_list, receive) posted[2];
    struct operation_list unexpected[2];

    struct map link_index;
    STAILQ_HEAD(, link) links;
    struct packet_list inbox; /* until the client next calls */
    size_t inbox_count;
    bool awaits_call;
    TAILQ_ENTRY(endpoint) awaiting_entry;

    struct {
        struct operation_list outbox;
        size_t bytes_at_nic;
        unsigned ungreeted; /* operations that wait for handshakes */
        struct packet_list starved;
        struct sim_timer retry;
    } datagram;
    TAILQ_HEAD(, link) due_links; /* streams with work to resume */
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
                  void *context);
/* Never null: an address that nobody has stands for an endpoint that is dead. */
struct endpoint *endpoint_find(struct domain *domain, struct address address);
bool endpoint_is_alive(uint64_t id);
void endpoint_copy_name(const struct endpoint *endpoint, void *name, size_t *size);
struct link *endpoint_link(struct endpoint *from, struct endpoint *to);
/* Drops all that is outstanding, with no completions. */
void endpoint_die(struct endpoint *endpoint);

/* Keeps the packet, if any, until the client's next call. */
void endpoint_defer(struct endpoint *endpoint, struct packet *packet);
struct packet *endpoint_next_deferred(struct endpoint *endpoint);
/* Of the endpoints bound to the queue; on tcp, of the whole domain. */
void endpoints_progress(struct domain *domain, const struct cq *cq);

extern struct fi_ops_ep endpoint_option_ops;
extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;

#endif
