#include "sim/sockets/stream.h"

#include "sim/engine/events.h"
#include "sim/engine/keep.h"
#include "sim/engine/lookahead.h"
#include "sim/engine/map.h"
#include "sim/engine/thread.h"
#include "sim/sockets/sockets.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Beside RDMA NICs, sockets take a network of their own, which no rail fault strikes. A guess. */
#define SIDE_LATENCY (20 * SIM_US)
#define UNREACHABLE_AFTER (3 * SIM_SECOND)

enum {
    WINDOW_BYTES = 4 << 20,
    QUEUE_SLOT_BYTES = 16 << 10, /* under `small-queue` */
    SEGMENT_BYTES = 128 << 10,
    FIRST_FREE_PORT = 32768,
    FREE_PORTS = 28232
};

enum segment_kind {
    SEGMENT_SYN,
    SEGMENT_ACCEPTED,
    SEGMENT_DATA,
    SEGMENT_END,
    SEGMENT_RESET,
};

struct segment {
    struct nic_packet packet;
    struct nic_work work;
    enum segment_kind kind;
    struct socket_stream *from;
    int error; /* of a SYN that is to fail */
    size_t taken;
    STAILQ_ENTRY(segment) entry;
    char bytes[];
};

static struct map ports, next_ports;
static const char news;

int descriptors_wait(const char *call, sim_time timeout)
{
    if (fault_hit(FAULT_INTERRUPT, (struct fault_site){sim_rank(), -1}, 0)) {
        sim_spend(SIM_US);
        return EINTR;
    }
    return thread_wait(&news, call, timeout) ? 0 : ETIMEDOUT;
}

void descriptors_changed(int rank)
{
    thread_notify(process_of(rank), &news, INT_MAX);
}

static void changed(struct socket_stream *stream)
{
    stream->changes++;
    descriptors_changed(stream->site.rank);
    sim_wake(stream->site.rank);
}

static bool uses_nics(void)
{
    return sim_config()->interface == SIM_SOCKETS;
}

static int own_host(const struct socket_stream *stream)
{
    return sim_host_of(stream->site.rank);
}

/* The host that the stream knows by that address, or -1. */
static int host_at(const struct socket_stream *stream, struct sockaddr_in address)
{
    uint32_t number = ntohl(address.sin_addr.s_addr);
    if (number == INADDR_ANY || number >> 24 == IN_LOOPBACKNET)
        return own_host(stream);
    number -= SIM_FIRST_ADDRESS;
    return number < (uint32_t)sim_host_count() ? (int)number : -1;
}

static uint64_t port_key(int host, in_port_t port)
{
    return (uint64_t)host << 16 | port;
}

static struct socket_stream *listener_for(const struct socket_stream *client)
{
    int host = host_at(client, client->peer_address);
    struct socket_stream *found = map_get(&ports, port_key(host, client->peer_address.sin_port));
    if (!found || found->state != STREAM_LISTENING)
        return NULL;
    in_addr_t own = found->address.sin_addr.s_addr;
    return !own || own == client->peer_address.sin_addr.s_addr ? found : NULL;
}

struct socket_stream *stream_open(int rank)
{
    sim_hold_order(); /* a window opens at the far end at once */
    struct socket_stream *stream = keep(sizeof *stream);
    stream->site = (struct fault_site){rank, uses_nics() ? 0 : -1};
    stream->address.sin_family = AF_INET;
    STAILQ_INIT(&stream->received);
    STAILQ_INIT(&stream->backlog);
    return stream;
}

static struct segment *segment_new(struct socket_stream *from, enum segment_kind kind, size_t size)
{
    struct segment *segment = sim_resize(NULL, sizeof *segment + size);
    *segment = (struct segment){
        {&from->path, .ordered = true, .length = size}, .kind = kind, .from = from};
    return segment;
}

