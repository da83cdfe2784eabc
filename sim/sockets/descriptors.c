/* Which descriptors stand for simulated sockets, and the epoll sets that they are in. Each holds a
 * real descriptor of no use, so that its number is taken and a check for leaks counts it. */
#include "sim/engine/keep.h"
#include "sim/sockets/sockets.h"
#include "sim/sockets/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

static struct descriptor_slot {
    struct socket_stream *stream;
    int set; /* with `watched` */
    bool watched;
    struct epoll_event interest;
    uint64_t told; /* the stream's changes when an edge was last reported, plus 1 */
} * table;
static size_t capacity;

struct socket_stream *stream_of(int descriptor)
{
    return (size_t)descriptor < capacity ? table[descriptor].stream : NULL;
}

bool socket_is_simulated(int descriptor)
{
    return stream_of(descriptor);
}

unsigned socket_readiness(int descriptor)
{
    return stream_readiness(stream_of(descriptor));
}

static void forget(int descriptor)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (!stream)
        return;
    table[descriptor] = (struct descriptor_slot){0};
    if (!--stream->descriptors)
        stream_close(stream);
}

/* The new descriptor, if there is one, now stands for the stream, or for none. */
static int note(int descriptor, struct socket_stream *stream)
{
    if (descriptor < 0)
        return descriptor;
    if (stream)
        stream->descriptors++;
    forget(descriptor);
    while (stream && (size_t)descriptor >= capacity)
        table = keep_more(table, &capacity, sizeof *table);
    if (stream)
        table[descriptor].stream = stream;
    return descriptor;
}

int stream_attach(struct socket_stream *stream, int flags)
{
    stream->nonblocking = flags & SOCK_NONBLOCK;
    int descriptor = eventfd(0, flags & (EFD_CLOEXEC | EFD_NONBLOCK));
    if (descriptor < 0)
        sim_fail(SIM_UNSUPPORTED, "its ranks together have too many sockets: %m");
    return note(descriptor, stream);
}

static int fake_close(int descriptor)
{
    const struct socket_stream *stream = stream_of(descriptor);
    if (stream && stream->site.rank != sim_rank()) {
        sim_misuse(sim_rank(), "close: the descriptor is not open; was it closed twice?");
        errno = EBADF;
        return -1;
    }
    for (size_t i = 0; !stream && i < capacity; i++)
        table[i].watched &= table[i].set != descriptor;
    forget(descriptor);
    return close(descriptor);
}

static int fake_dup(int descriptor)
{
    return note(dup(descriptor), stream_of(descriptor));
}

static int fake_dup2(int descriptor, int other)
{
    return note(dup2(descriptor, other), stream_of(descriptor));
}

static int fake_dup3(int descriptor, int other, int flags)
{
    return note(dup3(descriptor, other, flags), stream_of(descriptor));
}

static int fake_fcntl(int descriptor, int command, long argument)
{
    struct socket_stream *stream = stream_of(descriptor);
    int result = fcntl(descriptor, command, argument);
    if (stream && command == F_SETFL)
        stream->nonblocking = argument & O_NONBLOCK;
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note(result, stream) : result;
}

static int fake_ioctl(int descriptor, unsigned long request, int *value)
{
    struct socket_stream *stream = stream_of(descriptor);
    if (stream && (request == FIONREAD || request == TIOCOUTQ)) {
        *value = request == FIONREAD ? (int)stream->received_bytes : 0;
        return 0;
    }
    if (stream && request != FIONBIO)
        sim_fail(SIM_UNSUPPORTED, "it makes ioctl %#lx, which simulated sockets lack", request);
    if (stream)
        stream->nonblocking = *value;
    return ioctl(descriptor, request, value);
}

static int fake_epoll_ctl(int set, int operation, int descriptor, struct epoll_event *event)
{
    if (!stream_of(descriptor))
        return epoll_ctl(set, operation, descriptor, event);
    struct descriptor_slot *entry = &table[descriptor];
    if (entry->watched && entry->set != set && operation == EPOLL_CTL_ADD)
        sim_fail(SIM_UNSUPPORTED, "it puts one socket in two epoll sets");
    bool member = entry->watched && entry->set == set;
    if (member == (operation == EPOLL_CTL_ADD)) {
        errno = member ? EEXIST : ENOENT;
        return -1;
    }
    *entry = (struct descriptor_slot){entry->stream, set, operation != EPOLL_CTL_DEL};
    if (entry->watched)
        entry->interest = (struct epoll_event){event->events | EPOLLERR | EPOLLHUP, event->data};
    descriptors_changed(sim_rank());
    return 0;
}

int sockets_epoll(int set, struct epoll_event *events, int most)
{
    int count = 0;
    for (struct descriptor_slot *entry = table; entry < table + capacity && count < most; entry++) {
        if (!entry->watched || entry->set != set)
            continue;
        uint32_t wanted = entry->interest.events, ready = stream_readiness(entry->stream) & wanted;
        if (!ready || (wanted & EPOLLET && entry->told == entry->stream->changes + 1))
            continue;
        entry->told = entry->stream->changes + 1;
        entry->interest.events = wanted & EPOLLONESHOT ? 0 : wanted;
        events[count++] = (struct epoll_event){ready, entry->interest.data};
    }
    return count;
}

void sockets_release(int rank)
{
    for (int descriptor = 0; (size_t)descriptor < capacity; descriptor++)
        if (table[descriptor].stream && table[descriptor].stream->site.rank == rank) {
            forget(descriptor);
            close(descriptor);
        }
}

void sockets_describe(int rank, FILE *out)
{
    int lines = 0;
    for (const struct descriptor_slot *entry = table; entry < table + capacity && lines < 6;
         entry++) {
        const struct socket_stream *stream = entry->stream;
        if (!stream || stream->site.rank != rank)
            continue;
        if (stream->state == STREAM_CONNECTING)
            fputs("a socket is connecting\n", out);
        else if (!STAILQ_EMPTY(&stream->backlog))
            fputs("a listening socket has connections that were not accepted\n", out);
        else if (stream->received_bytes)
            fprintf(out, "a socket holds %zu unread bytes\n", stream->received_bytes);
        else if (stream->state == STREAM_BROKEN || stream->got_end)
            fputs("a socket's peer has closed or reset it\n", out);
        else
            continue;
        lines++;
    }
}

const struct sim_symbol socket_descriptor_symbols[] = {
    {"close", fake_close}, {"dup", fake_dup},
    {"dup2", fake_dup2},   {"dup3", fake_dup3},
    {"fcntl", fake_fcntl}, {"fcntl64", fake_fcntl},
    {"ioctl", fake_ioctl}, {"epoll_ctl", fake_epoll_ctl},
    {NULL, NULL},
};
