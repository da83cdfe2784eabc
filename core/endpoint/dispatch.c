#include "core/endpoint/dispatch.h"

#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/inquiry.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/control/will.h"
#include "core/endpoint/handshake.h"
#include "core/endpoint/liveness/probe.h"
#include "core/endpoint/session.h"
#include "core/endpoint/transport.h"

static bool take_for_session(struct peer *peer, unsigned type, const void *body, size_t size)
{
    switch (type) {
    case RECORD_CONNECT:
        return handshake_take_request(peer, body, size);
    case RECORD_GOODBYE:
    case RECORD_ADDRESS:
        return session_take_record(peer, type, body, size);
    case RECORD_WILL_ASK:
    case RECORD_WILL_READY:
        return will_take_record(peer, type, body, size);
    case RECORD_LANE_OPEN:
    case RECORD_LANE_RESET:
    case RECORD_LANE_QUERY:
        return inlet_take_record(peer, type, body, size);
    case RECORD_LANE_READY:
    case RECORD_LANE_REFUSED:
    case RECORD_LANE_RESET_DONE:
        return outlet_take_record(peer, type, body, size);
    case RECORD_LANE_REPORT:
        return inquiry_take_report(peer, body, size);
    default:
        return false;
    }
}

/* `connection` is NULL if it has been closed, and its records are then dropped. */
static bool take_for_connection(struct peer *peer, struct connection *connection, unsigned type,
                                const void *body, size_t size)
{
    if (type >= RECORD_CLIENT && connection && connection->state == CONNECTION_OPEN)
        return connection->handlers->record(connection, type, body, size);
    if (type == RECORD_ACCEPT)
        return handshake_take_accept(peer, connection, body, size);
    if (!connection)
        return true;
    if (type == RECORD_CLOSE)
        return connection_take_close(connection, body, size);
    if (connection->state != CONNECTION_OPEN)
        return connection->state != CONNECTION_CONNECTING;
    if (type == RECORD_LANDED)
        return transfers_take_confirmation(connection, body, size);
    const struct transport *transport = peer->endpoint->transport;
    return type >= RECORD_TRANSPORT && transport->record &&
           transport->record(connection, type, body, size);
}

/* A malformed record ends its connection, and only one for the session ends them all. */
static bool take_records(struct peer *peer, const char *records, size_t size)
{
    for (size_t at = 0; at < size && peer->state == PEER_OPEN;) {
        const struct addressed_record *record = (const void *)(records + at);
        if (size - at < sizeof *record || record->header.size > size - at - sizeof *record)
            return false;
        unsigned type = record->header.type, length = record->header.size;
        at += sizeof *record + round_up(length, WIRE_ALIGNMENT);
        if (!record->connection) {
            if (!take_for_session(peer, type, record + 1, length))
                return false;
            continue;
        }
        struct connection *connection = connection_find(peer->endpoint, record->connection);
        if (connection && connection->peer != peer)
            connection = NULL;
        if (!take_for_connection(peer, connection, type, record + 1, length) && connection)
            connection_fail(connection, -EPROTO, "malformed record (type %u, %u bytes)", type,
                            length);
    }
    return true;
}

void dispatch_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size)
{
    const struct frame_header *header = wire_header(frame, size);
    if (!header)
        return;
    if (header->kind == FRAME_PING || header->kind == FRAME_PONG) {
        probe_take_frame(endpoint, rail, frame, size);
        return;
    }
    struct peer *peer = peer_by_id(endpoint, header->target);
    if (!peer || !peer->remote_id || peer->state == PEER_ENDED)
        return;
    if (peer->state == PEER_GREETING)
        session_open(peer, rail);
    peer_hear(peer, rail);
    bool good =
        link_take_ack(peer, header->acknowledged) &&
        (header->kind == FRAME_RECORDS ? link_take_frame(peer, rail, frame, size, take_records)
         : header->kind == FRAME_WILL  ? will_read(peer, rail, frame, size, take_records)
                                       : header->kind == FRAME_ACK);
    if (!good)
        peer_end(peer, -EPROTO, "malformed frame (kind %u, %zu bytes)", header->kind, size);
}
