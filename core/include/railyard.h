/* Railyard's native API: tagged messages, groups, cancellation, streams and one-sided access.
 * docs/api.md is the manual. This header needs no libfabric, NCCL or CUDA header.
 *
 * A context joins the ranks of a job and is thread-safe. A communicator serves one thread at a
 * time, and shares its context's ranks and tags unless it is a team's. To "drive" a communicator is
 * to call ry_progress, ry_test, a wait, a blocking operation, or to close it; callbacks run only
 * then.
 *
 * If an operation fails and has no request, callback or counter, the failure is logged and kept.
 * The next call that drives or closes its communicator returns it, unless that call has a failure
 * of its own or its request is still pending. The call has then done its own work all the same. */
#ifndef RAILYARD_H
#define RAILYARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RY_API __attribute__((visibility("default")))

typedef struct ry_context ry_context;
typedef struct ry_comm ry_comm;
typedef struct ry_request ry_request;
typedef struct ry_memory ry_memory;
typedef struct ry_window ry_window;
typedef struct ry_counter ry_counter;
typedef struct ry_queue ry_queue;      /* used from a kernel through railyard_device.h */
typedef struct CUstream_st *ry_stream; /* the same type as cudaStream_t and CUstream */

/* ---- Results ---- */

typedef enum ry_result {
    RY_OK = 0,
    RY_PENDING = 1,       /* not finished yet */
    RY_TIMED_OUT = 2,     /* the deadline passed; a request stays valid */
    RY_CANCELLED = 3,     /* the status of a cancelled operation */
    RY_TOO_LATE = 4,      /* from ry_cancel: the operation completes as usual */
    RY_TRUNCATED = 5,     /* the message was longer than the receive */
    RY_INVALID = 6,       /* a bad argument */
    RY_MISUSE = 7,        /* a call that is not allowed in this state */
    RY_OUT_OF_RANGE = 8,  /* an access outside a window */
    RY_UNSUPPORTED = 9,   /* needs a capability or an option that this library lacks */
    RY_NO_MEMORY = 10,    /* an allocation or a registration failed */
    RY_CLOSED = 11,       /* the context, communicator or window was closed, here or at the peer */
    RY_PEER_LOST = 12,    /* the peer died or cannot be reached */
    RY_MISMATCH = 13,     /* ranks disagree on provider, transport, rails, version or numbering */
    RY_SYSTEM_ERROR = 14, /* libfabric, CUDA or the all-gather failed */
} ry_result;

/* "RY_TRUNCATED", and so on. */
RY_API const char *ry_result_name(ry_result result);

/* A sentence on why this thread's last failed call failed. Valid until its next failed call. */
RY_API const char *ry_last_error(void);

/* The library's release, such as "0.1.0". */
RY_API const char *ry_version(void);

/* Timeouts are nanoseconds from the call. As an argument, 0 looks once; in a struct it selects the
 * default. */
#define RY_FOREVER INT64_C(-1)
#define RY_MILLISECONDS(count) ((int64_t)(count)*1000000)
#define RY_SECONDS(count) ((int64_t)(count)*1000000000)

/* ---- Contexts ----
 * Every struct with a `size` field starts zeroed, with `size` set to its sizeof. Fields that the
 * caller's version lacks get their defaults; non-zero fields that the library lacks are refused. */

/* Gathers `length` bytes from each rank into `all`, in rank order, within `timeout_ns`. `all`
 * starts zeroed, and ranks whose part is still zero after a failure are named as missing. It may
 * return RY_PENDING, to be called again with the same buffers; the last such call has a timeout of
 * 0, after which the buffers are gone. ry_context_create runs it twice, and nothing else does. */
typedef ry_result (*ry_allgather)(void *argument, const void *mine, void *all, size_t length,
                                  int64_t timeout_ns);

enum {
    RY_CONTEXT_PROGRESS_THREAD = 1 << 0, /* serve peers even while nobody drives */
    RY_CONTEXT_HOST_ONLY = 1 << 1,       /* never open CUDA; every buffer is host memory */
};

