#include "common/unit/unit.h"
#include "core/endpoint/liveness/rails.h"
#include "core/endpoint/session.h"
#include "core/endpoint/testing/pair.h"

#include <string.h>

struct record_tally {
    uint32_t next;
    unsigned wrong, ended;
};

static size_t size_of_record(uint32_t number, size_t most)
{
    return number % 97 == 0 ? most : sizeof number + number % 300;
}

static bool count_record(struct connection *connection, unsigned type, const void *body,
                         size_t size)
{
    struct record_tally *tally = connection->client;
    uint32_t number;
    memcpy(&number, body, sizeof number);
    tally->wrong += type != RECORD_CLIENT || number != tally->next++ ||
                    size != size_of_record(number, connection->endpoint->record_max);
    return true;
}

static void count_end(struct connection *connection)
{
    struct record_tally *tally = connection->client;
    if (tally)
        tally->ended++;
}

static const struct connection_handlers handlers = {count_record, count_end};

static void send_numbered(struct connection *connection, uint32_t number)
{
    size_t size = size_of_record(number, connection->endpoint->record_max);
    static uint32_t body[32768];
    body[0] = number;
    CU_ASSERT(connection_send(connection, RECORD_CLIENT, body, size));
}

static bool is_acknowledged(const struct connection *connection)
{
    return list_empty(&connection->peer->link.frames);
}

static void records_arrive_once_and_in_order_across_rails_and_resends(void)
{
    enum {
        RECORDS = 5000
    };
    struct pair pair;
    struct connection *near, *far;
    struct record_tally tally = {0};
    pair_open(&pair, "rdma", 4);
    pair_connect(&pair, &handlers, &near, &far);
    far->client = &tally;
    for (uint32_t number = 0; number < RECORDS; number++) {
        send_numbered(near, number);
        near->peer->link.rail = rail_among(near->peer->usable, number / 3);
        if (number % 211 == 0) {
            rail_blame(near->peer, near->peer->link.rail, "a test", false);
            rails_refresh(near->peer, ~0U);
        }
        endpoint_submit(pair.near);
        if (number % 700 < 50)
            pair_step(&pair);
    }
    PAIR_UNTIL(&pair, tally.next == RECORDS && is_acknowledged(near));
    CU_ASSERT_EQUAL(tally.wrong, 0);
    connection_close(near);
    connection_close(far);
    pair_close(&pair);
}

static void closing_delivers_what_is_queued_and_leaves_nothing(void)
{
    struct pair pair;
    struct connection *near, *far;
    struct record_tally tally = {0};
    pair_open(&pair, "rdma", 1);
    pair_connect(&pair, &handlers, &near, &far);
    far->client = &tally;
    for (uint32_t number = 0; number < 100; number++)
        send_numbered(near, number);
    connection_close(near);
    PAIR_UNTIL(&pair, tally.ended == 1);
    CU_ASSERT_EQUAL(tally.next, 100);
    CU_ASSERT_EQUAL(far->error, -ESHUTDOWN);
    connection_close(far);

    /* Each sweep is 5 s of idleness. */
    for (int sweeps = 0; sweeps < 3; sweeps++) {
        sessions_sweep(pair.near);
        sessions_sweep(pair.far);
        for (int step = 0; step < 10; step++)
            pair_step(&pair);
    }
    sessions_sweep(pair.near);
    sessions_sweep(pair.far);
    CU_ASSERT(list_empty(&pair.near->peers.all) && list_empty(&pair.far->peers.all));
    pair_close(&pair);
}

static void a_stale_handle_is_refused_by_name(void)
{
    struct pair pair;
    pair_open(&pair, "rdma", 1);
    char handle[HANDLE_SIZE_MIN];
    struct listener *listener;
    struct connection *near;
    struct cause cause;
    CU_ASSERT_FATAL(listener_open(pair.far, handle, sizeof handle, &listener, &cause) == 0);
    listener_close(listener);
    CU_ASSERT_FATAL(
        handshake_connect(pair.near, handle, sizeof handle, &handlers, NULL, &near, &cause) == 0);
    PAIR_UNTIL(&pair, near->state == CONNECTION_ENDED);
    CU_ASSERT_PTR_NOT_NULL(strstr(near->cause.text, "stale"));
    connection_close(near);
    pair_close(&pair);
}

