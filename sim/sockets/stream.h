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

struct socket_stream {
    enum stream_state state;
    struct fault_site site;
    struct sockaddr_in address, peer_address;
    bool bound, announced; /* connect has told of its success */
    bool sent_end, got_end, closed;
    int error;        /* told once */
    uint64_t changes; /* for edge-triggered waits */

    struct socket_stream *peer;
    struct nic_path path;
    size_t unread; /* of the bytes that it has sent */
    STAILQ_HEAD(, segment) received;
    size_t received_bytes;
    STAILQ_HEAD(, socket_stream) backlog;
    STAILQ_ENTRY(socket_stream) in_backlog;

    /* The descriptor's own. */
    int descriptors;
    bool nonblocking;
    sim_time send_timeout, receive_timeout; /* 0 for none */
};

struct socket_stream *stream_open(int rank);
void stream_close(struct socket_stream *stream);
int stream_bind(struct socket_stream *stream, struct sockaddr_in address);
int stream_listen(struct socket_stream *stream);
/* Null if nobody waits. */
struct socket_stream *stream_accept(struct socket_stream *listener);
void stream_connect(struct socket_stream *stream, struct sockaddr_in address);
void stream_shut_down(struct socket_stream *stream, bool reading, bool writing);

size_t stream_room(const struct socket_stream *stream);
/* At most the room. */
void stream_write(struct socket_stream *stream, const char *bytes, size_t size);
/* Takes up to `size` of the bytes that have arrived; with `peek`, copies those after `skip`. */
size_t stream_read(struct socket_stream *stream, char *bytes, size_t size, bool peek, size_t skip);
unsigned stream_readiness(const struct socket_stream *stream);

/* descriptors.c */
struct socket_stream *stream_of(int descriptor);
/* A new descriptor for it, or -1 with errno set. `flags` are SOCK_NONBLOCK and SOCK_CLOEXEC. */
int stream_attach(struct socket_stream *stream, int flags);

#endif