typedef struct ry_context_options {
    uint32_t size;
    uint32_t flags; /* RY_CONTEXT_* */
    int32_t rank;
    int32_t ranks;
    ry_allgather allgather; /* NULL: rank, ranks and all-gather come from the launcher */
    void *allgather_argument;
    int64_t timeout_ns;           /* for the whole set-up; 60 s by default */
    const char *provider;         /* NULL: as the settings choose */
    const char *transport;        /* NULL: as the settings choose */
    uint64_t unexpected_bytes;    /* payload kept for unmatched messages, from each peer */
    uint64_t unexpected_messages; /* unmatched messages known here, from each peer */
} ry_context_options;

enum {
    RY_CAN_DEVICE_MEMORY = 1 << 0,  /* GPU buffers, directly or staged */
    RY_CAN_DEVICE_DIRECT = 1 << 1,  /* the NIC reaches GPU buffers without staging */
    RY_CAN_STREAMS = 1 << 2,        /* RY_ON_STREAM */
    RY_CAN_PASSIVE_TARGET = 1 << 3, /* one-sided access advances while this rank does not drive */
    RY_CAN_PEER_POINTERS = 1 << 4,  /* loads and stores reach the windows of local peers */
    RY_CAN_DIRECT_ACCESS = 1 << 5,  /* the NICs serve puts and gets, with no work at the target */
};

typedef struct ry_info {
    uint32_t size;
    uint32_t capabilities; /* RY_CAN_* */
    int32_t rank;
    int32_t ranks;
    const char *provider;  /* valid as long as the context */
    const char *transport; /* likewise */
    uint64_t rails;
    uint64_t eager_limit;         /* longer messages wait for their receive */
    uint64_t unexpected_messages; /* unmatched messages here now */
    uint64_t unexpected_bytes;    /* the payload kept for them */
    uint64_t events;              /* CUDA events in the pool, busy or free */
    uint64_t peers;               /* other ranks that this one has connected to so far */
    const char *nic;              /* of the first rail; valid as long as the context */
} ry_info;

/* Collective. NULL options are the defaults, for a program started by `railyard run`. */
RY_API ry_result ry_context_create(const ry_context_options *options, ry_context **context);

/* Not collective. Delivers what has been reported sent, and finishes the sends and accesses that
 * have no request, callback or counter, for at most `timeout_ns`. Then completes every other
 * request with RY_CLOSED and runs the callbacks. It is closed whatever the result, which says if
 * something was not delivered. Handles stay valid. No other thread may be using the context. */
RY_API ry_result ry_context_close(ry_context *context, int64_t timeout_ns);

/* Closes the context if it is open, for as long as data moves, and frees it with every handle that
 * came from it. Only RY_MISUSE, in a callback, leaves it as it was. */
RY_API ry_result ry_context_destroy(ry_context *context);

RY_API ry_result ry_context_info(ry_context *context, ry_info *info);
RY_API int ry_rank(const ry_context *context);
RY_API int ry_ranks(const ry_context *context);

/* 1 if `rank` runs on this host, 0 if not, -1 if there is no such rank. */
RY_API int ry_is_local(const ry_context *context, int rank);

/* ---- Communicators ---- */

RY_API ry_result ry_comm_create(ry_context *context, ry_comm **comm);

#define RY_TEAM_MAX INT32_MAX

/* A communicator with tags of its own, over `count` of the context's ranks, or over all if `ranks`
 * is NULL. Its peers and statuses count in the order of that list. Local: every member gives the
 * same list and `id`, from 1 to RY_TEAM_MAX, which no other team of that member has at the time. */
RY_API ry_result ry_comm_create_team(ry_context *context, uint32_t id, const int *ranks,
                                     size_t count, ry_comm **comm);

RY_API int ry_comm_rank(const ry_comm *comm);
RY_API int ry_comm_ranks(const ry_comm *comm);

/* The context's number for a rank of the communicator, or -1 if there is no such rank. */
RY_API int ry_comm_context_rank(const ry_comm *comm, int rank);

