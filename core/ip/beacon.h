/* A process's listening TCP port on each of its interfaces. The kernel answers there however busy
 * the process is, so a peer can find out which addresses reach it. A peer may also put a question,
 * and get one answer. Not thread-safe. */
#ifndef RAILYARD_CORE_IP_BEACON_H
#define RAILYARD_CORE_IP_BEACON_H

#include "core/ip/interface.h"

#include <poll.h>

enum {
    BEACON_ADDRESSES_MAX = 16
};

struct beacon {
    const struct ip_interfaces *interfaces;
    unsigned port;
    struct pollfd listeners[IP_INTERFACES_MAX]; /* by interface; -1 for a repeated address */
};

/* What a peer needs to find a beacon. */
struct beacon_address {
    uint32_t network; /* equal for processes that share their interfaces */
    uint64_t key;     /* the owner's to choose, and comes back as the question */
    unsigned count;
    union ip_address addresses[BEACON_ADDRESSES_MAX]; /* the owner's choice first */
};

/* Takes its port from FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE, if those are set. */
int beacon_open(struct beacon *beacon, const struct ip_interfaces *interfaces, struct cause *cause);
void beacon_close(struct beacon *beacon);

/* Fills all the room, which must be at least 40 bytes, with as many addresses as fit. */
void beacon_address_pack(const struct beacon *beacon, unsigned chosen, uint64_t key, void *packed,
                         size_t room);
/* False unless those are the undamaged bytes of a beacon's address. */
bool beacon_address_unpack(struct beacon_address *address, const void *packed, size_t room);

/* A blocking descriptor for a peer that has sent something, and the interface on which it came.
 * Else -1, with errno EAGAIN if the time ran out. */
int beacon_accept(struct beacon *beacon, int timeout_ms, unsigned *interface);

struct beacon_question {
    uint64_t key;
    unsigned interface; /* on which it came */
    int descriptor;
};

/* False if none waits. Each must be answered. */
bool beacon_take_question(struct beacon *beacon, struct beacon_question *question);
void beacon_answer(const struct beacon_question *question, const void *answer, size_t size);

#endif
