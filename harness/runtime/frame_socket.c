#include "harness/runtime/frame_socket.h"

#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 16 * 1024,
    WAIT_MS = 100
};

static void hang_up(struct frame_socket *link)
{
    if (link->fd >= 0)
        close(link->fd);
    link->fd = -1;
}

void frame_socket_close(struct frame_socket *link)
{
    hang_up(link);
    free(link->in.bytes);
    free(link->out.bytes);
    *link = (struct frame_socket){.fd = -1};
}

static bool reserve(struct link_buffer *buffer, size_t room)
{
    size_t held = buffer->end - buffer->start;
    if (buffer->start > 0 && buffer->start >= held) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, held);
        buffer->start = 0;
        buffer->end = held;
    }
    if (buffer->capacity - buffer->end >= room)
        return true;
    size_t capacity = 2 * buffer->capacity + room;
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

static void flush(struct frame_socket *link)
{
    struct link_buffer *out = &link->out;
    while (link->fd >= 0 && out->start < out->end) {
        ssize_t sent = send(link->fd, out->bytes + out->start, out->end - out->start,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return;
        /* After an error, what the peer sent before it closed must still be read. */
        out->start = sent < 0 ? out->end : out->start + sent;
    }
}

void frame_socket_send(struct frame_socket *link, struct frame frame, const void *data)
{
    struct link_buffer *out = &link->out;
    if (link->fd < 0 || !reserve(out, sizeof frame + frame.size)) {
        hang_up(link);
        return;
    }
    memcpy(out->bytes + out->end, &frame, sizeof frame);
    if (frame.size)
        memcpy(out->bytes + out->end + sizeof frame, data, frame.size);
    out->end += sizeof frame + frame.size;
    flush(link);
}

void frame_socket_pump(struct frame_socket *link)
{
    struct link_buffer *in = &link->in;
    flush(link);
    while (link->fd >= 0) {
        ssize_t got = 0;
        if (reserve(in, READ_BYTES))
            got = recv(link->fd, in->bytes + in->end, in->capacity - in->end, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0)
            hang_up(link);
        else
            in->end += got;
    }
}

struct pollfd frame_socket_interest(const struct frame_socket *link)
{
    return (struct pollfd){link->fd, POLLIN | (link->out.start < link->out.end ? POLLOUT : 0), 0};
}

bool frame_socket_next(struct frame_socket *link, struct frame *frame, const void **data)
{
    struct link_buffer *in = &link->in;
    if (in->end - in->start < sizeof *frame)
        return false;
    memcpy(frame, in->bytes + in->start, sizeof *frame);
    if (in->end - in->start - sizeof *frame < frame->size)
        return false;
    *data = in->bytes + in->start + sizeof *frame;
    in->start += sizeof *frame + frame->size;
    return true;
}

static bool wait_and_pump(struct frame_socket *link, uint64_t deadline_ns)
{
    if (link->fd < 0 || monotonic_ns() > deadline_ns)
        return false;
    struct pollfd interest = frame_socket_interest(link);
    poll(&interest, 1, WAIT_MS);
    frame_socket_pump(link);
    return true;
}

bool frame_socket_drain(struct frame_socket *link, uint64_t deadline_ns)
{
    while (link->out.start < link->out.end)
        if (!wait_and_pump(link, deadline_ns))
            return false;
    return true;
}

bool frame_socket_await(struct frame_socket *link, enum task_frame_kind kind, uint64_t deadline_ns,
                        struct frame *frame, const void **data)
{
    do {
        while (frame_socket_next(link, frame, data))
            if (frame->kind == kind)
                return true;
    } while (wait_and_pump(link, deadline_ns));
    return false;
}
