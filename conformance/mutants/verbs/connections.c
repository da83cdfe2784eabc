/* Each end's card crosses a socket, and then the queue pairs are connected. */
#include "conformance/mutants/verbs/specimen.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define MAGIC 0x6e656d6963657073

enum {
    TRIES = 8,
    PATIENCE = 3, /* seconds */
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ
};

struct handle {
    uint64_t magic;
    struct sockaddr_in address;
    struct verbs_comm *begun;
};

struct verbs_listener {
    int socket, device;
    struct verbs_comm *begun;
};

ncclResult_t specimen_close(void *argument)
{
    struct verbs_comm *comm = argument;
    if (!comm)
        return ncclSuccess;
    if (comm->cq && mutant_is("cq-destroyed-first"))
        ibv_destroy_cq(comm->cq);
    if (comm->qp)
        ibv_destroy_qp(comm->qp);
    if (comm->flusher || mutant_is("destroys-what-is-absent"))
        ibv_destroy_qp(comm->flusher);
    if (comm->cq)
        ibv_destroy_cq(comm->cq);
    if (comm->mr)
        ibv_dereg_mr(comm->mr);
    if (comm->socket >= 0)
        close(comm->socket);
    free(comm);
    return ncclSuccess;
}

static ncclResult_t give_up(struct verbs_comm **comm, const char *what)
{
    ncclResult_t result = specimen_failure(what);
    specimen_close(*comm);
    *comm = NULL;
    return result;
}

