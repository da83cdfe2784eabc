/* What the kernels do with one direction of a TCP connection, whether or not anybody makes calls:
 * bytes wait in the sender's buffer until its NIC has room and the receiver's buffer does. */
#ifndef RAILYARD_SIM_PROVIDER_CARRIERS_TCP_SOCKET_H
#define RAILYARD_SIM_PROVIDER_CARRIERS_TCP_SOCKET_H

#include "sim/provider/transfers/packet.h"

enum {
    TCP_PIECE = 128 << 10,
    TCP_HEADER = 64, /* the provider's, before each packet's bytes */
};

void socket_write(struct packet *packet, uint32_t session);
/* Outside the stream: to open a connection or to reset it. */
void socket_signal(struct peer_link *link, enum packet_type type, uint32_t session);
/* What has been written goes on being sent, and then the end of the stream. */
void socket_close(struct peer_link *link, uint32_t session);
/* What has not reached the receiver's buffer is lost. */
void socket_abort(struct peer_link *link, uint32_t session);
bool socket_was_reset(const struct peer_link *link, uint32_t session);

/* Whether the packet is still there to be read, and that it has been. */
bool socket_holds(const struct packet *packet);
void socket_read(const struct packet *packet);

void socket_arrived(struct nic_packet *wire);
void socket_lost(struct nic_packet *wire, bool silently);

#endif