static void arrive_aside(struct sim_timer *timer)
{
    struct nic_packet *packet = SIM_CONTAINER(timer, struct nic_packet, timer);
    packet->path->protocol->arrived(packet);
}

static void carry(struct segment *segment)
{
    if (uses_nics())
        packet_send(&segment->packet);
    else
        sim_timer_start(&segment->packet.timer, SIDE_LATENCY, arrive_aside);
}

static void signal_peer(struct socket_stream *stream, enum segment_kind kind)
{
    if (stream->peer)
        carry(segment_new(stream, kind, 0));
}

static void break_off(struct socket_stream *stream, int error)
{
    if (stream->state == STREAM_BROKEN)
        return;
    stream->state = STREAM_BROKEN;
    stream->error = stream->got_end ? EPIPE : error;
    changed(stream);
}

static void reset(struct socket_stream *stream)
{
    if (stream->state != STREAM_BROKEN)
        signal_peer(stream, SEGMENT_RESET);
    break_off(stream, ECONNRESET);
}

static struct socket_stream *join_backlog(struct socket_stream *listener, struct sockaddr_in from)
{
    struct socket_stream *server = stream_open(listener->site.rank);
    server->state = STREAM_CONNECTED;
    server->announced = true;
    server->address = listener->address;
    server->peer_address = from;
    STAILQ_INSERT_TAIL(&listener->backlog, server, in_backlog);
    changed(listener);
    return server;
}

static void answer(struct socket_stream *client, int error)
{
    struct socket_stream *listener = error || client->closed ? NULL : listener_for(client);
    if (!listener) {
        break_off(client, error ? error : ECONNREFUSED);
        return;
    }
    struct socket_stream *server = join_backlog(listener, client->address);
    server->address = client->peer_address;
    server->peer = client;
    client->peer = server;
    client->path.to.site = server->site;
    server->path = (struct nic_path){client->path.protocol, client->path.to, client->path.from};
    signal_peer(server, SEGMENT_ACCEPTED);
}

static void receive(struct socket_stream *stream, struct segment *segment)
{
    STAILQ_INSERT_TAIL(&stream->received, segment, entry);
    stream->received_bytes += segment->packet.length;
}

static void arrived(struct nic_packet *packet)
{
    struct segment *segment = SIM_CONTAINER(packet, struct segment, packet);
    struct socket_stream *to = segment->from->peer;
    if (segment->kind == SEGMENT_SYN) {
        answer(segment->from, segment->error);
    } else if (segment->kind == SEGMENT_RESET) {
        break_off(to, ECONNRESET);
    } else if (to->closed || to->state == STREAM_BROKEN) {
        if (segment->kind != SEGMENT_END)
            reset(to);
    } else {
        to->state = STREAM_CONNECTED;
        to->got_end |= segment->kind == SEGMENT_END;
        changed(to);
        if (segment->kind == SEGMENT_DATA) {
            receive(to, segment);
            return;
        }
    }
    free(segment);
}

static void lost(struct nic_packet *packet, bool silently)
{
    (void)silently;
    struct segment *segment = SIM_CONTAINER(packet, struct segment, packet);
    break_off(segment->from, EHOSTUNREACH);
    if (segment->from->peer)
        break_off(segment->from->peer, ETIMEDOUT);
    free(segment);
}

static const struct nic_protocol tcp = {arrived, lost, .resends = true};

int stream_bind(struct socket_stream *stream, struct sockaddr_in address)
{
    int host = own_host(stream);
    if (stream->bound || stream->state != STREAM_FRESH)
        return EINVAL;
    if (host_at(stream, address) != host)
        return EADDRNOTAVAIL;
    for (int tries = 0; !address.sin_port && tries < FREE_PORTS; tries++) {
        uintptr_t next = (uintptr_t)map_get(&next_ports, host);
        map_put(&next_ports, host, (void *)(next + 1));
        in_port_t port = htons(FIRST_FREE_PORT + next % FREE_PORTS);
        address.sin_port = map_get(&ports, port_key(host, port)) ? 0 : port;
    }
    if (!address.sin_port || map_get(&ports, port_key(host, address.sin_port)))
        return EADDRINUSE;
    map_put(&ports, port_key(host, address.sin_port), stream);
    stream->address = address;
    stream->bound = true;
    return 0;
}

