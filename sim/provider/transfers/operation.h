/* A send, write or read, from its posting until nothing in the network refers to it. */
#ifndef RAILYARD_SIM_PROVIDER_TRANSFERS_OPERATION_H
#define RAILYARD_SIM_PROVIDER_TRANSFERS_OPERATION_H

#include "sim/nic/work.h"
#include "sim/provider/objects/endpoint.h"
#include "sim/provider/transfers/buffer.h"

/* Any data transfer call, in its most general form. */
struct transfer_call {
    const char *call;
    enum fault_call kind;
    uint64_t flags; /* with FI_TAGGED if it is */
    bool silent;    /* an inject call, which has no completion */
    struct fi_msg_tagged message;
    struct fi_rma_iov remote;
};

struct fake_operation {
    struct peer_link *link;
    struct nic_work work;
    uint64_t flags, tag, data;
    size_t length;
    struct context context;
    bool hidden;       /* success is not reported */
    bool late_ack;     /* it completes only once the target has taken it */
    const char *state; /* for a hang report */

    struct nic_buffer local;
    char *copy; /* stands in for `local` once the client has its buffer back */
    uint64_t fingerprint;
    struct fi_rma_iov remote_range;
    struct nic_buffer remote; /* once the target has resolved the range */

    uint64_t number; /* of a send on efa, among those to its peer, from 1 */
    size_t sent, arrived, landed;
    bool requested;               /* its header has gone ahead of its bytes */
    bool acknowledged;            /* before it has landed */
    bool refused;                 /* the target lands no more of it */
    bool done;                    /* for the initiator */
    struct fake_receive *receive; /* that it has matched */
    struct packet *held;          /* its bytes, while it is unexpected */

    unsigned references;
    TAILQ_ENTRY(fake_operation) outstanding_entry, queue_entry, unexpected_entry;
};

ssize_t operation_post(struct fake_endpoint *endpoint, const struct transfer_call *request);
/* Checks what transmit and receive calls share; -FI_EAGAIN has let time pass. */
int request_check(struct fake_endpoint *endpoint, const struct transfer_call *request);
ssize_t request_refuse(struct fake_endpoint *endpoint, const struct transfer_call *request);

/* Only the first call counts. A dead endpoint gets no completion. */
void operation_complete(struct fake_operation *operation, const struct failure *failure);

struct fake_operation *operation_hold(struct fake_operation *operation);
void operation_release(struct fake_operation *operation);
/* A queue holds its operations; whoever pops one releases it. */
void operation_enqueue(struct operation_list *queue, struct fake_operation *operation);
struct fake_operation *operation_dequeue(struct operation_list *queue);

/* Takes a private copy of the bytes to send. */
void operation_copy(struct fake_operation *operation);
/* Reads what it carries: the initiator's bytes, or for a read the target's. */
void operation_read(const struct fake_operation *operation, size_t offset, void *to, size_t length);
/* Reports a buffer that has changed since it was lent. */
void operation_check_unchanged(const struct fake_operation *operation);
/* Fills in `remote` from the target's registrations. Only a stale key is no misuse. */
bool operation_resolve(struct fake_operation *operation);

void operation_record(const struct fake_operation *operation, const char *what, bool at_target);

#endif
