/* A send or receive comm, its registrations and its requests. The endpoint's lock guards them. */
#ifndef RAILYARD_CORE_NCCL_COMM_H
#define RAILYARD_CORE_NCCL_COMM_H

#include "core/endpoint/bulk/gpu_flush.h"
#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/bulk/transfer.h"
#include "core/nccl/channel.h"
#include "core/nccl/plugin.h"

struct registration {
    struct list of_comm;
    struct region *region; /* NULL for an empty range */
    struct memory_range range;
};

/* One buffer of a receive. */
struct slot_to_fill {
    struct list unfilled; /* in no list once it is filled or has failed */
    struct request *request;
    const struct registration *registration;
    void *data;
    size_t size; /* its capacity, and then what it holds */
    int tag;
    uint32_t advert;
    bool landing_open;
    struct buffer *staged; /* its message, which `test` has yet to copy into GPU memory */
    struct landing landing;
};

struct request {
    struct comm *comm;
    struct list of_comm;
    enum {
        REQUEST_EAGER,
        REQUEST_TRANSFER,
        REQUEST_RECEIVE,
        REQUEST_FLUSH
    } kind;
    enum {
        REQUEST_WAITING,
        REQUEST_DONE,
        REQUEST_FAILED
    } state;
    size_t size;                             /* of a send */
    const struct registration *registration; /* of a transfer or a flush */
    union {
        uint32_t mark;
        struct transfer transfer;
        struct gpu_flush flush;
        struct {
            int count, unfilled, staged;
            struct slot_to_fill slots[NET_GROUP_MAX];
        };
    };
};

struct held_advert {
    struct list unanswered;
    uint32_t number;
    struct advert advert;
};

struct sender {
    struct list adverts;
    unsigned advert_count;
    uint32_t next_advert;
    bool asked, refused, tags_differ;
    struct eager_total sent, allowed;
    int first_tag;
    /* The tag of each recent eager message, until an advert that crossed it is found. */
    int32_t crossing[CREDIT_MESSAGES];
};

struct receiver {
    struct list advertised, unadvertised; /* unfilled buffers, in posting order */
    struct list unexpected;               /* eager messages that came first, as buffers */
    uint32_t next_advert;
    bool asked;
    unsigned small_in_a_row;
    struct eager_total arrived, consumed, allowed;
    uint32_t renew_below; /* bytes of credit left */
};

struct comm {
    struct holding holding;
    struct endpoint *endpoint;
    struct connection *connection; /* NULL once it is closed */
    bool sends;
    bool before_remote_error; /* its NCCL is too old for that result */
    bool has_device_memory;
    bool has_warned;
    unsigned request_count;
    struct list requests, registrations;
    union {
        struct sender sender;
        struct receiver receiver;
    };
};

extern const struct connection_handlers sender_handlers, receiver_handlers;

void sender_init(struct comm *comm);
void sender_destroy(struct comm *comm);
void receiver_init(struct comm *comm);
void receiver_destroy(struct comm *comm);
void receiver_note_device_memory(struct comm *comm);
/* Lets go of the endpoint's lock meanwhile. */
void receiver_copy_staged(struct request *request);

/* NULL, with the connection failing, when memory has run out. */
static inline struct request *request_create(struct comm *comm, int kind)
{
    struct request *request = pool_take(&comm->holding.adapter->requests);
    if (!request) {
        connection_fail(comm->connection, -ENOMEM, "out of memory");
        return NULL;
    }
    request->comm = comm;
    request->kind = kind;
    request->state = REQUEST_WAITING;
    request->size = 0;
    request->registration = NULL;
    list_append(&comm->requests, &request->of_comm);
    comm->request_count += kind != REQUEST_FLUSH;
    return request;
}

static inline void request_destroy(struct request *request)
{
    struct comm *comm = request->comm;
    list_remove(&request->of_comm);
    comm->request_count -= request->kind != REQUEST_FLUSH;
    pool_return(&comm->holding.adapter->requests, request);
}

/* Ends whatever still uses the registration, or with NULL any registration. */
void requests_abandon(struct comm *comm, const struct registration *registration);

/* The last step of closing a comm, which frees it. If it has handles left, their memory is released
 * now, but they and the comm stay valid for deregMr until the context goes. */
void registrations_release(struct comm *comm);

/* For a connection that is ending: warns once, and returns the result for NCCL. */
ncclResult_t comm_failure(struct comm *comm);

/* NCCL passes any pointer with an empty buffer. */
static inline bool registration_covers(const struct registration *registration, const void *data,
                                       size_t size)
{
    return size == 0 || (registration && range_covers(registration->range.start,
                                                      registration->range.size, data, size));
}

/* Such a message waits for an advert although it may fit a record. */
static inline bool suits_workers(const struct comm *comm, size_t size)
{
    return size >= WORKER_BYTES_LEAST && comm->endpoint->workers.count > 0;
}

static inline bool is_on_device(const struct registration *registration, size_t size)
{
    return size > 0 && registration->range.on_device;
}

#endif
