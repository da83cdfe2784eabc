/* An operation from its post to the release of its handle. One with several destinations or steps
 * is a parent, which finishes after its children. */
#ifndef RAILYARD_CORE_NATIVE_BASE_REQUEST_H
#define RAILYARD_CORE_NATIVE_BASE_REQUEST_H

#include "core/native/base/chore.h"
#include "core/native/memory/extent.h"
#include "core/native/messages/match.h"

enum request_kind {
    REQUEST_SEND,
    REQUEST_RECEIVE,
    REQUEST_PUT, /* a signal is a put of nothing */
    REQUEST_GET,
    REQUEST_ATOMIC,
    REQUEST_FENCE,
    REQUEST_FLUSH,
    REQUEST_BARRIER,
    REQUEST_COPY, /* between local buffers */
    REQUEST_BUNDLE,
    REQUEST_COLLECTIVE,
};

enum request_state {
    REQUEST_HELD,     /* new, or in a group */
    REQUEST_STARTED,  /* in its queue, and still to be cancelled without trace */
    REQUEST_ISSUED,   /* matched, or known to its peer */
    REQUEST_FINISHED, /* its callback is still to run */
    REQUEST_READY,
};

/* What each kind of request does at the turns of its life. */
struct request_ops {
    enum request_kind kind;
    const char *name; /* "a send" */
    void (*start)(ry_request *request);
    /* Its last delay has passed, or a child has finished. */
    void (*resume)(ry_request *request);
    /* As request_abort. */
    bool (*abort)(ry_request *request, ry_result result);
    void (*finished)(const ry_request *request); /* may be NULL */
};

struct requests {
    struct pool pool;
    uint16_t handles_made;
    bool observer_told; /* of a request, since the last one finished */
};

/* Where a put, get or atomic goes. */
struct access {
    uint32_t window;
    bool unordered;
    bool confirmed;    /* finishes only when visible */
    bool combined;     /* of several puts, in its scratch memory */
    bool among_direct; /* in its sequencer */
    size_t offset, length;
    struct signal signal;
};

struct ry_request {
    struct list queue; /* in whichever one it waits */
    ry_context *context;
    ry_comm *comm;
    struct list of_comm;
    const struct request_ops *ops;
    enum request_kind kind;
    enum request_state state;
    uint16_t serial; /* also in its handle; 0 when nobody holds one */
    bool blocking;
    bool callback_is_passive;
    bool heard;       /* its caller knows how it ended, or need not */
    bool unmatched;   /* a receive that ended without a message */
    bool unwanted;    /* a get that was given up: it ends as cancelled */
    unsigned delays;  /* its buffer may not be touched until these have passed */
    int peer;         /* as posted; -1 for any or several */
    ry_status status; /* its peer is a rank of the context, and once finished of its communicator */
    int context_peer; /* once finished */
    ry_callback callback;
    void *argument;
    ry_counter *counter;

    struct extent buffer;
    ry_memory *heap;
    struct pipeline *pipeline;
    struct sequencer *sequencer;
    struct direct_operation *direct;
    struct far_window *far_window; /* which stays open for it, once it has begun directly */
    /* When it asked for a reply: the puts to its peer, and the records of its sequencer. */
    uint64_t puts_before, records_before;
    struct gate *gate;
    struct list of_gate;

    ry_request *parent;
    struct list children, siblings;
    void *scratch; /* freed with it */

    union {
        struct {
            int64_t tag;
            struct posted_receive posting;
            struct unexpected *parked; /* matched, but it or its message has to wait */
            uint32_t space;
            uint32_t mark;    /* of an eager send's record */
            uint64_t arrival; /* of its message */
        };
        struct {
            struct access access;
            struct {
                ry_atomic_op op;
                uint64_t operand, compare;
            } atomic;
        };
        struct {
            struct extent destination;
            ry_memory *destination_heap;
        } copy;
        struct {
            uint64_t number;
            int awaited;
        } barrier;
        struct {
            struct chore chore;
            void *output;
        } collective;
    };
};

static inline bool is_access(enum request_kind kind)
{
    return kind == REQUEST_PUT || kind == REQUEST_GET || kind == REQUEST_ATOMIC;
}

/* NULL without memory, and reported. */
ry_request *request_create(ry_comm *comm, const struct request_ops *ops, int peer,
                           ry_request *parent);
ry_result request_set_buffer(ry_request *request, const void *start, size_t length);
/* Its buffer is needed no more. */
void request_release_heap(ry_request *request);
/* Undoes request_create, children included. */
void request_discard(ry_request *request);

void request_start(ry_request *request);
void request_issue(ry_request *request);
/* The one place where a request ends. It may be freed on return. */
void request_finish(ry_request *request, ry_result result);
/* After its callback. Frees it if it has no handle. */
void request_make_ready(ry_request *request);

/* Both apply to the children too. */
void request_delay(ry_request *request);
void request_resume(ry_request *request);

/* Ends what it can of the request without the peer. Returns whether that was all. */
bool request_abort(ry_request *request, ry_result result);
ry_result request_cancel(ry_request *request);

/* A bundle finishes with its last child. The rest is for other kinds that have children. */
extern const struct request_ops bundle_ops;
void request_start_children(ry_request *request);
bool request_awaits_children(const ry_request *request);
bool request_abort_parent(ry_request *request, ry_result result);

/* A handle is the request's address under its serial, so that a stale one is noticed. */
ry_request *request_make_handle(ry_request *request);
ry_request *request_behind(const ry_request *handle);
ry_result request_check_handle(const ry_request *handle);
void request_release(ry_request *request);

/* Nothing would tell its caller of a failure. */
bool request_is_unwatched(const ry_request *request);
/* Ending it early would lose data, or leave a stream with the wrong data. */
bool request_must_finish(const ry_request *request);

/* RY_PENDING, or its result, with the last error set for a failure. */
ry_result request_outcome(ry_request *request, ry_status *status);
/* For an unfinished one: what it is, and the rank that it waits for or -1. */
int request_describe(const ry_request *request, struct cause *text);

#endif