/* The far end makes no more steps, and its address now leads to one of our own lanes. */
static void lose_peer_to_lane(const char *transport, bool inbound, bool to_the_end)
{
    struct pair pair;
    struct connection *near, *far;
    struct cause cause;
    pair_open(&pair, transport, 1);
    pair_connect(&pair, &handlers, &near, &far);
    struct lane *lane = inbound ? pair.near->inbound : pair.near->outbound;
    CU_ASSERT_FATAL(lane_ensure_open(lane, pair.near, 0, inbound, &cause) == 0);
    CU_ASSERT_FATAL(peer_set_address(near->peer, 0, &lane->rx.port.address, &cause) == 0);

    send_numbered(near, 0);
    endpoint_submit(pair.near);
    for (uint64_t end = clock_now() + 30 * SECOND;
         !(to_the_end ? near->error : (int)near->peer->evidence.usurped) && clock_now() < end;) {
        endpoint_tend(pair.near);
        clock_sleep(MILLISECOND);
    }
    CU_ASSERT(near->peer->evidence.usurped);
    CU_ASSERT(!to_the_end || strstr(near->cause.text, "another process has its address"));
    connection_abort(near, "a test");
    connection_abort(far, "a test");
    connection_close(near);
    connection_close(far);
    pair_close(&pair);
}

static void a_lane_on_a_dead_peers_port_says_so(void)
{
    for (int inbound = 0; inbound < 2; inbound++) {
        lose_peer_to_lane("rdma", inbound, inbound);
        lose_peer_to_lane("sendrecv", inbound, false);
    }
}

static void a_connection_asked_of_an_ended_session_starts_again_in_a_new_one(void)
{
    struct pair pair;
    struct connection *near, *far, *second_near, *second_far;
    pair_open(&pair, "rdma", 2);
    pair_connect(&pair, &handlers, &near, &far);
    PAIR_UNTIL(&pair, is_acknowledged(near) && is_acknowledged(far));
    peer_end(far->peer, -EHOSTUNREACH, "an outage");
    pair_connect(&pair, &handlers, &second_near, &second_far);
    CU_ASSERT(second_near->peer != near->peer);
    CU_ASSERT(near->state == CONNECTION_ENDED && strstr(near->cause.text, "given us up"));
    struct connection *all[] = {near, far, second_near, second_far};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        connection_close(all[i]);
    pair_close(&pair);
}

/* Returns how many were safe. The far end makes no step. */
static uint32_t send_while_safe(struct connection *near, uint32_t first)
{
    for (uint32_t number = first;; number++) {
        send_numbered(near, number);
        if (!connection_claim_delivery(near, connection_mark(near)))
            return number - first;
        if (number % 3 == 0)
            endpoint_submit(near->endpoint);
    }
}

static void what_was_safe_outlives_its_sender_and_the_control_socket(void)
{
    struct pair pair;
    struct connection *near, *far;
    struct record_tally tally = {.next = 1};
    pair_open(&pair, "rdma", 1);
    pair_connect(&pair, &handlers, &near, &far);
    far->client = &tally;
    PAIR_UNTIL(&pair, near->peer->link.safe_room > 0 && is_acknowledged(near));
    control_stop(pair.near); /* as if a reset had taken all that the control socket held */
    uint32_t safe = send_while_safe(near, 1);
    CU_ASSERT(safe > 50 && safe < 1000);
    connection_close(near);
    endpoint_close(pair.near);
    for (uint64_t end = clock_now() + 30 * SECOND; tally.next <= safe && clock_now() < end;)
        endpoint_tend(pair.far);
    CU_ASSERT(tally.next > safe && tally.wrong == 0);
    connection_close(far);
    endpoint_close(pair.far);
    network_close(&pair.network);
}

static void messages_promised_to_a_dead_peer_are_reported(void)
{
    struct pair pair;
    struct connection *near, *far;
    struct cause cause;
    pair_open(&pair, "rdma", 1);
    pair_connect(&pair, &handlers, &near, &far);
    PAIR_UNTIL(&pair, near->peer->link.safe_room > 0 && is_acknowledged(near));
    control_stop(pair.far);
    for (uint32_t number = 1; number <= 7; number++) {
        send_numbered(near, number);
        CU_ASSERT(connection_claim_delivery(near, connection_mark(near)));
    }
    connection_close(near);
    CU_ASSERT_EQUAL(endpoint_shut_down(pair.near, 30 * SECOND, &cause), -EHOSTUNREACH);
    CU_ASSERT(strstr(cause.text, "7 messages to ") && strstr(cause.text, pair.far->name));
    connection_close(far);
    pair_close(&pair);
}

