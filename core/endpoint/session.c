#include "core/endpoint/session.h"

#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/control/will.h"
#include "core/endpoint/ending.h"
#include "core/endpoint/handle.h"
#include "core/endpoint/liveness/rails.h"
#include "core/endpoint/transport.h"

#include <string.h>

static struct peer *start(struct endpoint *endpoint, uint64_t identity, unsigned rail)
{
    struct peer *peer = peer_create(endpoint, identity);
    if (!peer)
        return NULL;
    link_init(&peer->link, rail);
    inlets_init(peer);
    outlets_init(peer);
    return peer;
}

/* A rail whose address the provider refuses is left out, unless no other is left. */
static int learn_addresses(struct peer *peer, const struct address *addresses, struct cause *cause)
{
    unsigned renewed = 0;
    int error =
        cause_set(cause, -EHOSTUNREACH, "the peer has no address on a rail that works here");
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        const struct path *path = &peer->paths[rail];
        if (path->destination && memcmp(&path->address, &addresses[rail], sizeof *addresses) == 0)
            continue;
        renewed |= 1U << rail;
        error = peer_set_address(peer, rail, &addresses[rail], cause) ?: error;
    }
    if (!peer_common_rails(peer)) {
        peer_end(peer, error, "%s", cause->text);
        return error;
    }
    rails_refresh(peer, renewed);
    return 0;
}

int session_find_or_start(struct endpoint *endpoint, uint64_t identity,
                          const struct address *addresses, struct peer **found, struct cause *cause)
{
    if ((*found = peer_by_identity(endpoint, identity)))
        return 0;
    /* Spread over NICs, not rails: on one socket, tcp's own acknowledgements ride on the answers.
     */
    struct peer *peer =
        start(endpoint, identity, endpoint->peers.sessions_made % endpoint->domain.nic_count);
    if (!peer)
        return cause_no_memory(cause);
    int error = learn_addresses(peer, addresses, cause);
    if (error)
        return error;
    unsigned rail = peer->link.rail;
    address_vector_describe(&endpoint->control.rails[rail].main.rx.port.vector,
                            peer->paths[rail].destination, peer->name, sizeof peer->name);
    *found = peer;
    return 0;
}

void session_request_connection(struct connection *connection)
{
    struct connect_request request = {connection->listener, connection->id};
    link_send(connection->peer, 0, RECORD_CONNECT, &request, sizeof request);
    if (connection->peer->state == PEER_GREETING)
        peer_assign(connection->peer, DUTY_PROBES);
}

static struct address own_address(const struct endpoint *endpoint, unsigned rail)
{
    return endpoint->rails_up & 1U << rail ? endpoint->control.rails[rail].main.rx.port.address
                                           : (struct address){0};
}

void session_write_greeting(const struct peer *peer, struct greeting_frame *greeting)
{
    const struct endpoint *endpoint = peer->endpoint;
    greeting->serial = peer->serial;
    greeting->transport = endpoint->transport->wire_id;
    greeting->rail_count = (uint16_t)endpoint->rail_count;
    greeting->will_room = (uint32_t)endpoint->control.will_room;
    memcpy(greeting->name, endpoint->name, sizeof greeting->name);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++)
        greeting->rails[rail] = own_address(endpoint, rail);
}

struct peer *session_take_greeting(struct endpoint *endpoint, unsigned rail,
                                   const struct greeting_frame *greeting)
{
    struct peer *peer = peer_by_identity(endpoint, greeting->probe.from);
    if (peer && (!peer->remote_id || peer->remote_id == greeting->probe.session))
        return peer;
    if (peer && greeting->serial <= peer->remote_serial)
        return NULL;
    if (peer)
        peer_end(peer, -ECONNRESET, "it is alive, but has given us up");
    return start(endpoint, greeting->probe.from, rail);
}

void session_take_introduction(struct peer *peer, const struct greeting_frame *greeting)
{
    struct cause cause;
    wire_text(peer->name, sizeof peer->name, greeting->name, sizeof greeting->name);
    peer->remote_id = greeting->probe.session;
    peer->remote_serial = greeting->serial;
    peer->will_room = smaller(greeting->will_room, peer->endpoint->control.will_room);
    if (!peer->remote_id)
        peer_end(peer, -EPROTO, "its greeting names no session");
    else if (handle_check_match(peer->endpoint, greeting->transport, greeting->rail_count, &cause))
        peer_end(peer, -EPROTO, "%s", cause.text);
    else
        learn_addresses(peer, greeting->rails, &cause);
}

void session_open(struct peer *peer, unsigned rail)
{
    peer->state = PEER_OPEN;
    /* If both greeted at once, on different rails, both settle on the lower. */
    if (peer->evidence.repeats > 0 || peer->paths[peer->link.rail].arrivals == 0)
        peer->link.rail = rail;
    for (unsigned lower = peer->link.rail; lower-- > 0;) {
        if (peer->paths[lower].arrivals > 0 || lower == rail)
            peer->link.rail = lower;
    }
    rails_refresh(peer, 0);
    peer_assign(peer, DUTY_PROBES);
}

