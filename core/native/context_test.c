/* Two contexts in one process, on loopback: stale handles, stuck peers and records that lie. */
#include "core/native/context.h"
#include "core/native/driving/dispatch.h"

#include "common/random.h"
#include "common/unit/unit.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGE = 200 * 1000
};

#define OK(call) CU_ASSERT_EQUAL_FATAL(call, RY_OK)

static struct party {
    int rank;
    ry_context *context;
    ry_comm *comm;
    ry_window *window;
    char memory[LARGE], buffer[LARGE];
} sides[2];

static pthread_barrier_t meeting;

static ry_result gather(void *argument, const void *mine, void *all, size_t length,
                        int64_t timeout_ns)
{
    (void)timeout_ns;
    static char cards[4096];
    memcpy(cards + ((struct party *)argument)->rank * length, mine, length);
    pthread_barrier_wait(&meeting);
    memcpy(all, cards, 2 * length);
    pthread_barrier_wait(&meeting);
    return RY_OK;
}

static void *open_side(void *argument)
{
    struct party *side = argument;
    const ry_context_options options = {.size = sizeof options,
                                        .flags = RY_CONTEXT_HOST_ONLY,
                                        .rank = side->rank,
                                        .ranks = 2,
                                        .allgather = gather,
                                        .allgather_argument = side};
    bool failed = ry_context_create(&options, &side->context) ||
                  ry_comm_create(side->context, &side->comm) ||
                  ry_window_create(side->comm, side->memory, LARGE, RY_FOREVER, &side->window);
    return failed ? NULL : side;
}

static void open_both(void)
{
    pthread_t thread;
    void *other;
    setenv("NCCL_SOCKET_IFNAME", "lo", true);
    pthread_barrier_init(&meeting, NULL, 2);
    sides[1].rank = 1;
    pthread_create(&thread, NULL, open_side, &sides[1]);
    CU_ASSERT_PTR_NOT_NULL(open_side(&sides[0]));
    pthread_join(thread, &other);
    CU_ASSERT_PTR_NOT_NULL_FATAL(other);
}

static void close_both(void)
{
    for (int rank = 0; rank < 2; rank++) {
        ry_context_close(sides[rank].context, 0); /* tells of what the test left unfinished */
        OK(ry_context_destroy(sides[rank].context));
    }
}

static void stale_handles_are_refused(void)
{
    open_both();
    struct party *side = &sides[0];
    ry_counter *counter;
    ry_memory *heap;
    ry_request *request;
    OK(ry_counter_create(side->context, &counter));
    OK(ry_counter_destroy(counter));
    CU_ASSERT_EQUAL(ry_counter_destroy(counter), RY_MISUSE);
    CU_ASSERT_EQUAL(ry_send(side->comm, NULL, 0, 1, 0, RY_OPTIONS(.counter = counter), NULL),
                    RY_MISUSE);

    OK(ry_memory_register(side->context, side->buffer, LARGE, &heap));
    OK(ry_recv(side->comm, side->buffer + 1, 8, 1, 0, NULL, &request));
    CU_ASSERT_EQUAL(ry_memory_deregister(heap), RY_MISUSE);
    CU_ASSERT_EQUAL(ry_test(sides[1].comm, request, NULL), RY_INVALID);
    OK(ry_cancel(request));
    OK(ry_request_release(request));
    CU_ASSERT_EQUAL(ry_request_release(request), RY_INVALID);
    OK(ry_memory_deregister(heap));
    CU_ASSERT_EQUAL(ry_memory_deregister(heap), RY_MISUSE);

    CU_ASSERT_EQUAL(ry_put(side->comm, "", 1, sides[1].window, 1, 0, NULL, NULL), RY_INVALID);
    OK(ry_window_destroy(side->window, 0));
    CU_ASSERT_EQUAL(ry_window_destroy(side->window, 0), RY_MISUSE);
    CU_ASSERT_EQUAL(ry_signal_wait(side->comm, side->window, 0, 1, 0, NULL), RY_CLOSED);
    OK(ry_comm_destroy(side->comm, 0));
    CU_ASSERT_EQUAL(ry_comm_destroy(side->comm, 0), RY_MISUSE);
    CU_ASSERT_EQUAL(ry_send(side->comm, NULL, 0, 1, 0, NULL, NULL), RY_CLOSED);
    close_both();
}

static void closing_cuts_off_a_stuck_peer(void)
{
    open_both();
    ry_request *get, *barrier;
    context_lock(sides[1].context);
    OK(ry_get(sides[0].comm, sides[0].buffer, 8, sides[0].window, 1, 0, NULL, &get));
    OK(ry_barrier(sides[0].comm, NULL, &barrier));
    CU_ASSERT_EQUAL(ry_comm_destroy(sides[0].comm, RY_MILLISECONDS(1)), RY_TIMED_OUT);
    CU_ASSERT_EQUAL(ry_request_status(get, NULL), RY_PEER_LOST);
    CU_ASSERT_NOT_EQUAL(ry_request_status(barrier, NULL), RY_PENDING);
    context_unlock(sides[1].context);
    close_both();
}

static void *cycle_windows(void *argument)
{
    struct party *side = argument;
    for (int i = 0; i < 250; i++) {
        ry_window *window;
        if (ry_window_create(side->comm, side->buffer, 64, RY_FOREVER, &window) ||
            ry_window_destroy(window, RY_FOREVER))
            return NULL;
    }
    return side;
}

