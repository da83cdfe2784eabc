/* A small verbs plugin for the tests, with the defect that NCCL_NET_MUTANT names. The receiver
 * sends an advert for each buffer, and the sender fills it with a write and an immediate. */
#ifndef RAILYARD_CONFORMANCE_MUTANTS_VERBS_SPECIMEN_H
#define RAILYARD_CONFORMANCE_MUTANTS_VERBS_SPECIMEN_H

#include "nccl/net.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
    SLOTS = NCCL_NET_MAX_REQUESTS
};

struct specimen_nic {
    struct ibv_context *context;
    struct ibv_pd *pd;
    char *pci_path;
    union ibv_gid gid;
    int port, gid_index;
    struct ibv_port_attr attributes;
    char name[80];
    bool has_peermem, has_dmabuf, dead;
};

/* What each end tells the other. */
struct specimen_card {
    uint64_t magic;
    union ibv_gid gid;
    uint32_t number, lid, mtu;
};

struct verbs_comm {
    struct specimen_nic *nic;
    int socket, tries;
    time_t accepted;
    bool sends, connected, failed;
    struct specimen_card own, peer;
    size_t sent, received; /* of the cards */
    struct ibv_cq *cq;
    struct ibv_qp *qp, *flusher;
    struct ibv_mr *mr; /* of this structure */

    struct advert {
        uint64_t address, size, key;
    } adverts[SLOTS];
    uint64_t advertised, filled;
    struct verbs_request {
        struct verbs_comm *comm; /* null if it is free */
        bool done;
        int size;
    } requests[2 * SLOTS];
    char flushed;
};

extern struct specimen_nic nics[];
extern ncclDebugLogger_t specimen_log;

bool mutant_is(const char *name);
/* Warns, and gives ncclSystemError. */
ncclResult_t specimen_failure(const char *what);
int specimen_post_receive(struct verbs_comm *comm, uint64_t id, struct advert *advert);

ncclResult_t specimen_listen(int device, void *handle, void **listener);
ncclResult_t specimen_connect(int device, void *handle, void **comm, ncclNetDeviceHandle_t **none);
ncclResult_t specimen_accept(void *listener, void **comm, ncclNetDeviceHandle_t **none);
ncclResult_t specimen_close(void *comm);
ncclResult_t specimen_close_listener(void *listener);

#endif
