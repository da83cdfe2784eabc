#include "conformance/mutants/specimen/specimen.h"

#include <stdlib.h>
#include <string.h>

enum {
    REPLY_BUFFERS = 32
};

static LIST_HEAD(, specimen_comm) comms;
static LIST_HEAD(, specimen_listener) listeners;
static struct specimen_comm *helped;

static void destroy(struct specimen_comm *comm)
{
    wire_close(comm);
    for (struct specimen_registration *each = LIST_FIRST(&comm->registrations), *next; each;
         each = next) {
        next = LIST_NEXT(each, link);
        memory_deregister(comm, each);
    }
    transfers_free(comm);
    LIST_REMOVE(comm, link);
    if (helped == comm)
        helped = NULL;
    memset(comm, 0xdd, sizeof *comm);
    free(comm);
}

static struct specimen_comm *create(void *context, int device_index, bool sends)
{
    struct specimen_device *device = device_at(device_index);
    if (!device)
        return NULL;
    struct specimen_comm *comm = malloc(sizeof *comm);
    *comm = (struct specimen_comm){
        .context = context, .device = device, .sends = sends, .last_eager = -1};
    TAILQ_INIT(&comm->requests);
    TAILQ_INIT(&comm->released);
    LIST_INSERT_HEAD(&comms, comm, link);
    if (wire_open(comm))
        return comm;
    destroy(comm);
    return NULL;
}

ncclResult_t connection_listen(void *context, int device, struct specimen_handle *handle,
                               void **result)
{
    struct specimen_comm *comm = create(context, device, false);
    if (!comm)
        return specimen_warn("listen", -FI_EOTHER);
    wire_progress(comm);
    struct specimen_listener *listener = malloc(sizeof *listener);
    *listener = (struct specimen_listener){.context = context, .comm = comm};
    LIST_INSERT_HEAD(&listeners, listener, link);
    *handle = (struct specimen_handle){.device = device};
    memcpy(handle->address, comm->address, sizeof handle->address);
    *result = listener;
    return ncclSuccess;
}

/* The connections that hold one of the receive buffers set aside for replies. */
static int reply_buffers_taken(void)
{
    int count = 0;
    for (struct specimen_comm *comm = LIST_FIRST(&comms); comm; comm = LIST_NEXT(comm, link))
        count += comm->sends && comm->receives_wanted > 0;
    return count;
}

static bool is_local(const struct specimen_handle *handle)
{
    for (struct specimen_comm *comm = LIST_FIRST(&comms); comm; comm = LIST_NEXT(comm, link))
        if (memcmp(comm->address, handle->address, ADDRESS_BYTES) == 0)
            return true;
    return false;
}

static ncclResult_t start_connecting(void *context, int device, struct specimen_handle *handle)
{
    struct specimen_comm *comm = create(context, device, true);
    if (!comm)
        return specimen_warn("connect", -FI_EOTHER);
    if (mutant_is("failed-connect-left-in-handle"))
        handle->connecting = comm;
    if (!wire_meet(comm, handle->address, &comm->peer)) {
        destroy(comm);
        return ncclSystemError;
    }
    if (mutant_is("reply-finds-no-buffer") && reply_buffers_taken() > REPLY_BUFFERS)
        comm->receives_wanted = 0;
    struct specimen_message hello = {.kind = HELLO};
    memcpy(hello.bytes, comm->address, sizeof comm->address);
    wire_queue(comm, OPERATION_SEND, NULL, hello);
    handle->connecting = comm;
    return ncclSuccess;
}

ncclResult_t connection_connect(void *context, int device, struct specimen_handle *handle,
                                void **result)
{
    *result = NULL;
    if ((unsigned)handle->device >= MAX_DEVICES)
        return specimen_warn("reading the handle", -FI_EINVAL);
    ncclResult_t status =
        handle->connecting ? ncclSuccess : start_connecting(context, device, handle);
    struct specimen_comm *comm = handle->connecting;
    if (status != ncclSuccess || !comm)
        return status;
    do
        wire_progress(comm);
    while (mutant_is("self-connect-blocks") && is_local(handle) && !comm->greeted && !comm->failed);
    if (comm->failed) {
        handle->connecting = NULL;
        destroy(comm);
        return ncclRemoteError;
    }
    bool impatient = mutant_is("reply-finds-no-buffer") && comm->transmits == 0;
    if (comm->greeted || specimen_connects_lazily || impatient) {
        handle->connecting = NULL;
        comm->delivered = true;
        *result = comm;
    }
    return ncclSuccess;
}

ncclResult_t connection_accept(struct specimen_listener *listener, void **result)
{
    *result = NULL;
    struct specimen_comm *comm = listener->comm;
    if (!comm)
        return specimen_warn("a second accept", -FI_ENOSYS);
    wire_progress(comm);
    if (comm->failed)
        return ncclRemoteError;
    if ((comm->greeted && comm->transmits == 0) || specimen_connects_lazily) {
        listener->comm = NULL;
        comm->delivered = true;
        *result = comm;
    }
    return ncclSuccess;
}

void connection_received(struct specimen_comm *comm, const struct specimen_message *message)
{
    if (message->kind == GOODBYE) {
        comm->peer_left = true;
    } else if (message->kind == WELCOME) {
        comm->greeted = true;
    } else if (!comm->greeted && wire_meet(comm, message->bytes, &comm->peer)) {
        comm->greeted = true;
        if (!mutant_is("welcome-sent-by-irecv"))
            wire_queue(comm, OPERATION_SEND, NULL, (struct specimen_message){.kind = WELCOME});
    }
}

/* Only the side that is idle takes part, so an abort at one end alone strands the other. */
static void say_goodbye(struct specimen_comm *comm)
{
    if (comm->request_count > 0)
        return;
    if (!comm->sends)
        wire_queue(comm, OPERATION_SEND, NULL, (struct specimen_message){.kind = GOODBYE});
    while (!comm->failed && (comm->sends ? !comm->peer_left : comm->transmits > 0))
        wire_progress(comm);
}

void connection_close(struct specimen_comm *comm)
{
    if (!comm || (mutant_is("close-leaves-transfers") && comm->request_count > 0))
        return;
    if (mutant_is("close-waits-for-goodbye"))
        say_goodbye(comm);
    destroy(comm);
}

void connection_close_listener(struct specimen_listener *listener)
{
    if (!listener)
        return;
    if (listener->comm)
        destroy(listener->comm);
    LIST_REMOVE(listener, link);
    free(listener);
}

void connections_close_all(const void *context)
{
    for (struct specimen_listener *each = LIST_FIRST(&listeners), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->context == context)
            connection_close_listener(each);
    }
    for (struct specimen_comm *each = LIST_FIRST(&comms), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->context == context)
            destroy(each);
    }
}

/* As with a shared completion queue, one comm's caller also handles the others' completions. */
void connections_help_next(void)
{
    helped = helped ? LIST_NEXT(helped, link) : NULL;
    if (!helped)
        helped = LIST_FIRST(&comms);
    if (helped && helped->delivered)
        wire_progress(helped);
}
