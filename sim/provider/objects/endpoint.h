/* Endpoints, and the link that each keeps for every peer it has met. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_ENDPOINT_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_ENDPOINT_H

#include "sim/nic/packet.h"
#include "sim/provider/objects/address.h"
#include "sim/provider/objects/cq.h"

struct peer_link;
struct fake_operation;
struct packet;

TAILQ_HEAD(operation_list, fake_operation);
TAILQ_HEAD(packet_list, packet);

/* How operations cross the network: as EFA's datagrams, or in TCP's streams. */
struct carrier {
    struct nic_protocol protocol;
    /* False means -FI_EAGAIN. */
    bool (*admit)(struct peer_link *link, bool is_rma);
    void (*start)(struct fake_operation *operation);
    /* The work that only happens in a client's call. */
    void (*progress)(struct fake_endpoint *endpoint);
    /* A receive has been posted for a message that was waiting. */
    void (*matched)(struct fake_operation *operation);
    /* A receive has been posted. May be null. */
    void (*receive_posted)(struct fake_endpoint *endpoint);
    /* The endpoint has been closed, or its process has ended. */
    void (*died)(struct fake_endpoint *endpoint);
    /* All that is outstanding comes back as errors. */
    void (*nic_gone)(struct fake_endpoint *endpoint);
};

extern const struct carrier efa_carrier, tcp_carrier;

/* The kernels' part of one direction of a stream. */
struct tcp_socket {
    uint32_t session; /* of what was last written, and so of the next four */
    struct packet_list unsent;
    size_t received, read; /* bytes that lie in the receiver's buffer, and that it has taken */
    struct sim_timer orphan_timer;
    size_t at_nic;
    uint32_t reset;   /* the session that the peer has reset */
    uint32_t cut;     /* the session that was cut short, */
    size_t surviving; /* and how many more of its bytes can be read */
};

struct peer_link {
    struct fake_endpoint *from, *to;
    struct peer_link *back;
    struct nic_path path;
    struct operation_list waiting; /* for a handshake, or for room in the socket */
    STAILQ_ENTRY(peer_link) of_endpoint;
    union {
        struct {
            bool hello_sent, greeted, answered;
            uint64_t sends, first_missing; /* on efa: their numbers; 0 while none is missing */
            uint64_t last_arrived;
            bool gap, gap_is_silent; /* an ordered send is missing, so no later one can match */
            unsigned unbuffered;     /* packets for which the receiver was not ready */
            sim_time backoff_until;
        } datagram;
        struct {
            bool up, stuck;
            uint32_t session; /* 0 when there is no connection */
            struct tcp_socket socket;
            size_t unread;
            struct packet_list arrived;
            struct fake_operation *incoming; /* the one being read */
            unsigned saved;
            bool stalled, placing, due;
            TAILQ_ENTRY(peer_link) due_entry;
        } stream;
    };
};

struct fake_endpoint {
    struct fid_ep fid;
    struct object object;
    struct fake_domain *domain;
    const struct fake_profile *profile;
    const struct carrier *carrier;
    uint64_t id;
    struct endpoint_name address;
    bool enabled;
    uint64_t reads_before_enabled; /* of its receive queue */
    bool alive;                    /* neither closed nor in a process that has ended */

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

    bool was_refused; /* its last transmit, for want of room or of a connection */
    size_t transmit_depth, transmit_used;
    size_t receive_depth, receive_used;
    struct operation_list outstanding;
    /* Untagged, then tagged. */
    TAILQ_HEAD(receive_list, fake_receive) posted[2];
    struct operation_list unexpected[2];

    struct map link_index;
    STAILQ_HEAD(, peer_link) links;
    struct packet_list inbox; /* until the client next calls */
    size_t inbox_count;
    bool awaits_call;
    TAILQ_ENTRY(fake_endpoint) awaiting_entry;

    struct {
        struct operation_list outbox;
        size_t bytes_at_nic;
        unsigned ungreeted; /* operations that wait for handshakes */
        struct packet_list starved;
        struct sim_timer retry;
    } datagram;
    TAILQ_HEAD(, peer_link) due_links; /* streams with work to resume */
};

int fake_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
                       void *context);
/* Not yet alive. */
struct fake_endpoint *endpoint_new(struct fake_domain *domain, struct endpoint_name address);
/* Never null: an address that nobody has stands for an endpoint that is dead. */
struct fake_endpoint *endpoint_find(struct fake_domain *domain, struct endpoint_name address);
bool endpoint_is_alive(uint64_t id);
void endpoint_copy_name(const struct fake_endpoint *endpoint, void *name, size_t *size);
struct peer_link *endpoint_link(struct fake_endpoint *from, struct fake_endpoint *to);
/* Drops all that is outstanding, with no completions. */
void endpoint_die(struct fake_endpoint *endpoint);

/* Keeps the packet, if any, until the client's next call. */
void endpoint_defer(struct fake_endpoint *endpoint, struct packet *packet);
struct packet *endpoint_next_deferred(struct fake_endpoint *endpoint);
void endpoint_stop_awaiting(struct fake_endpoint *endpoint);
/* Of the endpoints bound to the queue; on tcp, of the whole domain. */
void endpoints_progress(struct fake_domain *domain, const struct cq *cq);

extern struct fi_ops_ep endpoint_option_ops;
extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;

#endif
