/* The socket calls: their waits, their errors, and what faults do to them. */
#include "common/random.h"
#include "sim/engine/thread.h"
#include "sim/sockets/local.h"
#include "sim/sockets/sockets.h"
#include "sim/sockets/stream.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define CALL_COST SIM_US /* a guess */

enum {
    RECEIVE_QUEUES = 32 /* over which a NIC spreads connections, each with its processor */
};

static int result_of(int error)
{
    errno = error ? error : errno;
    return error ? -1 : 0;
}

/* Beside libfabric, `call=` means its calls. */
static const struct fault *struck(enum fault_kind kind, struct fault_site site,
                                  enum fault_call call)
{
    return sim_config()->interface == SIM_LIBFABRIC ? NULL : fault_hit(kind, site, call);
}

static bool fails(enum fault_call call)
{
    sim_spend(CALL_COST);
    return struck(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, call);
}

static int take_error(struct socket_stream *stream)
{
    int error = stream->error;
    stream->error = 0;
    return error;
}

/* 0 once the stream has one of those events, or why the call must return without. */
static int await(struct socket_stream *stream, unsigned events, int flags, const char *call)
{
    sim_time timeout = events & POLLIN ? stream->receive_timeout : stream->send_timeout;
    sim_time deadline = sim_now() + timeout;
    while (!(stream_readiness(stream) & events)) {
        if (stream->nonblocking || flags & MSG_DONTWAIT || (timeout && sim_now() >= deadline)) {
            sim_idle();
            return EAGAIN;
        }
        if (descriptors_wait(call, timeout ? deadline - sim_now() : SIM_FOREVER) == EINTR)
            return EINTR;
    }
    return 0;
}

static int read_address(const struct sockaddr *from, socklen_t size, struct sockaddr_in *to)
{
    if (size < sizeof *to)
        return EINVAL;
    memcpy(to, from, sizeof *to);
    return to->sin_family == AF_INET ? 0 : EAFNOSUPPORT;
}

static void write_value(const void *value, size_t size, void *to, socklen_t *room)
{
    if (!to)
        return;
    memcpy(to, value, MIN(size, *room));
    *room = size;
}

static int fake_socket(int family, int type, int protocol)
{
    bool is_tcp = (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
                  (!protocol || protocol == IPPROTO_TCP);
    if (family == AF_UNIX && (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_DGRAM)
        return local_socket_open(type);
    if (family == AF_UNIX || family == AF_NETLINK || (family == AF_INET && !is_tcp))
        sim_fail(SIM_UNSUPPORTED, "it calls socket for something other than TCP");
    if (family != AF_INET)
        return result_of(EAFNOSUPPORT);
    return fails(FAULT_CALL_ENDPOINT) ? result_of(EMFILE)
                                      : stream_attach(stream_open(sim_rank()), type);
}

static int fake_bind(int descriptor, const struct sockaddr *address, socklen_t size)
{
    struct socket_stream *stream = stream_of(descriptor);
    struct sockaddr_in own;
    if (!stream)
        return is_local_socket(descriptor) ? local_socket_bind(descriptor, address, size)
                                           : bind(descriptor, address, size);
    int error = fails(FAULT_CALL_BIND) ? EADDRINUSE : read_address(address, size, &own);
    return result_of(error ? error : stream_bind(stream, own));
}

static int fake_listen(int descriptor, int backlog)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return listen(descriptor, backlog);
    return result_of(fails(FAULT_CALL_ENABLE) ? EADDRINUSE : stream_listen(stream));
}

static int fake_accept4(int descriptor, struct sockaddr *address, socklen_t *size, int flags)
{
    struct socket_stream *listener = stream_of(descriptor), *stream = NULL;
    if (!listener)
        return accept4(descriptor, address, size, flags);
    while (!stream) {
        int error =
            listener->state == STREAM_LISTENING ? await(listener, POLLIN, 0, "accept") : EINVAL;
        if (error || fails(FAULT_CALL_ENDPOINT))
            return result_of(error ? error : EMFILE);
        stream = stream_accept(listener);
    }
    write_value(&stream->peer_address, sizeof stream->peer_address, address, size);
    return stream_attach(stream, flags);
}

static int fake_accept(int descriptor, struct sockaddr *address, socklen_t *size)
{
    return fake_accept4(descriptor, address, size, 0);
}

static int fake_connect(int descriptor, const struct sockaddr *address, socklen_t size)
{
    struct socket_stream *stream = stream_of(descriptor);
    struct sockaddr_in peer;
    if (!stream)
        return connect(descriptor, address, size);
    if (stream->announced || stream->state == STREAM_LISTENING)
        return result_of(EISCONN);
    bool first = stream->state == STREAM_FRESH;
    if (first) {
        int error = fails(FAULT_CALL_AV_INSERT) ? ENETUNREACH : read_address(address, size, &peer);
        if (error)
            return result_of(error);
        stream_connect(stream, peer);
    }
    int error = stream->state != STREAM_CONNECTING ? 0
                : first && stream->nonblocking     ? EAGAIN
                                                   : await(stream, POLLOUT, 0, "connect");
    if (error)
        return result_of(error != EAGAIN ? error : first ? EINPROGRESS : EALREADY);
    stream->announced = stream->peer;
    if (stream->peer)
        return 0;
    /* Linux lets a socket whose connect has failed try again. */
    stream->state = STREAM_FRESH;
    return result_of(take_error(stream) ?: ECONNABORTED);
}

static int fake_shutdown(int descriptor, int how)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return shutdown(descriptor, how);
    if (stream->state == STREAM_FRESH || stream->state == STREAM_BROKEN)
        return result_of(ENOTCONN);
    stream_shut_down(stream, how != SHUT_WR, how != SHUT_RD);
    return 0;
}

