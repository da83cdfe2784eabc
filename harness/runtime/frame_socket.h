/* Frames over a stream socket, buffered without limit in both directions so that none blocks. */
#ifndef RAILYARD_HARNESS_RUNTIME_FRAME_SOCKET_H
#define RAILYARD_HARNESS_RUNTIME_FRAME_SOCKET_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum task_frame_kind {
    FRAME_MESSAGE, /* from one rank to another */
    FRAME_GONE,    /* `from` has ended, and all its messages came before this */
    /* Between a cluster's leader and its other tasks: */
    FRAME_READY,
    FRAME_GO,
    FRAME_STATUS, /* of rank `from`, for the watchdog */
    FRAME_STOP,
    FRAME_JOURNAL, /* a task's own, and in answer everybody's, `from` a task that was lost or 0 */
};

struct frame {
    uint16_t kind;
    uint16_t channel;
    int32_t from, to;
    uint32_t size;
};

struct link_buffer {
    char *bytes;
    size_t start, end, capacity;
};

struct frame_socket {
    int fd; /* -1 once the other end has closed; frames read before that remain */
    struct link_buffer in, out;
};

void frame_socket_close(struct frame_socket *link);
/* Sends what the socket takes now, and keeps the rest. */
void frame_socket_send(struct frame_socket *link, struct frame frame, const void *data);
/* Sends and reads whatever can be without waiting. */
void frame_socket_pump(struct frame_socket *link);
struct pollfd frame_socket_interest(const struct frame_socket *link);
/* Takes a frame that has been read. Its data, unaligned, lasts until the next pump. */
bool frame_socket_next(struct frame_socket *link, struct frame *frame, const void **data);

/* These wait. False when the link has closed or the monotonic clock passes the deadline. */
bool frame_socket_drain(struct frame_socket *link, uint64_t deadline_ns);
/* Drops frames of other kinds. */
bool frame_socket_await(struct frame_socket *link, enum task_frame_kind kind, uint64_t deadline_ns,
                        struct frame *frame, const void **data);

#endif
