/* A TCP socket, as the kernel keeps it. Functions that return an int give 0 or an errno value. */
#ifndef RAILYARD_SIM_SOCKETS_STREAM_H
#define RAILYARD_SIM_SOCKETS_STREAM_H

#include "sim/nic/packet.h"

#include <netinet/in.h>

enum stream_state {
    STREAM_FRESH,
    STREAM_LISTENING,
    STREAM_CONNECTING,
    STREAM_CONNECTED,
    STREAM_BROKEN,
};

struct stream {
    enum stream_state state;
    struct fault_site site;
    struct sockaddr_in address, peer_address;
    bool bound, announced; /* connect has told of its success */
    bool sent_end, got_end, closed;
    int error;        /* told once */
    uint64_t changes; /* for edge-triggered waits */

    struct stream *peer;
    struct nic_path path;
    size_t unread; /* of the bytes that it has sent */
    STAILQ_HEAD(, segment) received;
    size_t received_bytes;
    STAILQ_HEAD(, stream) backlog;
    STAILQ_ENTRY(stream) in_backlog;

    /* The descriptor's own. */
    int descriptors;
    bool nonblocking;
    sim_time send_timeout, receive_timeout; /* 0 for none */
};

struct stream *stream_open(int rank);
void stream_close(struct stream *stream);
int stream_bind(struct stream *stream, struct sockaddr_in address);
int stream_listen(struct stream *stream);
/* Null if nobody waits. */
struct stream *stream_accept(struct stream *listener);
void stream_connect(struct stream *stream, struct sockaddr_in address);
void stream_shut_down(struct stream *stream, bool reading, bool writing);

size_t stream_room(const struct stream *stream);
/* At most the room. */
void stream_write(struct stream *stream, const char *bytes, size_t size);
/* Takes up to `size` of the bytes that have arrived; with `peek`, copies those after `skip`. */
size_t stream_read(struct stream *stream, char *bytes, size_t size, bool peek, size_t skip);
unsigned stream_readiness(const struct stream *stream);

/* descriptors.c */
struct stream *stream_of(int descriptor);
/* A new descriptor for it, or -1 with errno set. `flags` are SOCK_NONBLOCK and SOCK_CLOEXEC. */
int stream_attach(struct stream *stream, int flags);

#endif