static int fake_getsockname(int descriptor, struct sockaddr *address, socklen_t *size)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return getsockname(descriptor, address, size);
    if (fails(FAULT_CALL_GETNAME))
        return result_of(ENOBUFS);
    write_value(&stream->address, sizeof stream->address, address, size);
    return 0;
}

static int fake_getpeername(int descriptor, struct sockaddr *address, socklen_t *size)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return getpeername(descriptor, address, size);
    if (stream->state != STREAM_CONNECTED)
        return result_of(ENOTCONN);
    write_value(&stream->peer_address, sizeof stream->peer_address, address, size);
    return 0;
}

/* Most options tune what the simulator does not model. */
static int fake_setsockopt(int descriptor, int level, int name, const void *value, socklen_t size)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return setsockopt(descriptor, level, name, value, size);
    if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO)) {
        const struct timeval *time = value;
        *(name == SO_RCVTIMEO ? &stream->receive_timeout : &stream->send_timeout) =
            time->tv_sec * SIM_SECOND + time->tv_usec * SIM_US;
    }
    return result_of(level == SOL_SOCKET && name == SO_ZEROCOPY ? ENOPROTOOPT : 0);
}

static int fake_getsockopt(int descriptor, int level, int name, void *value, socklen_t *size)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return getsockopt(descriptor, level, name, value, size);
    int answer = 0;
    uint64_t ports = (uint64_t)stream->address.sin_port << 16 | stream->peer_address.sin_port;
    if (level == SOL_SOCKET && name == SO_ERROR)
        answer = take_error(stream);
    else if (level == SOL_SOCKET && name == SO_TYPE)
        answer = SOCK_STREAM;
    else if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF))
        answer = (int)(stream_room(stream) + stream->unread);
    else if (level == SOL_SOCKET && name == SO_INCOMING_CPU)
        answer = (int)(random_scramble(ports << 16 | stream->site.rank) % RECEIVE_QUEUES);
    else
        return result_of(ENOPROTOOPT);
    write_value(&answer, sizeof answer, value, size);
    return 0;
}

static size_t shortened(const struct socket_stream *stream, size_t size)
{
    const struct fault *fault = size > 1 ? fault_hit(FAULT_SHORT, stream->site, 0) : NULL;
    return fault ? 1 + fault_random(fault, size - 1) : size;
}

static int send_error(struct socket_stream *stream, int flags)
{
    if (stream->state == STREAM_CONNECTED && !stream->sent_end)
        return struck(FAULT_FAIL, stream->site, FAULT_CALL_SEND) ? ENOMEM : 0;
    int error = take_error(stream) ?: EPIPE;
    if (error == EPIPE && !(flags & MSG_NOSIGNAL))
        sim_misuse(sim_rank(), "send: without MSG_NOSIGNAL, a lost peer raises SIGPIPE, which ends "
                               "the host's process (send(2))");
    return error;
}

ssize_t socket_send(int descriptor, const void *bytes, size_t size, int flags)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return send(descriptor, bytes, size, flags);
    bool blocks = !stream->nonblocking && !(flags & MSG_DONTWAIT);
    if (!blocks && struck(FAULT_EAGAIN, stream->site, FAULT_CALL_SEND)) {
        sim_spend(CALL_COST);
        return result_of(EAGAIN);
    }
    size_t done = 0;
    do {
        int error = stream->state == STREAM_LISTENING ? 0 : await(stream, POLLOUT, flags, "send");
        if (!error && done && stream->state != STREAM_CONNECTED)
            break;
        if (error || (error = send_error(stream, flags)))
            return done ? (ssize_t)done : result_of(error);
        size_t part = MIN(size - done, stream_room(stream));
        part = blocks ? part : shortened(stream, part);
        if (part)
            stream_write(stream, (const char *)bytes + done, part);
        done += part;
    } while (blocks && done < size);
    sim_wake(sim_rank());
    sim_spend(CALL_COST);
    return (ssize_t)done;
}

