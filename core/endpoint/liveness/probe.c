#include "core/endpoint/liveness/probe.h"

#include "core/endpoint/liveness/rails.h"
#include "core/endpoint/liveness/silence.h"
#include "core/endpoint/session.h"

#include <string.h>

enum {
    STUCK_DOUBLINGS_MAX = 6,
    UNANSWERED_ROUNDS = 3, /* before the peer is told of it */
};

#define REPEAT_PERIOD_MAX SECOND

static void start_round(struct peer *peer)
{
    struct peer_evidence *evidence = &peer->evidence;
    uint64_t now = peer->endpoint->now;
    if (!evidence->probing)
        silence_start(peer);
    evidence->probing = true;
    evidence->greeting = peer->state == PEER_GREETING;
    evidence->round++;
    evidence->round_at = evidence->pinged_at = now;
    evidence->heard_for = 0;
    evidence->repeats = evidence->answered = 0;
    /* On tcp, each rail that is pinged costs a connection. */
    evidence->unpinged = evidence->greeting ? 1U << peer->link.rail : peer_common_rails(peer);
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        const struct path_evidence *path = &peer->paths[rail].evidence;
        if (evidence->blamed & 1U << rail &&
            (now - path->pinged_at < REVIVAL_PERIOD || now < path->barred_until))
            evidence->unpinged &= ~(1U << rail);
    }
}

static void stop(struct peer *peer)
{
    peer->evidence.probing = peer->evidence.greeting = false;
    peer->evidence.unpinged = 0;
}

static bool misses_answers(const struct peer *peer)
{
    const struct peer_evidence *evidence = &peer->evidence;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++) {
        const struct path_evidence *path = &peer->paths[rail].evidence;
        if (peer->usable & 1U << rail &&
            evidence->round - path->ponged_round > UNANSWERED_ROUNDS + path->lateness)
            return true;
    }
    return evidence->repeats >= UNANSWERED_ROUNDS;
}

/* `size` may ask for padding. */
static int send_probe(struct peer *peer, unsigned rail, struct frame_header header, size_t size)
{
    struct endpoint *endpoint = peer->endpoint;
    size = larger(size, header.flags & FRAME_GREETS ? sizeof(struct greeting_frame)
                                                    : sizeof(struct probe_frame));
    struct buffer *frame = buffer_take(&endpoint->buffers, size);
    if (!frame) {
        if (peer->state == PEER_GREETING)
            peer_end(peer, -ENOMEM, "%s", endpoint->buffers.failure.text);
        return -ENOMEM;
    }
    frame->size = size;
    frame->completed = false;
    struct probe_frame *probe = memset(frame->data, 0, size);
    header.version = WIRE_VERSION;
    header.target = peer->remote_id;
    header.acknowledged = peer->link.next_expected;
    probe->header = header;
    probe->from = endpoint->identity;
    probe->to = peer->identity;
    probe->session = peer->id;
    probe->reply_to = endpoint->control.rails[rail].main.rx.port.address;
    for (unsigned each = 0; each < RAILS_MAX; each++) {
        probe->arrivals[each] = peer->paths[each].arrivals;
        probe->pinged_round[each] = peer->paths[each].evidence.pinged_round;
    }
    if (header.flags & FRAME_GREETS)
        session_write_greeting(peer, (struct greeting_frame *)probe);
    int error =
        control_send(peer, rail, frame, header.kind == FRAME_PING ? SEND_PING : SEND_WATCHED);
    buffer_release(frame);
    return error;
}