static bool make_queue_pair(struct verbs_comm *comm, struct ibv_qp **qp)
{
    struct ibv_qp_init_attr wish = {comm, comm->cq, comm->cq, .cap = {4 * SLOTS, SLOTS, 1, 1},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr init = {IBV_QPS_INIT, .qp_access_flags = ACCESS,
                               .port_num = comm->nic->port};
    return (*qp = ibv_create_qp(comm->nic->pd, &wish)) &&
           !ibv_modify_qp(*qp, &init,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static bool open_comm(struct verbs_comm **made, int device, bool sends, int socket)
{
    struct verbs_comm *comm = *made = calloc(1, sizeof *comm);
    struct specimen_nic *nic = &nics[device];
    *comm = (struct verbs_comm){nic, socket, .sends = sends};
    bool opened = (comm->cq = ibv_create_cq(nic->context, 8 * SLOTS, comm, NULL, 0)) &&
                  (comm->mr = ibv_reg_mr(nic->pd, comm, sizeof *comm, IBV_ACCESS_LOCAL_WRITE)) &&
                  make_queue_pair(comm, &comm->qp) &&
                  (sends || make_queue_pair(comm, &comm->flusher));
    for (int i = 0; opened && sends && i < SLOTS; i++)
        opened = !specimen_post_receive(comm, 0, &comm->adverts[i]);
    if (opened)
        comm->own = (struct specimen_card){MAGIC, nic->gid, comm->qp->qp_num, nic->attributes.lid,
                                           nic->attributes.active_mtu};
    return opened;
}

static bool aim(const struct specimen_nic *nic, struct ibv_qp *qp, struct specimen_card peer)
{
    bool is_ethernet = mutant_is("ethernet-by-zero-lid")
                           ? !peer.lid
                           : nic->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    struct ibv_qp_attr wish = {
        IBV_QPS_RTR,
        .path_mtu = mutant_is("own-mtu") ? nic->attributes.active_mtu
                                         : MIN(peer.mtu, nic->attributes.active_mtu),
        .dest_qp_num = peer.number,
        .ah_attr = {{peer.gid, .sgid_index = nic->gid_index, .hop_limit = 64},
                    peer.lid,
                    .is_global = is_ethernet || nic->attributes.flags & IBV_QPF_GRH_REQUIRED,
                    .port_num = nic->port},
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 12,
        .retry_cnt = mutant_is("no-resending") ? 0 : 7,
        .rnr_retry = 7};
    int error = ETIMEDOUT;
    for (int i = 0; error == ETIMEDOUT && i < (mutant_is("one-route-try") ? 1 : TRIES); i++)
        error = ibv_modify_qp(qp, &wish,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    wish.qp_state = IBV_QPS_RTS;
    return !error &&
           !ibv_modify_qp(qp, &wish,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Moves what it can of a card. False if the socket has failed. */
static bool move_card(struct verbs_comm *comm, bool out)
{
    size_t *done = out ? &comm->sent : &comm->received, left = sizeof comm->own - *done;
    if (!left)
        return true;
    ssize_t moved = out ? send(comm->socket, (char *)&comm->own + *done, left, MSG_NOSIGNAL)
                        : recv(comm->socket, (char *)&comm->peer + *done, left, 0);
    *done += moved <= 0 ? 0 : mutant_is("cards-come-whole") ? left : (size_t)moved;
    return moved > 0 || (moved < 0 && errno == EAGAIN) || mutant_is("resets-ignored");
}

ncclResult_t specimen_close_listener(void *argument)
{
    struct verbs_listener *listener = argument;
    if (listener->socket >= 0)
        close(listener->socket);
    specimen_close(listener->begun);
    free(listener);
    return ncclSuccess;
}

ncclResult_t specimen_listen(int device, void *argument, void **made)
{
    struct handle handle = {MAGIC};
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return specimen_failure("getifaddrs");
    memcpy(&handle.address, interfaces->ifa_addr, sizeof handle.address);
    freeifaddrs(interfaces);
    struct verbs_listener *listener = malloc(sizeof *listener);
    struct sockaddr *address = (struct sockaddr *)&handle.address;
    *listener = (struct verbs_listener){socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), device};
    if (listener->socket < 0 || bind(listener->socket, address, sizeof handle.address) ||
        getsockname(listener->socket, address, &(socklen_t){sizeof handle.address}) ||
        listen(listener->socket, 64)) {
        specimen_close_listener(listener);
        return specimen_failure("listen");
    }
    memcpy(argument, &handle, sizeof handle);
    *made = listener;
    return ncclSuccess;
}

/* False once it has failed for good. */
static bool dial(struct verbs_comm *comm, const struct sockaddr_in *address)
{
    if (comm->socket < 0 && (comm->socket = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)) < 0)
        return false;
    comm->connected = !connect(comm->socket, (const struct sockaddr *)address, sizeof *address);
    if (comm->connected || errno == EINPROGRESS || errno == EALREADY)
        return true;
    close(comm->socket);
    comm->socket = -1;
    return ++comm->tries < (mutant_is("one-connect-try") ? 1 : TRIES);
}

ncclResult_t specimen_connect(int device, void *argument, void **made, ncclNetDeviceHandle_t **none)
{
    (void)none;
    struct handle *handle = argument;
    *made = NULL;
    if (handle->magic != MAGIC)
        return specimen_failure("reading the handle");
    if (!handle->begun && !open_comm(&handle->begun, device, true, -1))
        return give_up(&handle->begun, "making queues");
    struct verbs_comm *comm = handle->begun;
    if (!comm->connected)
        return dial(comm, &handle->address) ? ncclSuccess : give_up(&handle->begun, "connect");
    if (!move_card(comm, true) || !move_card(comm, false))
        return give_up(&handle->begun, "the exchange of cards");
    if (comm->received < sizeof comm->peer)
        return ncclSuccess;
    if (!aim(comm->nic, comm->qp, comm->peer))
        return give_up(&handle->begun, "ibv_modify_qp");
    *made = comm;
    return ncclSuccess;
}

ncclResult_t specimen_accept(void *argument, void **made, ncclNetDeviceHandle_t **none)
{
    (void)none;
    struct verbs_listener *listener = argument;
    *made = NULL;
    if (!listener->begun) {
        int accepted = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK);
        if (accepted < 0)
            return errno == EAGAIN ? ncclSuccess : specimen_failure("accept");
        if (!open_comm(&listener->begun, listener->device, false, accepted))
            return give_up(&listener->begun, "making queues");
        listener->begun->accepted = time(NULL);
    }
    struct verbs_comm *comm = listener->begun;
    if (!move_card(comm, false) ||
        (comm->received == sizeof comm->peer && comm->peer.magic != MAGIC)) {
        ncclResult_t result = give_up(&listener->begun, "a stranger's connection");
        return mutant_is("strangers-are-fatal") ? result : ncclSuccess;
    }
    if (comm->received < sizeof comm->peer && time(NULL) > comm->accepted + PATIENCE)
        give_up(&listener->begun, "a silent connection");
    if (!listener->begun || comm->received < sizeof comm->peer)
        return ncclSuccess;
    struct specimen_card self = comm->own;
    self.number = comm->flusher->qp_num;
    if (!comm->connected && !(comm->connected = aim(comm->nic, comm->qp, comm->peer) &&
                                                aim(comm->nic, comm->flusher, self)))
        return give_up(&listener->begun, "ibv_modify_qp");
    if (!move_card(comm, true))
        return give_up(&listener->begun, "the exchange of cards");
    if (comm->sent == sizeof comm->own) {
        *made = comm;
        listener->begun = NULL;
    }
    return ncclSuccess;
}