static ssize_t receive(struct socket_stream *stream, char *bytes, size_t size, int flags,
                       size_t skip)
{
    if (stream->state == STREAM_FRESH || stream->state == STREAM_LISTENING)
        return result_of(ENOTCONN);
    if (flags & MSG_ERRQUEUE)
        return result_of(EAGAIN);
    size_t done = 0;
    do {
        int error = await(stream, POLLIN, flags, "recv");
        if (!error && !stream->received_bytes) {
            sim_idle();
            return done || stream->got_end ? (ssize_t)done : result_of(take_error(stream));
        }
        if (!error && !done && struck(FAULT_FAIL, stream->site, FAULT_CALL_RECV))
            error = ENOMEM;
        if (error)
            return done ? (ssize_t)done : result_of(error);
        size_t part = shortened(stream, MIN(size - done, stream->received_bytes));
        done += stream_read(stream, bytes + done, part, flags & MSG_PEEK, skip);
    } while ((flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && done < size);
    sim_wake(sim_rank());
    sim_spend(CALL_COST);
    return (ssize_t)done;
}

ssize_t socket_recv(int descriptor, void *bytes, size_t size, int flags)
{
    struct socket_stream *stream = stream_of(descriptor);
    return stream ? receive(stream, bytes, size, flags, 0) : recv(descriptor, bytes, size, flags);
}

static ssize_t fake___recv_chk(int descriptor, void *bytes, size_t size, size_t room, int flags)
{
    if (size > room)
        sim_fail(SIM_CRASH, "gave recv a size beyond its buffer");
    return socket_recv(descriptor, bytes, size, flags);
}

static ssize_t fake_sendto(int descriptor, const void *bytes, size_t size, int flags,
                           const struct sockaddr *address, socklen_t address_size)
{
    return stream_of(descriptor) ? socket_send(descriptor, bytes, size, flags)
                                 : sendto(descriptor, bytes, size, flags, address, address_size);
}

static ssize_t fake_recvfrom(int descriptor, void *bytes, size_t size, int flags,
                             struct sockaddr *address, socklen_t *address_size)
{
    if (!stream_of(descriptor))
        return recvfrom(descriptor, bytes, size, flags, address, address_size);
    write_value("", 0, address, address_size);
    return socket_recv(descriptor, bytes, size, flags);
}

static ssize_t move_pieces(int descriptor, const struct iovec *pieces, size_t count, int flags,
                           bool sends)
{
    size_t done = 0;
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        struct socket_stream *stream = stream_of(descriptor);
        if (!stream || (done && !sends && !stream->received_bytes && !(flags & MSG_WAITALL)) ||
            (done && sends && stream->state != STREAM_CONNECTED))
            break;
        ssize_t part = sends ? socket_send(descriptor, piece->iov_base, piece->iov_len, flags)
                             : receive(stream, piece->iov_base, piece->iov_len, flags,
                                       flags & MSG_PEEK ? done : 0);
        if (part < 0)
            return done ? (ssize_t)done : -1;
        done += part;
        if ((size_t)part < piece->iov_len)
            break;
    }
    return (ssize_t)done;
}

static ssize_t fake_sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    if (is_local_socket(descriptor))
        return local_socket_send(message);
    return stream_of(descriptor)
               ? move_pieces(descriptor, message->msg_iov, message->msg_iovlen, flags, true)
               : sendmsg(descriptor, message, flags);
}

static ssize_t fake_recvmsg(int descriptor, struct msghdr *message, int flags)
{
    if (!stream_of(descriptor))
        return is_local_socket(descriptor) ? local_socket_receive(descriptor, message, flags)
                                           : recvmsg(descriptor, message, flags);
    if (flags & MSG_ERRQUEUE)
        return result_of(EAGAIN);
    message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
    return move_pieces(descriptor, message->msg_iov, message->msg_iovlen, flags, false);
}

static ssize_t fake_writev(int descriptor, const struct iovec *pieces, int count)
{
    return stream_of(descriptor) ? move_pieces(descriptor, pieces, count, 0, true)
                                 : writev(descriptor, pieces, count);
}

static ssize_t fake_readv(int descriptor, const struct iovec *pieces, int count)
{
    return stream_of(descriptor) ? move_pieces(descriptor, pieces, count, 0, false)
                                 : readv(descriptor, pieces, count);
}

// clang-format off
#define CALL(name) {#name, (void *)fake_##name}
// clang-format on

const struct sim_symbol socket_symbols[] = {
    CALL(socket),          CALL(bind),       CALL(listen),     CALL(accept),
    CALL(accept4),         CALL(connect),    CALL(shutdown),   CALL(getsockname),
    CALL(getpeername),     CALL(setsockopt), CALL(getsockopt), {"send", socket_send},
    {"recv", socket_recv}, CALL(__recv_chk), CALL(sendto),     CALL(recvfrom),
    CALL(sendmsg),         CALL(recvmsg),    CALL(writev),     CALL(readv),
    {NULL, NULL},
};