/* False if the provider refused. */
static bool ping(struct peer *peer, unsigned rail)
{
    const struct endpoint *endpoint = peer->endpoint;
    struct peer_evidence *evidence = &peer->evidence;
    struct path_evidence *path = &peer->paths[rail].evidence;
    /* A ping may be lost and never complete. Each holds a place in the queue, so they thin out. */
    if (path->stuck_pings > 0 && endpoint->now - path->pinged_at <
                                     PROBE_PERIOD
                                         << smaller(path->stuck_pings - 1, STUCK_DOUBLINGS_MAX))
        return true;
    struct frame_header header = {.kind = FRAME_PING, .sequence = evidence->round};
    header.flags = peer->state == PEER_GREETING ? FRAME_GREETS
                   : misses_answers(peer)       ? FRAME_DOUBTS
                                                : 0;
    /* To be used again, a rail must carry a whole packet. */
    size_t size =
        evidence->blamed & 1U << rail ? smaller(PING_SIZE_MAX, endpoint->control.frame_max) : 0;
    int error = send_probe(peer, rail, header, size);
    if (error == -EAGAIN)
        return false;
    path->stuck_pings += !error;
    path->pinged_at = endpoint->now;
    return true;
}

static bool pong(struct peer *peer, unsigned rail)
{
    struct frame_header header = {
        .kind = FRAME_PONG,
        .flags = peer->evidence.ungreeted & 1U << rail ? FRAME_GREETS : 0,
        .sequence = peer->paths[rail].evidence.pinged_round,
    };
    return send_probe(peer, rail, header, 0) != -EAGAIN;
}

bool probe_serve(struct peer *peer)
{
    struct peer_evidence *evidence = &peer->evidence;
    if (peer->state == PEER_GREETING && !evidence->probing && peer->connection_count > 0)
        start_round(peer);
    else if (peer->state != PEER_GREETING && evidence->greeting)
        stop(peer);
    for (unsigned rail = 0; rail < peer->endpoint->rail_count && peer->state != PEER_ENDED;
         rail++) {
        if (evidence->unponged & 1U << rail && pong(peer, rail))
            evidence->unponged &= ~(1U << rail);
        if (evidence->unpinged & 1U << rail && ping(peer, rail))
            evidence->unpinged &= ~(1U << rail);
    }
    evidence->ungreeted &= evidence->unponged;
    return peer->state != PEER_GREETING || evidence->repeats > 0 ||
           !(evidence->unpinged | evidence->unponged);
}

static void continue_round(struct peer *peer)
{
    struct peer_evidence *evidence = &peer->evidence;
    uint64_t now = peer->endpoint->now;
    if (evidence->answered) {
        if (now - evidence->round_at < PROBE_PERIOD)
            return;
        if (rails_judge(peer) || now - evidence->wanted_at < PROBE_PERIOD)
            start_round(peer);
        else
            stop(peer);
    } else if (now - larger(evidence->wanted_at, evidence->round_at) >= REPEAT_PERIOD_MAX) {
        stop(peer);
    } else if (now - evidence->pinged_at >=
               smaller(PROBE_PERIOD << smaller(evidence->repeats, 3), REPEAT_PERIOD_MAX)) {
        evidence->repeats++;
        evidence->pinged_at = now;
        evidence->unpinged = peer_common_rails(peer);
    }
}

bool probe_tick(struct peer *peer)
{
    struct peer_evidence *evidence = &peer->evidence;
    uint64_t now = peer->endpoint->now;
    bool wanted = evidence->stalled || (peer->expected > 0 && now - peer->heard_at >= PROBE_PERIOD);
    bool revives = evidence->aside && peer->connection_count > 0;
    evidence->stalled = false;
    if (wanted)
        evidence->wanted_at = now;
    if (evidence->greeting && peer->state != PEER_GREETING)
        stop(peer);

    if (evidence->probing) {
        silence_tick(peer);
        continue_round(peer);
    } else if (wanted || (revives && now - evidence->round_at >= REVIVAL_PERIOD)) {
        start_round(peer);
    }
    if (evidence->unpinged | evidence->unponged)
        peer_assign(peer, DUTY_PROBES);
    return evidence->probing || evidence->unponged || peer->expected > 0 || revives;
}

