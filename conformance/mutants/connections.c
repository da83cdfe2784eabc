/* Defects in listen, connect and accept. */
#include "conformance/mutants/mutant.h"

#include <stdlib.h>
#include <string.h>

static ncclResult_t listen_trusting_zeroes(LISTEN)
{
    char fresh[NCCL_NET_HANDLE_MAXSIZE];
    ncclResult_t result = specimen.listen(context, device, fresh, listener);
    memcpy(handle, fresh, offsetof(struct specimen_handle, connecting));
    return result;
}

static ncclResult_t listen_past_the_end(LISTEN)
{
    memset(handle, 0, NCCL_NET_HANDLE_MAXSIZE + 1);
    return SOUND_LISTEN;
}

static ncclResult_t listen_by_pointer(LISTEN)
{
    struct specimen_handle *real = calloc(1, sizeof *real);
    memcpy(handle, &real, sizeof real);
    return specimen.listen(context, device, real, listener);
}

static ncclResult_t connect_by_pointer(CONNECT)
{
    memcpy(&handle, handle, sizeof handle);
    return SOUND_CONNECT;
}

static ncclResult_t connect_blocking(CONNECT)
{
    ncclResult_t result;
    do
        result = SOUND_CONNECT;
    while (result == ncclSuccess && !*comm);
    return result;
}

static ncclResult_t accept_blocking(ACCEPT)
{
    ncclResult_t result;
    do
        result = SOUND_ACCEPT;
    while (result == ncclSuccess && !*comm);
    return result;
}

static const void *kept_handle;
static struct specimen_comm *kept_for;

static ncclResult_t connect_keeping_handle(CONNECT)
{
    ncclResult_t result = SOUND_CONNECT;
    kept_handle = handle;
    kept_for = *comm;
    return result;
}

/* Puts off looking up the peer until the first send. */
static ncclResult_t isend_by_kept_handle(ISEND)
{
    if (comm == kept_for) {
        char address[ADDRESS_BYTES];
        memcpy(address, kept_handle, sizeof address);
        specimen_lock();
        wire_meet(comm, address, &kept_for->peer);
        specimen_unlock();
        kept_for = NULL;
    }
    return SOUND_ISEND;
}

static void *accepted_from;
static struct specimen_comm *accepted;

static ncclResult_t accept_remembering(ACCEPT)
{
    ncclResult_t result = SOUND_ACCEPT;
    accepted_from = listener;
    accepted = *comm;
    return result;
}

static ncclResult_t close_listener_and_endpoint(void *listener)
{
    specimen_lock();
    if (accepted && listener == accepted_from)
        wire_fence(accepted);
    accepted = NULL;
    specimen_unlock();
    return specimen.closeListen(listener);
}

static ncclResult_t close_accepted_listener_only(void *listener)
{
    if (listener && ((struct specimen_listener *)listener)->comm)
        return ncclInternalError;
    return specimen.closeListen(listener);
}

static ncclResult_t connect_clearing_offload(CONNECT)
{
    *offload = NULL;
    return SOUND_CONNECT;
}

static ncclResult_t accept_filling_offload(ACCEPT)
{
    if (offload)
        ((volatile ncclNetDeviceHandle_t *)*offload)->needsProxyProgress = 1;
    return SOUND_ACCEPT;
}

/* Keeps the half-made connection in one place for all handles. */
static ncclResult_t connect_with_shared_state(CONNECT)
{
    static struct specimen_comm *connecting;
    char *state = (char *)handle + offsetof(struct specimen_handle, connecting);
    memcpy(state, &connecting, sizeof connecting);
    ncclResult_t result = SOUND_CONNECT;
    memcpy(&connecting, state, sizeof connecting);
    return result;
}

static ncclResult_t connect_to_same_index(CONNECT)
{
    struct specimen_handle peer;
    memcpy(&peer, handle, sizeof peer);
    return peer.device == device ? SOUND_CONNECT : ncclInternalError;
}

const struct mutant connection_mutants[] = {
    {"handle-assumed-zero", {.listen = listen_trusting_zeroes}},
    {"handle-overrun", {.listen = listen_past_the_end}},
    {"handle-holds-pointer", {.listen = listen_by_pointer, .connect = connect_by_pointer}},
    {"connect-blocks", {.connect = connect_blocking}},
    {"accept-blocks", {.accept = accept_blocking}},
    {"handle-kept", {.connect = connect_keeping_handle, .isend = isend_by_kept_handle}},
    {"listener-owns-endpoint",
     {.accept = accept_remembering, .closeListen = close_listener_and_endpoint}},
    {"idle-listener-unclosable", {.closeListen = close_accepted_listener_only}},
    {"offload-argument-trusted", {.connect = connect_clearing_offload}},
    {"offload-handle-trusted", {.accept = accept_filling_offload}},
    {"connects-share-state", {.connect = connect_with_shared_state}},
    {"device-indices-must-match", {.connect = connect_to_same_index}},
    {0},
};