/* Finishes the sends and accesses that have no request, callback or counter. Completes its other
 * requests, with RY_CLOSED unless their data is already moving, and runs their callbacks. A peer
 * that keeps data moving past `timeout_ns` is disconnected. */
RY_API ry_result ry_comm_destroy(ry_comm *comm, int64_t timeout_ns);

/* Submits what is held, advances the network and runs callbacks. Never blocks. */
RY_API ry_result ry_progress(ry_comm *comm);

/* Operations between these are held, and submitted together by the outermost end. */
RY_API ry_result ry_group_start(ry_comm *comm);
RY_API ry_result ry_group_end(ry_comm *comm);

/* ---- Memory ---- */

/* Local. Optional: it spares each operation inside the range a registration and a CUDA query. */
RY_API ry_result ry_memory_register(ry_context *context, void *base, size_t length,
                                    ry_memory **memory);

/* RY_MISUSE while an operation still uses the range. */
RY_API ry_result ry_memory_deregister(ry_memory *memory);

/* ---- Operations ----
 * Each takes `options` and `request`, and either may be NULL. An operation that returns RY_OK
 * completes exactly once; a refused one has no effect and sets *request to NULL. */

#define RY_ANY_SOURCE (-1)
#define RY_ALL_PEERS (-1)
#define RY_ANY_TAG INT64_C(-1)
#define RY_TAG_MAX INT64_C(0xffffffff)

typedef struct ry_status {
    ry_result result;
    int32_t peer;  /* the real source or the target; after a failure, the rank at fault; or -1 */
    int64_t tag;   /* the real tag, or -1 */
    size_t length; /* bytes moved; with RY_TRUNCATED, the length of the whole message */
} ry_status;

/* Runs with no lock held, before the request turns ready. It may post, group, cancel and test,
 * but not wait. */
typedef void (*ry_callback)(const ry_status *status, void *argument);

enum {
    /* Waits, and returns the operation's result. A put is then visible at its target. After
     * RY_TIMED_OUT an operation that gave a request goes on as it was. Otherwise the buffer is the
     * caller's again: a receive or get is cancelled, and the receive's message stays for the next;
     * a send or put goes on from a copy. */
    RY_BLOCKING = 1 << 0,
    /* Follows earlier work on `stream` and precedes later work. NULL is the default stream. */
    RY_ON_STREAM = 1 << 1,
    /* A receive that any driving thread of the context may finish, test or wait for. */
    RY_SHARED = 1 << 2,
    /* A put, get, copy or atomic that may be batched and reordered until a fence or flush. It has
     * no request or callback. */
    RY_UNORDERED = 1 << 3,
    /* The callback is a tool's, and tells the program nothing: failing and closing go as without.
     */
    RY_PASSIVE_CALLBACK = 1 << 4,
};

typedef struct ry_options {
    uint32_t size;
    uint32_t flags; /* RY_BLOCKING and so on */
    ry_callback callback;
    void *argument;
    ry_counter *counter;      /* counts the operation once its buffer is reusable */
    int64_t timeout_ns;       /* with RY_BLOCKING; none by default */
    ry_stream stream;         /* with RY_ON_STREAM */
    ry_window *signal_window; /* a put or copy then adds to a signal at its target: */
    size_t signal_offset;
    uint64_t signal_add;
} ry_options;

#ifndef __cplusplus
/* Options in place: ry_send(..., RY_OPTIONS(.flags = RY_BLOCKING), NULL). */
#define RY_OPTIONS(...) (&(const ry_options){.size = sizeof(ry_options), __VA_ARGS__})
#endif

/* ---- Messages ---- */

RY_API ry_result ry_send(ry_comm *comm, const void *buffer, size_t length, int peer, int64_t tag,
                         const ry_options *options, ry_request **request);

/* Completes once, after every destination. `tags` has one tag for each peer, or is NULL to use
 * `tag` for all. */
RY_API ry_result ry_send_multi(ry_comm *comm, const void *buffer, size_t length, const int *peers,
                               size_t count, int64_t tag, const int64_t *tags,
                               const ry_options *options, ry_request **request);

RY_API ry_result ry_recv(ry_comm *comm, void *buffer, size_t capacity, int peer, int64_t tag,
                         const ry_options *options, ry_request **request);