static void expect_refusal(struct endpoint *endpoint, const char *handle, const char *words)
{
    struct connection *connection;
    struct cause cause = {""};
    CU_ASSERT(handshake_connect(endpoint, handle, HANDLE_SIZE_MIN, &handlers, NULL, &connection,
                                &cause) < 0);
    CU_ASSERT_PTR_NOT_NULL(strstr(cause.text, words));
}

static void damaged_and_mismatched_handles_are_refused_by_name(void)
{
    struct pair pair, two_rails, sendrecv;
    pair_open(&pair, "rdma", 1);
    pair_open(&two_rails, "rdma", 2);
    pair_open(&sendrecv, "sendrecv", 1);
    char handle[HANDLE_SIZE_MIN];
    struct listener *listener;
    struct cause cause;
    CU_ASSERT_FATAL(listener_open(pair.far, handle, sizeof handle, &listener, &cause) == 0);
    expect_refusal(two_rails.near, handle, "rail count, 2 here and 1 there");
    expect_refusal(sendrecv.near, handle, "transport, sendrecv here and rdma there");

    /* Past these, a wrong bit of the mask may only name a byte that is zero anyway. */
    enum {
        HEADER_AND_FIRST_MASK_BYTE = 28 + 1
    };
    for (int bit = 0; bit < 8 * HEADER_AND_FIRST_MASK_BYTE; bit++) {
        int byte = bit / 8;
        handle[byte] ^= 1 << bit % 8;
        expect_refusal(pair.near, handle,
                       byte < 4    ? "not Railyard's"
                       : byte == 4 ? "wire version"
                                   : "damaged");
        handle[byte] ^= 1 << bit % 8;
    }
    listener_close(listener);
    pair_close(&sendrecv);
    pair_close(&two_rails);
    pair_close(&pair);
}

static bool forgets_an_unused_address(bool remembers_peers)
{
    struct pair pair;
    struct port port;
    struct destination *destination;
    struct cause cause;
    pair_open(&pair, "rdma", 1);
    pair.network.provider.remembers_peers = remembers_peers;
    CU_ASSERT(port_open(&port, &pair.near->domain.nics[0], 0, FI_TC_UNSPEC, &cause) == 0);
    CU_ASSERT(address_vector_acquire(&port.vector, &port.address, &destination, &cause) == 0);
    address_vector_release(&port.vector, destination);
    address_vector_sweep(&port.vector);
    address_vector_sweep(&port.vector);
    bool forgotten = port.vector.tree == NULL;
    port_close(&port);
    pair_close(&pair);
    return forgotten;
}

static void addresses_stay_where_the_provider_remembers_peers(void)
{
    CU_ASSERT(forgets_an_unused_address(false));
    CU_ASSERT(!forgets_an_unused_address(true));
}

static void on_sockets_a_submitted_record_needs_no_further_call(void)
{
    struct pair pair;
    struct connection *near, *far;
    struct record_tally tally = {.next = 1};
    pair_open_on(&pair, "sockets", "rdma", 1);
    pair_connect(&pair, &handlers, &near, &far);
    far->client = &tally;
    PAIR_UNTIL(&pair, is_acknowledged(near) && is_acknowledged(far));
    send_numbered(near, 1);
    endpoint_submit(pair.near);
    for (uint64_t end = clock_now() + 10 * SECOND; tally.next == 1 && clock_now() < end;)
        endpoint_progress(pair.far);
    CU_ASSERT_EQUAL(tally.next, 2);
    connection_close(near);
    connection_close(far);
    pair_close(&pair);
}

UNIT_TESTS(UNIT(a_connection_asked_of_an_ended_session_starts_again_in_a_new_one),
           UNIT(what_was_safe_outlives_its_sender_and_the_control_socket),
           UNIT(messages_promised_to_a_dead_peer_are_reported),
           UNIT(on_sockets_a_submitted_record_needs_no_further_call),
           UNIT(addresses_stay_where_the_provider_remembers_peers),
           UNIT(records_arrive_once_and_in_order_across_rails_and_resends),
           UNIT(closing_delivers_what_is_queued_and_leaves_nothing),
           UNIT(a_stale_handle_is_refused_by_name), UNIT(a_lane_on_a_dead_peers_port_says_so),
           UNIT(damaged_and_mismatched_handles_are_refused_by_name));
