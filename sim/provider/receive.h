/* Posted receives, and their matching with messages. */
#ifndef RAILYARD_SIM_PROVIDER_RECEIVE_H
#define RAILYARD_SIM_PROVIDER_RECEIVE_H

#include "sim/provider/operation.h"

struct receive {
    struct buffer buffer;
    struct context context;
    const struct endpoint *source; /* null for any */
    uint64_t tag, ignore;
    bool hidden, doomed;
    /* A multi-receive buffer gives each message a part of itself, and is done with the last. */
    bool is_multiple, is_used_up;
    unsigned parts_out;
    struct receive *whole;
    TAILQ_ENTRY(receive) entry;
};

ssize_t receive_post(struct endpoint *endpoint, const struct request *request);
void receive_cancel(struct endpoint *endpoint, const void *context);
/* Forgets a dead endpoint's receives and unexpected messages. */
void receives_discard(struct endpoint *endpoint);

/* Gives the operation the oldest receive that fits it, if there is one. */
bool receive_match(struct operation *operation);
/* Keeps it until a receive that fits is posted, and then tells the carrier. */
void receive_expect(struct operation *operation);
void receive_withdraw(struct operation *operation);

void receive_free(struct receive *receive);

/* Why the matched receive cannot take the message, or null. */
const struct failure *receive_obstacle(const struct operation *operation);
/* Tells the target, where it is told at all, that the operation has landed or failed. */
void receive_complete(struct operation *operation, const struct failure *failure);

#endif
