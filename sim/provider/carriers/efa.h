/* EFA. The device delivers reliable, unordered datagrams; efa-direct is the device alone, and efa
 * adds software that runs only in the client's calls: handshakes, matching and long messages.
 * cxi rides on the same datagrams, and does its matching and long messages in the device.
 * A function that is given a packet owns it. */
#ifndef RAILYARD_SIM_PROVIDER_CARRIERS_EFA_H
#define RAILYARD_SIM_PROVIDER_CARRIERS_EFA_H

#include "sim/provider/transfers/packet.h"
#include "sim/provider/transfers/receive.h"

extern const struct failure efa_unresponsive, efa_bad_remote, efa_bad_local, efa_not_ready;

static inline bool has_software(const struct fake_endpoint *endpoint)
{
    return endpoint->profile->id == PROFILE_EFA;
}

static inline bool device_matches(const struct fake_endpoint *endpoint)
{
    return endpoint->profile->id == PROFILE_CXI;
}

static inline bool is_long_send(const struct fake_operation *operation)
{
    size_t limit = operation->link->from->profile->eager_limit;
    return operation->work.kind == FAULT_CALL_SEND && limit && operation->length > limit;
}

/* The initiator's side. */
void efa_say_hello(struct peer_link *link);
void efa_end_handshake(struct peer_link *link, const struct failure *failure);
bool efa_admit(struct peer_link *link, bool is_rma);
void efa_start(struct fake_operation *operation);
void efa_note_missing(const struct packet *packet);
bool efa_follows_missing(const struct packet *packet);
void efa_note_arrival(const struct packet *packet);
void efa_leave_gap(struct peer_link *link, bool silently);
void efa_pump(struct fake_endpoint *endpoint);
void efa_give_up(struct sim_timer *timer);
void efa_lost(struct nic_packet *wire, bool silently);

/* The device, at the target. */
void efa_acknowledge(struct fake_operation *operation, const struct failure *failure);
void efa_refuse(struct packet *packet, const struct failure *failure);
void efa_land(struct packet *packet);
void efa_serve_read(struct packet *packet);

/* The efa fabric's software. */
void efa_hand_to_software(struct packet *packet);
/* What that software would do with a send's packet, at once. */
void efa_match_in_device(struct packet *packet);
void efa_end_backoff(struct packet *packet);
void efa_matched(struct fake_operation *operation);
void efa_progress(struct fake_endpoint *endpoint);
bool efa_needs_software(const struct packet *packet);

#endif