/* Drives once, and describes the message that such a receive would take now, or is RY_PENDING. */
RY_API ry_result ry_probe(ry_comm *comm, int peer, int64_t tag, ry_status *status);

/* ---- Collectives, for small data in host memory ----
 * Every rank of the communicator posts the same ones in the same order, or they end with
 * RY_MISMATCH. A context's plain communicators count as one. The input is copied in the call, and
 * may overlap the output. */

typedef enum ry_type {
    RY_INT32,
    RY_UINT32,
    RY_INT64,
    RY_UINT64,
    RY_FLOAT,
    RY_DOUBLE
} ry_type;

typedef enum ry_reduction {
    RY_SUM,
    RY_PRODUCT,
    RY_MIN,
    RY_MAX,
    RY_BIT_AND,
    RY_BIT_OR,
    RY_BIT_XOR
} ry_reduction;

RY_API ry_result ry_broadcast(ry_comm *comm, void *buffer, size_t length, int root,
                              const ry_options *options, ry_request **request);

/* `all` gets `length` bytes from each rank, in rank order. */
RY_API ry_result ry_all_gather(ry_comm *comm, const void *mine, void *all, size_t length,
                               const ry_options *options, ry_request **request);

/* Every rank gets the same bits, run after run. Integers wrap. */
RY_API ry_result ry_all_reduce(ry_comm *comm, const void *input, void *output, size_t count,
                               ry_type type, ry_reduction reduction, const ry_options *options,
                               ry_request **request);

/* ---- Requests ----
 * Tests and waits return the operation's result once it is ready. `status` may be NULL. A handle
 * is valid until it is released. */

/* Only looks, from any thread. RY_PENDING until ready. */
RY_API ry_result ry_request_status(ry_request *request, ry_status *status);

/* Drives once, then looks. */
RY_API ry_result ry_test(ry_comm *comm, ry_request *request, ry_status *status);

RY_API ry_result ry_wait(ry_comm *comm, ry_request *request, int64_t timeout_ns, ry_status *status);

/* Waits for them all, and returns the first result that is not RY_OK. NULL entries are skipped. */
RY_API ry_result ry_wait_all(ry_comm *comm, ry_request *const *requests, size_t count,
                             int64_t timeout_ns, ry_status *statuses);

/* Waits for one, and sets *index to it. NULL entries are skipped. */
RY_API ry_result ry_wait_any(ry_comm *comm, ry_request *const *requests, size_t count,
                             int64_t timeout_ns, size_t *index, ry_status *status);

/* Answers at once. RY_OK: it completes with RY_CANCELLED, having touched nothing. RY_TOO_LATE: it
 * completes as usual. Repeating it repeats the answer. */
RY_API ry_result ry_cancel(ry_request *request);

/* Gives up the handle; an unfinished operation goes on. NULL is allowed. */
RY_API ry_result ry_request_release(ry_request *request);

/* ---- One-sided access ---- */

/* Collective: every rank creates its windows in the same order. Lengths may differ, and be 0.
 * `comm` is no team's, but teams may use the window. */
RY_API ry_result ry_window_create(ry_comm *comm, void *base, size_t length, int64_t timeout_ns,
                                  ry_window **window);

/* Local. Afterwards nothing touches the memory, and peers' late accesses fail with RY_CLOSED.
 * A peer that keeps data moving past `timeout_ns` is disconnected. */
RY_API ry_result ry_window_destroy(ry_window *window, int64_t timeout_ns);

/* The window's length at `peer`, a rank of the context, or 0 if there is no such rank. */
RY_API size_t ry_window_length(const ry_window *window, int peer);

/* The number that names the window in device code: the same on every rank. */
RY_API uint32_t ry_window_id(const ry_window *window);

RY_API ry_result ry_put(ry_comm *comm, const void *source, size_t length, ry_window *window,
                        int peer, size_t offset, const ry_options *options, ry_request **request);

RY_API ry_result ry_get(ry_comm *comm, void *destination, size_t length, ry_window *window,
                        int peer, size_t offset, const ry_options *options, ry_request **request);

