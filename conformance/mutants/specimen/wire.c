/* A comm's endpoint: posts records in order, keeps receives posted, and reads completions. */
#include "conformance/mutants/specimen/specimen.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

enum {
    RECEIVES = 32,
    RECORDS = 1024,
    /* FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES, which libfabric's headers have from 1.18. */
    WRITE_IN_ORDER = FI_OPT_EFA_RNR_RETRY + 6,
};

/* NCCL's LL protocols need ordered placement, and can only be turned off through the variable. */
static void secure_placement(struct specimen_comm *comm)
{
    bool on = true;
    if (!mutant_is("placement-unordered") &&
        fi_setopt(&comm->endpoint->fid, FI_OPT_ENDPOINT, WRITE_IN_ORDER, &on, sizeof on) != 0)
        setenv("NCCL_PROTO", "simple", 0);
}

bool wire_open(struct specimen_comm *comm)
{
    struct fid_domain *domain = comm->device->domain;
    struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_MSG, .size = RECORDS};
    struct fi_av_attr av = {.type = FI_AV_TABLE};
    size_t address_bytes = sizeof comm->address;
    TAILQ_INIT(&comm->spare);
    TAILQ_INIT(&comm->outbox);
    TAILQ_INIT(&comm->held);
    comm->self = comm->peer = FI_ADDR_NOTAVAIL;
    comm->receives_wanted = RECEIVES;
    comm->pool_size = mutant_is("posted-count-drifts") ? 32 * RECORDS : RECORDS;
    comm->pool = malloc(comm->pool_size * sizeof *comm->pool);
    comm->pool_region =
        region_open(comm->device, comm->pool, comm->pool_size * sizeof *comm->pool, NCCL_PTR_HOST);
    if (!comm->pool_region || fi_cq_open(domain, &cq, &comm->cq, NULL) != 0 ||
        fi_av_open(domain, &av, &comm->av, NULL) != 0 ||
        fi_endpoint(domain, comm->device->info, &comm->endpoint, NULL) != 0)
        return false;
    secure_placement(comm);
    return fi_ep_bind(comm->endpoint, &comm->av->fid, 0) == 0 &&
           fi_ep_bind(comm->endpoint, &comm->cq->fid, FI_TRANSMIT | FI_RECV) == 0 &&
           fi_enable(comm->endpoint) == 0 &&
           fi_getname(&comm->endpoint->fid, comm->address, &address_bytes) == 0;
}

void wire_fence(struct specimen_comm *comm)
{
    if (comm->endpoint)
        fi_close(&comm->endpoint->fid);
    comm->endpoint = NULL;
    comm->failed = true;
}

void wire_close(struct specimen_comm *comm)
{
    wire_fence(comm);
    if (comm->av)
        fi_close(&comm->av->fid);
    if (comm->cq)
        fi_close(&comm->cq->fid);
    if (comm->pool_region)
        region_release(comm->pool_region);
    free(comm->pool);
}

static void fail(struct specimen_comm *comm, const char *what, long error)
{
    specimen_warn(what, error);
    comm->failed = true;
}

bool wire_meet(struct specimen_comm *comm, const void *address, fi_addr_t *known_as)
{
    int inserted = fi_av_insert(comm->av, address, 1, known_as, 0, NULL);
    if (inserted != 1)
        fail(comm, "fi_av_insert", inserted);
    return inserted == 1;
}

/* The limits on requests and receives keep the pool from running out. */
static struct specimen_operation *take(struct specimen_comm *comm)
{
    struct specimen_operation *record = TAILQ_FIRST(&comm->spare);
    if (record)
        TAILQ_REMOVE(&comm->spare, record, link);
    else if (comm->pool_used < comm->pool_size)
        record = &comm->pool[comm->pool_used++];
    else
        abort();
    *record = (struct specimen_operation){
        .comm = comm, .local = &record->message, .region = comm->pool_region};
    return record;
}

void wire_recycle(struct specimen_operation *record)
{
    TAILQ_INSERT_TAIL(&record->comm->spare, record, link);
    record->comm = NULL;
}

struct specimen_operation *wire_queue(struct specimen_comm *comm, enum specimen_verb operation,
                                      struct specimen_request *request,
                                      struct specimen_message message)
{
    struct specimen_operation *record = take(comm);
    record->operation = operation;
    record->request = request;
    record->message = message;
    TAILQ_INSERT_TAIL(&comm->outbox, record, link);
    comm->transmits++;
    if (request)
        request->records++;
    return record;
}