static void windows_leave_nothing_behind(void)
{
    open_both();
    size_t least_growth = SIZE_MAX;
    for (int round = 0; round < 4; round++) {
        size_t before = mallinfo2().uordblks;
        pthread_t thread;
        pthread_create(&thread, NULL, cycle_windows, &sides[1]);
        CU_ASSERT_PTR_NOT_NULL(cycle_windows(&sides[0]));
        pthread_join(thread, NULL);
        least_growth = smaller(least_growth, larger(mallinfo2().uordblks, before) - before);
    }
    CU_ASSERT(least_growth < 10000);
    close_both();
}

static void a_heap_takes_writes_only_once_it_has_received(void)
{
    open_both();
    ry_memory *heaps[2];
    ry_request *receive;
    for (int rank = 0; rank < 2; rank++)
        OK(ry_memory_register(sides[rank].context, sides[rank].buffer, LARGE, &heaps[rank]));
    OK(ry_recv(sides[1].comm, sides[1].buffer + 1, LARGE - 1, 0, 0, NULL, &receive));
    OK(ry_send(sides[0].comm, sides[0].buffer, LARGE - 1, 1, 0, RY_OPTIONS(.flags = RY_BLOCKING),
               NULL));
    OK(ry_wait(sides[1].comm, receive, RY_FOREVER, NULL));
    CU_ASSERT_EQUAL(heaps[0]->regions[SOURCE]->range.access, REGION_SOURCE);
    CU_ASSERT_PTR_NULL(heaps[0]->regions[SINK]);
    CU_ASSERT(heaps[1]->regions[SINK] && heaps[1]->regions[SINK]->range.size == LARGE);
    close_both();
}

static void post_one_of_each(struct party *side)
{
    OK(ry_recv(side->comm, side->buffer, LARGE, 1, RY_ANY_TAG, NULL, NULL));
    OK(ry_recv(side->comm, side->buffer, 16, RY_ANY_SOURCE, 1, NULL, NULL));
    OK(ry_send(side->comm, side->buffer, LARGE, 1, 0, NULL, NULL));
    OK(ry_get(side->comm, side->buffer, 8, side->window, 1, 0, NULL, NULL));
    OK(ry_get(side->comm, side->buffer, LARGE, side->window, 1, 0, NULL, NULL));
    OK(ry_barrier(side->comm, NULL, NULL));
}

/* Words that are often right, so that records get past their first checks. */
static uint64_t plausible_word(struct random *random, const ry_context *context)
{
    static const uint64_t words[] = {0,
                                     0,
                                     0,
                                     0,
                                     1,
                                     1,
                                     2,
                                     8,
                                     16,
                                     LARGE,
                                     LARGE + 1,
                                     -8,
                                     UINT64_MAX,
                                     1 | UINT64_C(8) << 40, /* an atomic of 8 bytes */
                                     1 | (uint64_t)PUT_SIGNAL << 32,
                                     1 | (uint64_t)PUT_OFFERED << 32};
    uint64_t slot = random_below(random, 4);
    if (slot < context->pipelines.ids.size && random_chance(random, 0.25))
        return (uint64_t)context->pipelines.ids.table[slot].generation << 32 | slot;
    return words[random_below(random, COUNT_OF(words))];
}

static void lying_records_do_no_harm(void)
{
    static const size_t sizes[] = {0, 7, 8, 16, 24, 32, 40, 48, 80, 256, 312};
    open_both();
    ry_context *context = sides[0].context;
    struct connection *connection = remote_of(context, 1)->connection;
    struct random random = random_seeded(1, 0);
    unsigned taken[NATIVE_RECORDS_END + 1] = {0};
    context_lock(sides[1].context); /* or it would hang up on the answers */
    for (int round = 0; round < 60000; round++) {
        if (round % 1000 == 0)
            post_one_of_each(&sides[0]);
        context_lock(context);
        unsigned type = random_between(&random, NATIVE_JOIN, NATIVE_RECORDS_END);
        type += type == NATIVE_EXIT; /* which would end the connection */
        size_t size = sizes[random_below(&random, COUNT_OF(sizes))];
        uint64_t words[39];
        for (size_t i = 0; i * sizeof *words < size; i++)
            words[i] = plausible_word(&random, context);
        void *body = memcpy(malloc(size + !size), words, size);
        taken[type] += remote_handlers.record(connection, type, body, size);
        free(body);
        context_unlock(context);
    }
    context_unlock(sides[1].context);
    CU_ASSERT_EQUAL(taken[NATIVE_JOIN] + taken[NATIVE_RECORDS_END], 0);
    for (unsigned type = NATIVE_JOIN + 1; type < NATIVE_EXIT; type++)
        CU_ASSERT_EQUAL(taken[type] > 0,
                        type != NATIVE_WITHDRAWN && type != NATIVE_SEALED && type != NATIVE_GONE);
    close_both();
}

UNIT_TESTS(UNIT(stale_handles_are_refused), UNIT(closing_cuts_off_a_stuck_peer),
           UNIT(windows_leave_nothing_behind), UNIT(a_heap_takes_writes_only_once_it_has_received),
           UNIT(lying_records_do_no_harm));