/* As port scanners and health checks do. */
enum manner {
    CLOSES,
    ASKS_FOR_A_PAGE,
    RESETS,
    STAYS_SILENT,
};

static void let_stranger_in(struct socket_stream *listener, enum manner manner)
{
    static const char request[] = "GET /healthz HTTP/1.1\r\nHost: node\r\nAccept: */*\r\n\r\n";
    struct sockaddr_in from = {AF_INET, htons(FIRST_FREE_PORT), {htonl(SIM_FIRST_ADDRESS - 1)}};
    struct socket_stream *server = join_backlog(listener, from);
    if (manner == ASKS_FOR_A_PAGE) {
        struct segment *segment = segment_new(server, SEGMENT_DATA, sizeof request - 1);
        memcpy(segment->bytes, request, sizeof request - 1);
        receive(server, segment);
    }
    if (manner == RESETS)
        break_off(server, ECONNRESET);
    else
        server->got_end = manner != STAYS_SILENT;
}

int stream_listen(struct socket_stream *stream)
{
    if (stream->state != STREAM_FRESH)
        return stream->state == STREAM_LISTENING ? 0 : EINVAL;
    int error = stream->bound ? 0 : stream_bind(stream, stream->address);
    if (error)
        return error;
    stream->state = STREAM_LISTENING;
    const struct fault *stranger = fault_hit(FAULT_STRANGER, stream->site, 0);
    if (stranger)
        let_stranger_in(stream, stranger->amount);
    return 0;
}

struct socket_stream *stream_accept(struct socket_stream *listener)
{
    struct socket_stream *server = STAILQ_FIRST(&listener->backlog);
    if (server)
        STAILQ_REMOVE_HEAD(&listener->backlog, in_backlog);
    return server;
}

void stream_connect(struct socket_stream *stream, struct sockaddr_in address)
{
    static const int refusals[] = {ECONNREFUSED, ETIMEDOUT, EHOSTUNREACH};
    int host = host_at(stream, address);
    if (!stream->bound)
        stream_bind(stream, stream->address);
    if (!stream->address.sin_addr.s_addr)
        stream->address.sin_addr.s_addr = htonl(SIM_FIRST_ADDRESS + own_host(stream));
    stream->state = STREAM_CONNECTING;
    stream->peer_address = address;
    stream->path = (struct nic_path){&tcp, {sim_nic(own_host(stream), 0), stream->site}};
    struct segment *syn = segment_new(stream, SEGMENT_SYN, 0);
    if (host < 0) {
        syn->error = EHOSTUNREACH;
        sim_timer_start(&syn->packet.timer, UNREACHABLE_AFTER, arrive_aside);
        return;
    }
    const struct socket_stream *listener = listener_for(stream);
    int rank = listener ? listener->site.rank : host * sim_config()->ranks_per_host;
    stream->path.to = (struct nic_end){sim_nic(host, 0), {rank, stream->site.rail}};
    const struct fault *refusal = fault_hit(FAULT_REFUSE, stream->site, 0);
    if (refusal)
        syn->error = refusals[fault_random(refusal, 3)];
    sim_record(&(struct sim_event){"socket connects", stream->site.rank, rank, .nic = -1});
    carry(syn);
}

static void stop_listening(struct socket_stream *listener)
{
    for (struct socket_stream *server; (server = stream_accept(listener));) {
        reset(server);
        stream_read(server, NULL, SIZE_MAX, false, 0);
    }
    listener->state = STREAM_BROKEN;
}