void session_announce_rails(struct peer *peer, unsigned rails)
{
    for (unsigned rail = 0; rail < peer->endpoint->rail_count; rail++) {
        if (!(rails & 1U << rail))
            continue;
        struct rail_address news = {rail, peer->endpoint->era, own_address(peer->endpoint, rail)};
        struct cause ignored;
        peer_set_address(peer, rail, &peer->paths[rail].address, &ignored);
        link_send(peer, 0, RECORD_ADDRESS, &news, sizeof news);
    }
    if (peer->state != PEER_ENDED)
        rails_refresh(peer, rails);
}

static bool take_address(struct peer *peer, const struct rail_address *news, size_t size)
{
    const struct endpoint *endpoint = peer->endpoint;
    if (size != sizeof *news || news->rail >= endpoint->rail_count)
        return false;
    log_line(&endpoint->network->logger, LOG_INFO, "%s says that its NIC of rail %u %s", peer->name,
             news->rail, news->address.size ? "is back" : "is out");
    struct cause ignored;
    peer_set_address(peer, news->rail, &news->address, &ignored);
    peer->reopened |= 1U << news->rail;
    peer->paths[news->rail].era = (uint8_t)news->attempt;
    peer->outlets[news->rail].keys_changed = true;
    rails_refresh(peer, 1U << news->rail);
    return true;
}

bool session_take_record(struct peer *peer, unsigned type, const void *body, size_t size)
{
    if (type == RECORD_ADDRESS)
        return take_address(peer, body, size);
    const uint32_t *closing = body;
    if (size != sizeof *closing)
        return false;
    if (*closing)
        peer_end(peer, -ESHUTDOWN, "it has exited");
    else
        peer_end(peer, -EAGAIN, "it took the session for idle");
    return true;
}

void session_say_goodbye(struct peer *peer)
{
    uint32_t closing = peer->endpoint->closing;
    link_reroute(peer);
    link_send(peer, 0, RECORD_GOODBYE, &closing, sizeof closing);
}

void session_break_promises(struct peer *peer, const char *reason)
{
    struct endpoint *endpoint = peer->endpoint;
    unsigned count = link_count_promises(peer);
    if (count == 0)
        return;
    memset(peer->link.promises, 0, sizeof peer->link.promises);
    cause_write(&endpoint->undelivered,
                "%u message%s to %s, reported as sent, may not have arrived: %s", count,
                count == 1 ? "" : "s", peer->name, reason);
    log_line(&endpoint->network->logger, LOG_WARNING, "%s", endpoint->undelivered.text);
}

/* On tcp the peer needs this to know that what it has reported done has arrived. */
static void acknowledge_goodbye(struct peer *peer)
{
    if (peer->endpoint->control.over_sockets && peer->error == -ESHUTDOWN)
        will_write(peer);
    unsigned rail = rail_among(peer->usable, peer->link.ack_rail);
    struct frame_header ack = {.version = WIRE_VERSION,
                               .kind = FRAME_ACK,
                               .target = peer->remote_id,
                               .acknowledged = peer->link.next_expected};
    control_reply(peer->endpoint, rail, &peer->paths[rail].address, &ack, sizeof ack);
}

static void connect_again(struct peer *peer)
{
    struct address addresses[RAILS_MAX];
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        addresses[rail] = peer->paths[rail].address;
    list_for_each_safe (connection, &peer->connections, struct connection, of_peer) {
        struct peer *successor;
        struct cause ignored;
        if (connection->state != CONNECTION_CONNECTING || !connection->listener ||
            session_find_or_start(peer->endpoint, peer->identity, addresses, &successor, &ignored))
            continue;
        connection_move(connection, successor);
        session_request_connection(connection);
    }
}

void session_finish(struct peer *peer)
{
    bool parted = peer->error == -ESHUTDOWN || peer->error == -EAGAIN;
    if (!parted)
        session_break_promises(peer, peer->reason);
    link_discard(peer);
    if (parted)
        acknowledge_goodbye(peer);
    if ((peer->error == -EAGAIN || peer->error == -ECONNRESET) && !peer->endpoint->closing)
        connect_again(peer);

    int error = parted ? -EHOSTUNREACH : peer->error;
    const char *what = error == -EHOSTUNREACH || error == -ECONNRESET ? "is lost" : "failed";
    list_for_each (connection, &peer->connections, struct connection, of_peer)
        connection_start_ending(connection, error, what, peer->reason);
    endings_serve(peer, false);
    outlets_leave(peer);
    inlets_leave(peer);
}

static void retire_if_idle(struct peer *peer)
{
    if (peer->connection_count > 0 || !link_has_arrived(peer, peer->link.after_last_data))
        return;
    if (!peer->aged) {
        peer->aged = true;
    } else if (peer->state == PEER_OPEN) {
        session_say_goodbye(peer);
        peer_retire(peer);
        peer->state = peer->state == PEER_OPEN ? PEER_LEAVING : peer->state;
    } else {
        peer_end(peer, -ECANCELED, "it was idle");
    }
}

void sessions_sweep(struct endpoint *endpoint)
{
    list_for_each_safe (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        if (peer->state != PEER_ENDED && !endpoint->closing)
            retire_if_idle(peer);
        else if (peer->state == PEER_ENDED && peer->holders == 0 && !peer->duties &&
                 !will_is_under_way(peer))
            peer_destroy(peer);
    }
}