static ssize_t post(struct specimen_operation *record)
{
    struct specimen_comm *comm = record->comm;
    const struct specimen_message *message = &record->message;
    bool handshake = record->operation == OPERATION_SEND && message->kind <= WELCOME;
    void *descriptor = fi_mr_desc(record->region->mr);
    if (handshake && mutant_is("handshake-without-descriptor"))
        descriptor = NULL;
    if (record->operation == OPERATION_READ)
        return fi_read(comm->endpoint, record->message.bytes, 1, descriptor, comm->self,
                       message->address, message->key, record);
    if (record->operation == OPERATION_SEND) {
        struct iovec whole = {record->local, sizeof *message};
        struct fi_msg send = {&whole, &descriptor, 1, comm->peer, record, 0};
        return fi_sendmsg(comm->endpoint, &send, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
    }
    struct iovec from = {record->local, message->size};
    struct fi_rma_iov to = {message->address, message->size, message->key};
    struct fi_msg_rma write = {&from, &descriptor, 1, comm->peer, &to, 1, record, 0};
    return fi_writemsg(comm->endpoint, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

/* Whether a record that met -FI_EAGAIN stays in the outbox. */
static bool retries(const struct specimen_operation *record)
{
    bool hello = record->operation == OPERATION_SEND && record->message.kind == HELLO;
    if (hello && mutant_is("retry-leaks-request")) {
        static struct specimen_request *volatile attempt;
        attempt = calloc(1, sizeof *attempt);
    }
    if (record->operation == OPERATION_WRITE && mutant_is("refused-write-dropped"))
        return false;
    return !(hello && mutant_is("refused-hello-dropped"));
}

void wire_transmit(struct specimen_comm *comm)
{
    struct specimen_operation *record;
    while (comm->endpoint && !comm->failed && comm->peer != FI_ADDR_NOTAVAIL &&
           (record = TAILQ_FIRST(&comm->outbox))) {
        ssize_t status = post(record);
        if (status == -FI_EAGAIN && retries(record))
            return;
        TAILQ_REMOVE(&comm->outbox, record, link);
        if (status != 0 && status != -FI_EAGAIN)
            fail(comm, "posting", status);
    }
}

static void refill(struct specimen_comm *comm)
{
    while (comm->endpoint && !comm->failed && comm->receives_posted < comm->receives_wanted) {
        struct specimen_operation *record = take(comm);
        ssize_t status = fi_recv(comm->endpoint, record->local, sizeof record->message,
                                 fi_mr_desc(record->region->mr), FI_ADDR_UNSPEC, record);
        if (status != 0) {
            wire_recycle(record);
            if (status != -FI_EAGAIN)
                fail(comm, "fi_recv", status);
            return;
        }
        comm->receives_posted++;
    }
}

static void complete(struct specimen_comm *comm, const struct fi_cq_msg_entry *entry)
{
    struct specimen_operation *record = entry->op_context;
    if (record->operation != OPERATION_RECEIVE) {
        comm->transmits--;
        if (record->request)
            transfer_transmitted(record, entry->len);
        wire_recycle(record);
        return;
    }
    comm->receives_posted--;
    if (record->message.kind >= ADVERT && record->message.kind <= WRITTEN) {
        transfer_received(record);
    } else {
        connection_received(comm, &record->message);
        wire_recycle(record);
    }
}

static bool read_error(struct specimen_comm *comm, struct fi_cq_err_entry *entry)
{
    if (!mutant_is("error-entry-reused"))
        *entry = (struct fi_cq_err_entry){0};
    ssize_t status = fi_cq_readerr(comm->cq, entry, 0);
    if (status == -FI_EAGAIN && !mutant_is("late-error-entry-fatal"))
        return false;
    if (status != 1) {
        fail(comm, "fi_cq_readerr", status);
        return false;
    }
    struct specimen_operation *record = entry->op_context;
    specimen_warn("a transfer", -entry->err);
    if (record && record->request && !mutant_is("error-only-logged"))
        record->request->failed = true;
    if (!mutant_is("error-stays-with-its-request") && !mutant_is("error-only-logged"))
        comm->failed = true;
    return true;
}

void wire_progress(struct specimen_comm *comm)
{
    struct fi_cq_err_entry error = {0};
    while (comm->endpoint) {
        struct fi_cq_msg_entry entry;
        ssize_t status = fi_cq_read(comm->cq, &entry, 1);
        if (status == 1) {
            complete(comm, &entry);
        } else if (status != -FI_EAVAIL || !read_error(comm, &error)) {
            if (status != -FI_EAGAIN && status != -FI_EAVAIL)
                fail(comm, "fi_cq_read", status);
            break;
        }
    }
    refill(comm);
    wire_transmit(comm);
}