void stream_shut_down(struct socket_stream *stream, bool reading, bool writing)
{
    if (stream->state == STREAM_LISTENING && reading)
        stop_listening(stream);
    if (stream->state == STREAM_CONNECTING)
        reset(stream);
    if (writing && !stream->sent_end && stream->state == STREAM_CONNECTED)
        signal_peer(stream, SEGMENT_END);
    stream->sent_end |= writing;
    stream->got_end |= reading;
    changed(stream);
}

void stream_close(struct socket_stream *stream)
{
    if (stream_read(stream, NULL, SIZE_MAX, false, 0))
        reset(stream);
    stream_shut_down(stream, true, true);
    stream->closed = true;
    if (stream->bound)
        map_put(&ports, port_key(own_host(stream), stream->address.sin_port), NULL);
}

size_t stream_room(const struct socket_stream *stream)
{
    size_t window =
        work_queue_depth(stream->site, WINDOW_BYTES / QUEUE_SLOT_BYTES) * QUEUE_SLOT_BYTES;
    return window > stream->unread ? window - stream->unread : 0;
}

void stream_write(struct socket_stream *stream, const char *bytes, size_t size)
{
    struct nic_work work = {FAULT_CALL_SEND, stream->site};
    if (uses_nics() && stream->peer) {
        work_accept(&work, stream->path.from.nic, size);
        faults_step();
    }
    if (!stream->peer || work.fate == FATE_FAILS || work.fate == FATE_ARRIVES_BUT_FAILS ||
        fault_hit(FAULT_RESET, stream->site, 0)) {
        reset(stream);
        return;
    }
    sim_record(&(struct sim_event){"socket sends", stream->site.rank, stream->peer->site.rank,
                                   .nic = -1, .bytes = size});
    stream->unread += size;
    for (size_t part; size; bytes += part, size -= part) {
        part = MIN(size, SEGMENT_BYTES);
        struct segment *segment = segment_new(stream, SEGMENT_DATA, part);
        memcpy(segment->bytes, bytes, part);
        segment->work = work;
        segment->packet.work = &segment->work;
        segment->packet.carries_data = true;
        carry(segment);
    }
}

size_t stream_read(struct socket_stream *stream, char *bytes, size_t size, bool peek, size_t skip)
{
    size_t done = 0;
    for (struct segment *segment = STAILQ_FIRST(&stream->received), *next; segment && done < size;
         segment = next) {
        next = STAILQ_NEXT(segment, entry);
        size_t left = segment->packet.length - segment->taken, skipped = MIN(skip, left);
        size_t part = MIN(size - done, left - skipped);
        if (bytes)
            memcpy(bytes + done, segment->bytes + segment->taken + skipped, part);
        done += part;
        skip -= skipped;
        if (!peek && (segment->taken += part) == segment->packet.length) {
            STAILQ_REMOVE_HEAD(&stream->received, entry);
            free(segment);
        }
    }
    if (peek || !done)
        return done;
    stream->received_bytes -= done;
    if (stream->peer) {
        bool was_full = !stream_room(stream->peer);
        stream->peer->unread -= done;
        if (was_full)
            changed(stream->peer);
    }
    return done;
}

unsigned stream_readiness(const struct socket_stream *stream)
{
    switch (stream->state) {
    case STREAM_FRESH:
        return POLLOUT | POLLHUP;
    case STREAM_LISTENING:
        return STAILQ_EMPTY(&stream->backlog) ? 0 : POLLIN;
    case STREAM_CONNECTING:
        return 0;
    case STREAM_CONNECTED:
        return (stream->received_bytes ? POLLIN : 0) | (stream->got_end ? POLLIN | POLLRDHUP : 0) |
               (stream->got_end && stream->sent_end ? POLLHUP : 0) |
               (stream_room(stream) ? POLLOUT : 0);
    default:
        return POLLIN | POLLOUT | POLLRDHUP | POLLHUP | (stream->error ? POLLERR : 0);
    }
}