/* False if it is not of this session after all. */
static bool take_news(struct peer *peer, unsigned rail, const struct probe_frame *probe)
{
    if (!peer->remote_id && probe->header.flags & FRAME_GREETS)
        session_take_introduction(peer, (const struct greeting_frame *)probe);
    if (peer->state == PEER_ENDED || probe->session != peer->remote_id)
        return false;
    if (probe->header.target && peer->state == PEER_GREETING)
        session_open(peer, rail);
    if (!link_take_ack(peer, probe->header.acknowledged)) {
        peer_end(peer, -EPROTO, "it acknowledges frames that were never sent");
        return false;
    }
    peer_hear(peer, rail);
    for (unsigned each = 0; each < peer->endpoint->rail_count; each++) {
        struct path_evidence *path = &peer->paths[each].evidence;
        if (sequence_before(path->reported, probe->arrivals[each])) {
            path->reported = probe->arrivals[each];
            peer->evidence.unreached_for = 0;
        }
        uint32_t round = probe->pinged_round[each];
        if (sequence_before(path->answered_round, round) &&
            !sequence_before(peer->evidence.round, round)) {
            rails_take_answer(peer, each, round);
            link_take_answer(peer, each, round);
        }
    }
    return true;
}

static void take_ping(struct endpoint *endpoint, unsigned rail, const struct probe_frame *ping)
{
    bool greets = ping->header.flags & FRAME_GREETS;
    struct peer *peer = peer_by_id(endpoint, ping->header.target);
    if (!ping->header.target && greets && ping->to == endpoint->identity && !endpoint->closing) {
        peer = session_take_greeting(endpoint, rail, (const struct greeting_frame *)ping);
        if (!peer)
            return;
    }
    if (!peer || peer->identity != ping->from || peer->state == PEER_ENDED) {
        struct probe_frame pong = wire_disown(ping, endpoint->identity);
        if (peer && peer->remote_id == ping->session) {
            pong.header.flags |= FRAME_LAST_ACK;
            pong.header.acknowledged = peer->link.next_expected;
        }
        control_reply(endpoint, rail, &ping->reply_to, &pong, DISOWNAL_SIZE);
        return;
    }
    if (!take_news(peer, rail, ping))
        return;
    struct peer_evidence *evidence = &peer->evidence;
    uint32_t *round = &peer->paths[rail].evidence.pinged_round;
    if (sequence_before(*round, ping->header.sequence))
        *round = ping->header.sequence;
    evidence->unponged |= 1U << rail;
    evidence->ungreeted |= greets ? 1U << rail : 0;
    evidence->asked_at = endpoint->now;
    evidence->stalled |= ping->header.flags & FRAME_DOUBTS;
    peer_assign(peer, DUTY_PROBES);
    peer_watch(peer);
}

static void take_pong(struct endpoint *endpoint, unsigned rail, const struct probe_frame *pong)
{
    struct peer *peer = peer_by_id(endpoint, pong->header.target);
    if (!peer || peer->state == PEER_ENDED || pong->to != endpoint->identity)
        return;
    if (pong->from != peer->identity) {
        peer->evidence.usurped |= 1U << rail;
    } else if (!pong->session && pong->header.flags & FRAME_UNWELCOME) {
        /* Otherwise the greeting came late, by another rail than the one that was answered. */
        peer->unwelcome = !peer->remote_id;
        if (peer->unwelcome)
            peer_end(peer, -EHOSTUNREACH, "it is closing");
    } else if (!pong->session) {
        if (pong->header.flags & FRAME_LAST_ACK)
            link_take_ack(peer, pong->header.acknowledged);
        peer_end(peer, -ECONNRESET, "it is alive, but has given us up");
    } else if (take_news(peer, rail, pong)) {
        peer->paths[rail].evidence.ponged_round = pong->header.sequence;
    }
}

void probe_take_frame(struct endpoint *endpoint, unsigned rail, const void *frame, size_t size)
{
    const struct probe_frame *probe = frame;
    if (size < DISOWNAL_SIZE)
        return;
    bool disowns = probe->header.kind == FRAME_PONG && !probe->session;
    if (!disowns &&
        size < (probe->header.flags & FRAME_GREETS ? sizeof(struct greeting_frame) : sizeof *probe))
        return;
    if (probe->header.kind == FRAME_PING)
        take_ping(endpoint, rail, probe);
    else
        take_pong(endpoint, rail, probe);
}
