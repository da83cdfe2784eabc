/* Posted receives, and their matching with messages. */
#ifndef RAILYARD_SIM_PROVIDER_TRANSFERS_RECEIVE_H
#define RAILYARD_SIM_PROVIDER_TRANSFERS_RECEIVE_H

#include "sim/provider/transfers/operation.h"

struct fake_receive {
    struct nic_buffer buffer;
    struct context context;
    const struct fake_endpoint *source; /* null for any */
    uint64_t tag, ignore;
    bool hidden, doomed;
    /* A multi-receive buffer gives each message a part of itself, and is done with the last. */
    bool is_multiple, is_used_up;
    unsigned parts_out;
    struct fake_receive *whole;
    TAILQ_ENTRY(fake_receive) entry;
};

ssize_t receive_post(struct fake_endpoint *endpoint, const struct transfer_call *request);
void receive_cancel(struct fake_endpoint *endpoint, const void *context);
/* Forgets a dead endpoint's receives and unexpected messages. */
/* Each that is posted comes back as an error. */
void receives_fail(struct fake_endpoint *endpoint, const struct failure *failure);
void receives_discard(struct fake_endpoint *endpoint);

/* Gives the operation the oldest receive that fits it, if there is one. */
bool receive_match(struct fake_operation *operation);
/* Keeps it until a receive that fits is posted, and then tells the carrier. */
void receive_expect(struct fake_operation *operation);
void receive_withdraw(struct fake_operation *operation);

void receive_free(struct fake_receive *receive);

/* Why the matched receive cannot take the message, or null. */
const struct failure *receive_obstacle(const struct fake_operation *operation);
/* Tells the target, where it is told at all, that the operation has landed or failed. */
void receive_complete(struct fake_operation *operation, const struct failure *failure);

#endif