/* One side of a copy: `offset` in `window` at `peer` or, if `window` is NULL, a local `address`. */
typedef struct ry_place {
    ry_window *window;
    int peer;
    size_t offset;
    void *address;
} ry_place;

RY_API ry_result ry_copy(ry_comm *comm, const ry_place *to, const ry_place *from, size_t length,
                         const ry_options *options, ry_request **request);

typedef enum ry_atomic_op {
    RY_ATOMIC_ADD,
    RY_ATOMIC_SWAP,
    RY_ATOMIC_COMPARE_SWAP, /* stores the operand if the word equals `compare` */
    RY_ATOMIC_AND,
    RY_ATOMIC_OR,
    RY_ATOMIC_XOR,
} ry_atomic_op;

/* Updates the word at `offset`, a multiple of its size, exactly once. It is ordered as a put is,
 * and finishes when it has been applied and *previous has the word's old value. `previous` may be
 * NULL. */
RY_API ry_result ry_atomic32(ry_comm *comm, ry_atomic_op op, uint32_t operand, uint32_t compare,
                             uint32_t *previous, ry_window *window, int peer, size_t offset,
                             const ry_options *options, ry_request **request);
RY_API ry_result ry_atomic64(ry_comm *comm, ry_atomic_op op, uint64_t operand, uint64_t compare,
                             uint64_t *previous, ry_window *window, int peer, size_t offset,
                             const ry_options *options, ry_request **request);

/* Orders this communicator's earlier accesses to `peer`, or RY_ALL_PEERS, before its later ones.
 * Never blocks. */
RY_API ry_result ry_fence(ry_comm *comm, int peer);

/* Completes when its earlier accesses to `peer`, or RY_ALL_PEERS, are finished and visible. It
 * reports the first of them that failed at the target since the last flush. */
RY_API ry_result ry_flush(ry_comm *comm, int peer, const ry_options *options, ry_request **request);

/* Flushes, then completes when every rank has entered. Ranks pair their barriers in the order that
 * each context posts them. A team's barrier is among its members, and is one of its collectives. */
RY_API ry_result ry_barrier(ry_comm *comm, const ry_options *options, ry_request **request);

/* Adds to the 64-bit signal at `offset`, a multiple of 8, after this communicator's earlier
 * ordered puts and signals to `peer` are visible. */
RY_API ry_result ry_signal(ry_comm *comm, ry_window *window, int peer, size_t offset, uint64_t add,
                           const ry_options *options, ry_request **request);

/* Waits until this rank's signal has reached `threshold`, comparing modulo 2^64. Consumes nothing.
 * `value` may be NULL, and is set after a timeout too. */
RY_API ry_result ry_signal_wait(ry_comm *comm, ry_window *window, size_t offset, uint64_t threshold,
                                int64_t timeout_ns, uint64_t *value);

/* A counter counts the successful operations that name it in their options. */
RY_API ry_result ry_counter_create(ry_context *context, ry_counter **counter);
RY_API ry_result ry_counter_destroy(ry_counter *counter); /* RY_MISUSE while operations name it */
RY_API uint64_t ry_counter_read(ry_counter *counter);
RY_API ry_result ry_counter_set(ry_counter *counter, uint64_t value); /* also forgets a failure */

/* Waits as for a signal. If an operation that named the counter has failed, returns its result. */
RY_API ry_result ry_counter_wait(ry_comm *comm, ry_counter *counter, uint64_t threshold,
                                 int64_t timeout_ns);

/* ---- From a GPU kernel ---- */

/* A queue of `depth` commands (0: 1,024), drained by the context's own thread. Pass the pointer to
 * a kernel that includes railyard_device.h. */
RY_API ry_result ry_queue_create(ry_context *context, size_t depth, ry_queue **queue);

/* After the kernels that use it have ended. Finishes their commands, for at most `timeout_ns`, and
 * returns the first failure among them. */
RY_API ry_result ry_queue_destroy(ry_queue *queue, int64_t timeout_ns);

#ifdef __cplusplus
}
#endif

#endif
