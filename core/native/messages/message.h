/* Tagged messages. A small one travels in its record while the receiver has room for its bytes; any
 * other is offered, and pulled once it is matched. Either way its envelope leaves in posting order,
 * which is all that matching needs. */
#ifndef RAILYARD_CORE_NATIVE_MESSAGES_MESSAGE_H
#define RAILYARD_CORE_NATIVE_MESSAGES_MESSAGE_H

#include "core/native/base/remote.h"
#include "core/native/base/request.h"

struct messages {
    struct tag_matcher matcher;
    struct allowance room; /* for each peer's unmatched messages */
    struct list prefetches;
};

extern const struct request_ops send_ops, receive_ops;

void messages_init(ry_context *context, struct allowance room);
void messages_init_peer(struct remote *remote);
void messages_free(ry_context *context);

/* An eager send whose bytes have been copied, but might still be lost with this rank. */
bool send_is_undelivered(const ry_request *request);

/* Cancels it, matched or not, and keeps its message for the next. Its buffer must be staged. False,
 * with nothing changed, without memory. */
bool receive_give_up(ry_request *request);

/* What a peer may send, at first, to a rank with this much room. */
struct allowance message_allowance(struct allowance room);

/* Why no message can come from `peer`, which may be RY_ANY_SOURCE; or RY_OK. Sets `culprit`. */
ry_result message_check_source(const ry_comm *comm, int peer, int *culprit);

bool message_take_eager(struct remote *remote, const void *body, size_t size);
bool message_take_offer(struct remote *remote, const void *body, size_t size);
bool message_take_credit(struct remote *remote, const void *body, size_t size);
void messages_fail(struct remote *remote);

#endif
