/* NCCL picks a device at each end, knowing nothing of what reaches what. On IP, a handle therefore
 * also leads to the listener's beacon. If the two devices do not reach each other, the connecting
 * side finds two that do, and asks through the beacon for a handle on that one. Thread-safe. */
#ifndef RAILYARD_CORE_NCCL_DETOUR_H
#define RAILYARD_CORE_NCCL_DETOUR_H

#include "core/base/list.h"
#include "core/endpoint/network.h"
#include "core/ip/beacon.h"

enum {
    /* A handle with a beacon holds the endpoint's bytes, and then the beacon's address. */
    DETOUR_ENDPOINT_BYTES = 56,
    DETOUR_HANDLE_BYTES = 120,
};

/* A listener's readiness to listen on other devices. Zeroed, it is no offer. */
struct detour_offer {
    uint64_t key;
    struct list of_all, requests;
};

bool detour_is_possible(const struct network *network, size_t handle_size);
/* Writes the beacon's part of the handle. */
int detour_offer(struct detour_offer *offer, const struct network *network, unsigned device,
                 void *handle, struct cause *cause);
void detour_withdraw(struct detour_offer *offer);
bool detour_take_request(struct detour_offer *offer, struct beacon_question *question);
/* With DETOUR_ENDPOINT_BYTES of a handle, or NULL to refuse. */
void detour_answer(const struct beacon_question *question, const char *handle);

struct detour {
    unsigned device;
    size_t handle_size;
    char handle[DETOUR_HANDLE_BYTES];
};

/* Where to connect from and to, given NCCL's choices; -EINPROGRESS until that is known. Once a
 * connection is `under_way`, only the device is given. */
int detour_find(const struct network *network, unsigned device, const void *handle, bool under_way,
                struct detour *detour, struct cause *cause);

/* Before the network closes, and after every offer has been withdrawn. */
void detours_close(void);

#endif
