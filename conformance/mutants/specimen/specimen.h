/*
 * A small, sound NCCL plugin on libfabric that shares no code with Railyard's, for defects to be
 * planted in. Each `mutant_is` in this folder is one of them; mutants.tsv describes them all.
 *
 * A connection has an endpoint of its own at each end. The n-th send with a tag fills the n-th
 * buffer with that tag. The receiver advertises each buffer; the sender writes to it in one or two
 * stripes and announces each. Small messages go eagerly, without waiting for the advert.
 */
#ifndef RAILYARD_CONFORMANCE_MUTANTS_SPECIMEN_H
#define RAILYARD_CONFORMANCE_MUTANTS_SPECIMEN_H

#include "nccl/net.h"

#include <rdma/fabric.h>
#include <stdbool.h>
#include <sys/queue.h>

enum {
    MAX_DEVICES = 16,
    MAX_GROUP = 8,
    ADDRESS_BYTES = 32,
    EAGER_BYTES = 64,
    HANDLE_BYTES = 88,
};

struct specimen_device {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
};

struct specimen_region {
    LIST_ENTRY(specimen_region) link;
    struct specimen_device *device;
    struct fid_mr *mr;
    char *start;
    size_t size;
    int type;
    int users;
};

struct specimen_registration {
    LIST_ENTRY(specimen_registration) link;
    struct specimen_region *region;
    void *data;
};

enum message_kind {
    HELLO,
    WELCOME,
    ADVERT,
    EAGER,
    WRITTEN,
    GOODBYE
};

struct specimen_message {
    enum message_kind kind;
    int tag;
    uint32_t ordinal;
    uint32_t pieces; /* EAGER and WRITTEN messages in the transfer; for an advert, its group size */
    bool on_device;
    uint64_t size, address, key;
    char bytes[EAGER_BYTES];
};

enum specimen_verb {
    OPERATION_RECEIVE,
    OPERATION_SEND,
    OPERATION_WRITE,
    OPERATION_READ
};

/* One libfabric operation. Writes and reads find their remote side in `message`. */
struct specimen_operation {
    struct fi_context2 context;
    TAILQ_ENTRY(specimen_operation) link;
    struct specimen_comm *comm;
    enum specimen_verb operation;
    struct specimen_request *request;
    void *local;
    struct specimen_region *region;
    struct specimen_message message;
};
TAILQ_HEAD(records, specimen_operation);

struct specimen_part {
    char *data;
    size_t capacity, size;
    struct specimen_registration *registration;
    int tag;
    uint32_t ordinal, pieces_seen;
    bool eager, matched;
};

struct specimen_request {
    TAILQ_ENTRY(specimen_request) link;
    struct specimen_comm *comm; /* NULL once released */
    bool is_flush, failed;
    bool forgotten; /* a mutant has reported it done, so the caller owes it nothing */
    int records;    /* unfinished */
    int count, matched;
    uint32_t pieces_seen, pieces_expected;
    struct specimen_part parts[MAX_GROUP];
};
TAILQ_HEAD(requests, specimen_request);

struct tag_count {
    int tag;
    uint32_t next;
};

struct specimen_comm {
    LIST_ENTRY(specimen_comm) link;
    void *context;
    struct specimen_device *device;
    bool sends, greeted, delivered, failed, peer_left;

    struct fid_ep *endpoint; /* NULL once fenced */
    struct fid_av *av;
    struct fid_cq *cq;
    fi_addr_t self, peer;
    char address[ADDRESS_BYTES];

    struct specimen_operation *pool;
    struct specimen_region *pool_region;
    int pool_size, pool_used, receives_posted, receives_wanted, transmits;
    struct records spare, outbox, held;

    struct requests requests, released;
    int request_count;
    struct tag_count *tags;
    size_t tag_count;
    uint32_t last_eager;
    LIST_HEAD(, specimen_registration) registrations;
};

struct specimen_listener {
    LIST_ENTRY(specimen_listener) link;
    void *context;
    struct specimen_comm *comm; /* NULL once accepted */
};

struct specimen_handle {
    char address[ADDRESS_BYTES];
    int device;
    char reserved[44];
    struct specimen_comm *connecting;
};
_Static_assert(sizeof(struct specimen_handle) == HANDLE_BYTES, "more than v4 has room for");

/* plugin.c: the entry points, which take the one lock that everything below runs under. */
extern const ncclNet_v12_t specimen;

/* state.c */
extern const char *mutant_chosen; /* the defect that the variable NCCL_NET_MUTANT names */
bool mutant_is(const char *name);
extern ncclDebugLogger_t specimen_logger;
/* For versions whose connect and accept must deliver at once; traffic finishes the handshake. */
extern bool specimen_connects_lazily;
void specimen_lock(void);
void specimen_unlock(void);
ncclResult_t specimen_warn(const char *what, long error);

/* devices.c */
ncclResult_t devices_open(void);
void devices_close(void);
int devices_count(void);
struct specimen_device *device_at(int index);
ncclResult_t device_describe(int index, ncclNetProperties_v12_t *properties);
ncclResult_t device_merge(int *index, const ncclNetVDeviceProps_v12_t *members);

/* memory.c */
struct specimen_region *region_open(struct specimen_device *device, void *data, size_t size,
                                    int type);
void region_release(struct specimen_region *region);
void regions_close_all(void);
uint64_t region_remote_address(const struct specimen_region *region, const void *data);
ncclResult_t memory_register(struct specimen_comm *comm, void *data, size_t size, int type,
                             void **mhandle);
void memory_deregister(struct specimen_comm *comm, struct specimen_registration *registration);

/* wire.c */
bool wire_open(struct specimen_comm *comm);
void wire_fence(struct specimen_comm *comm);
void wire_close(struct specimen_comm *comm);
bool wire_meet(struct specimen_comm *comm, const void *address, fi_addr_t *known_as);
struct specimen_operation *wire_queue(struct specimen_comm *comm, enum specimen_verb operation,
                                      struct specimen_request *request,
                                      struct specimen_message message);
void wire_recycle(struct specimen_operation *record);
void wire_transmit(struct specimen_comm *comm);
void wire_progress(struct specimen_comm *comm);

/* connections.c */
ncclResult_t connection_listen(void *context, int device, struct specimen_handle *handle,
                               void **listener);
ncclResult_t connection_connect(void *context, int device, struct specimen_handle *handle,
                                void **comm);
ncclResult_t connection_accept(struct specimen_listener *listener, void **comm);
void connection_close(struct specimen_comm *comm);
void connection_close_listener(struct specimen_listener *listener);
void connections_close_all(const void *context);
void connection_received(struct specimen_comm *comm, const struct specimen_message *message);
void connections_help_next(void);

/* transfers.c */
ncclResult_t transfer_send(struct specimen_comm *comm, struct specimen_part part, void **request);
ncclResult_t transfer_receive(struct specimen_comm *comm, int count,
                              const struct specimen_part *parts, void **request);
ncclResult_t transfer_flush(struct specimen_comm *comm, void *data,
                            struct specimen_registration *registration, void **request);
ncclResult_t transfer_test(struct specimen_request *request, int *done, int *sizes);
void transfer_received(struct specimen_operation *record);
void transfer_transmitted(const struct specimen_operation *record, size_t reported_length);
bool transfers_use(const struct specimen_comm *comm,
                   const struct specimen_registration *registration);
void transfers_free(struct specimen_comm *comm);

#endif
