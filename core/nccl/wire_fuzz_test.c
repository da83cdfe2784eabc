/* Feeds seeded nonsense to every wire parser, through real comms with requests outstanding.
 * Whatever becomes of the comm that gets it, no byte outside its buffers changes. A bystander still
 * works after nonsense for another connection, and a new comm after nonsense for the session. */
#include "common/random.h"
#include "common/unit/unit.h"
#include "core/base/clock.h"
#include "core/endpoint/dispatch.h"
#include "core/nccl/comm.h"

#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 400,
    BUFFER = 200000,
    GUARD = 4096,
    FRAME_WORDS = 128,
};

struct ends {
    struct comm *send, *receive;
    void *send_handle, *receive_handle;
    uint8_t from[BUFFER];
    uint8_t before[GUARD], into[BUFFER], after[GUARD];
};

static struct random random_stream;

static struct ends *connect_ends(struct net_context *context)
{
    struct ends *ends = calloc(1, sizeof *ends);
    char handle[NCCL_NET_HANDLE_MAXSIZE];
    void *listener, *send = NULL, *receive = NULL;
    CU_ASSERT(net_listen(context, 0, handle, sizeof handle, &listener) == ncclSuccess);
    for (uint64_t end = clock_now() + 30 * SECOND; (!send || !receive) && clock_now() < end;) {
        if (!send)
            net_connect(context, 0, handle, &send);
        if (!receive)
            net_accept(listener, &receive);
    }
    CU_ASSERT(send && receive);
    net_close_listener(listener);
    ends->send = send;
    ends->receive = receive;
    memset(ends->from, 0xab, BUFFER);
    net_register(send, ends->from, BUFFER, NCCL_PTR_HOST, &ends->send_handle);
    net_register(receive, ends->into, BUFFER, NCCL_PTR_HOST, &ends->receive_handle);
    return ends;
}

static void close_ends(struct ends *ends)
{
    static const uint8_t zeros[GUARD];
    CU_ASSERT(net_close(ends->send) == ncclSuccess && net_close(ends->receive) == ncclSuccess);
    CU_ASSERT(memcmp(ends->before, zeros, GUARD) == 0 && memcmp(ends->after, zeros, GUARD) == 0);
    free(ends);
}

/* Returns whether both ends finished within that many polls. */
static bool exchange(struct ends *ends, size_t size, uint64_t polls)
{
    void *receive = NULL, *send = NULL, *into = ends->into;
    int sent = 0, received = 0;
    net_receive(ends->receive, 1, &into, &(size_t){BUFFER}, &(int){0}, &ends->receive_handle,
                &receive);
    for (uint64_t end = clock_now() + 30 * SECOND;
         polls-- > 0 && !(sent && received) && clock_now() < end;) {
        if (!send)
            net_send(ends->send, ends->from, size, 0, ends->send_handle, OVERSIZE_FAILS, &send);
        else if (!sent)
            net_test(send, &sent, NULL);
        if (!received)
            net_test(receive, &received, NULL);
    }
    return sent && received;
}

/* Mostly values that get past a first check. Addresses never do: their sizes are never right. */
static uint32_t plausible_word(const struct comm *comm)
{
    const struct landing *landing =
        list_first(&comm->connection->landings, struct landing, of_connection);
    switch (random_below(&random_stream, 6)) {
    case 0:
        return 0;
    case 1:
        return random_below(&random_stream, 5);
    case 2:
        return SEQUENCE_START + random_below(&random_stream, 4);
    case 3:
        return landing ? landing->id : 1;
    case 4:
        return BUFFER - 1 + random_below(&random_stream, 3);
    default:
        return (uint32_t)random_next(&random_stream) | 0x100;
    }
}

struct frame_start {
    struct frame_header header;
    struct addressed_record record;
};

static void spoil_header(struct frame_start *start, const struct comm *comm)
{
    if (random_below(&random_stream, 2) == 0) {
        start->record.connection = 0;
        start->record.header.type = random_below(&random_stream, RECORD_ACCEPT);
    }
    if (random_below(&random_stream, 3) == 0)
        start->header.kind = random_below(&random_stream, FRAME_WILL + 2);
    if (random_below(&random_stream, 8) == 0)
        start->header.flags = random_next(&random_stream);
    if (random_below(&random_stream, 8) == 0)
        start->header.sequence += plausible_word(comm);
    if (random_below(&random_stream, 16) == 0)
        start->header.acknowledged += plausible_word(comm);
    if (random_below(&random_stream, 16) == 0)
        start->record.header.size = UINT32_MAX;
}

static size_t make_frame(const struct comm *comm, bool for_session, uint32_t frame[FRAME_WORDS])
{
    static const uint32_t sizes[] = {0, 4, 7, 8, 12, 16, 64, 72, 200};
    static const uint32_t first_types[] = {RECORD_ACCEPT, RECORD_TRANSPORT, RECORD_CLIENT,
                                           RECORD_CLIENT};
    for (int i = 0; i < FRAME_WORDS; i++)
        frame[i] = plausible_word(comm);

    const struct peer *peer = comm->connection->peer;
    uint32_t first = first_types[random_below(&random_stream, COUNT_OF(first_types))];
    struct frame_start start = {
        {.version = WIRE_VERSION,
         .kind = FRAME_RECORDS,
         .target = peer->id,
         .sequence = peer->link.next_expected,
         .acknowledged = peer->link.first_unacknowledged},
        {comm->connection->id,
         {first + random_below(&random_stream, first == RECORD_CLIENT ? 6 : 4),
          sizes[random_below(&random_stream, COUNT_OF(sizes))]}},
    };
    if (for_session)
        spoil_header(&start, comm);
    memcpy(frame, &start, sizeof start);
    if (start.header.kind == FRAME_PING || start.header.kind == FRAME_PONG) {
        uint64_t names[] = {peer->identity, comm->endpoint->identity, peer->remote_id};
        memcpy((char *)frame + sizeof start.header, names, sizeof names);
    }

    static const size_t other_frames[] = {sizeof(struct probe_frame), sizeof(struct greeting_frame),
                                          sizeof start, 8, 27};
    if (start.header.kind != FRAME_RECORDS || start.record.header.size == UINT32_MAX)
        return other_frames[random_below(&random_stream, COUNT_OF(other_frames))];
    return sizeof start + round_up(start.record.header.size, WIRE_ALIGNMENT);
}

/* Both ends are in this endpoint. A record for a connection takes its turn in the real stream,
 * which then goes on; a whole frame is slipped in beside it. */
static void feed(struct comm *comm, bool for_session)
{
    struct endpoint *endpoint = comm->endpoint;
    _Alignas(8) uint32_t frame[FRAME_WORDS];
    endpoint_lock(endpoint);
    size_t size = make_frame(comm, for_session, frame);
    if (for_session) {
        void *exact = malloc(size); /* so that a sanitiser sees a read past the end */
        memcpy(exact, frame, size);
        dispatch_frame(endpoint, 0, exact, size);
        free(exact);
    } else {
        const struct frame_start *start = (const void *)frame;
        link_send(comm->connection->peer, start->record.connection, start->record.header.type,
                  start + 1, start->record.header.size);
    }
    endpoint_progress(endpoint);
    endpoint_unlock(endpoint);
}

/* Returns whether the victim's connection ended as malformed, and says so. */
static bool spoil(struct net_context *context, int round, bool for_session)
{
    struct ends *ends = connect_ends(context);
    exchange(ends, round % 4 ? BUFFER : 8, random_below(&random_stream, 6));
    struct comm *victim = round % 3 ? ends->receive : ends->send;
    for (int frames = 0; frames < 12; frames++)
        feed(victim, for_session);
    struct connection *connection = victim->connection;
    endpoint_lock(victim->endpoint);
    struct link *link = &connection->peer->link;
    for (uint32_t last = link->next_sequence;
         !for_session && sequence_before(link->next_expected, last);)
        endpoint_progress(victim->endpoint);
    bool named = connection->error == -EPROTO && *connection->cause.text;
    if (for_session)
        peer_end(connection->peer, -ECANCELED, "its stream is out of step");
    endpoint_unlock(victim->endpoint);
    close_ends(ends);
    return named;
}

static void fuzz(const char *transport)
{
    setenv("RAILYARD_TRANSPORT", transport, 1);
    setenv("RAILYARD_PROVIDER", "tcp", 1);
    setenv("RAILYARD_INTERFACES", "lo", 1);
    setenv("RAILYARD_LINGER_MS", "0", 1);
    random_stream = random_seeded(7, 0);
    struct net_context *context;
    CU_ASSERT_FATAL(net_init(&context, NULL) == ncclSuccess);
    struct ends *bystander = connect_ends(context);
    int named = 0;
    for (int round = 0; round < ROUNDS; round++) {
        named += spoil(context, round, false);
        if (round % 20 == 0)
            CU_ASSERT_FATAL(exchange(bystander, BUFFER, UINT64_MAX));
    }
    CU_ASSERT(named > ROUNDS / 2);
    CU_ASSERT(memcmp(bystander->from, bystander->into, BUFFER) == 0);
    close_ends(bystander);

    named = 0;
    for (int round = 0; round < ROUNDS; round++)
        named += spoil(context, round, true);
    CU_ASSERT(named > ROUNDS / 2);
    struct ends *newcomer = connect_ends(context);
    CU_ASSERT(exchange(newcomer, BUFFER, UINT64_MAX));
    close_ends(newcomer);
    net_finalize(context);
}

static void nonsense_ends_only_its_own_rdma_connection(void)
{
    fuzz("rdma");
}

static void nonsense_ends_only_its_own_sendrecv_connection(void)
{
    fuzz("sendrecv");
}

UNIT_TESTS(UNIT(nonsense_ends_only_its_own_rdma_connection),
           UNIT(nonsense_ends_only_its_own_sendrecv_connection));
