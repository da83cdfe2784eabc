#include "common/random.h"
#include "common/unit/unit.h"
#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/bulk/stripe.h"
#include "core/endpoint/testing/pair.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGE = 12 << 20, /* more than a socket buffers */
    UNTOUCHED = 0x55,
};

struct shipment {
    struct connection *near, *far;
    struct span from, into;
    struct landing landing;
    struct transfer transfer;
    int landings, transfers, errors;
    size_t landed_size;
    bool whole_on_landing;
};

static bool no_record(struct connection *connection, unsigned type, const void *body, size_t size)
{
    (void)connection, (void)type, (void)body, (void)size;
    return false;
}

static void ignore_end(struct connection *connection)
{
    (void)connection;
}

static const struct connection_handlers handlers = {no_record, ignore_end};

/* The buffer is reused at once, so that a late or repeated stripe shows. */
static void landed(struct landing *landing, int error, size_t size)
{
    struct shipment *shipment = owner_of(landing, struct shipment, landing);
    shipment->landings++;
    shipment->errors += error != 0;
    shipment->landed_size = size;
    shipment->whole_on_landing = memcmp(shipment->from.start, shipment->into.start, size) == 0;
    memset(shipment->into.start, UNTOUCHED, shipment->into.size);
}

static void transferred(struct transfer *transfer, int error)
{
    struct shipment *shipment = owner_of(transfer, struct shipment, transfer);
    shipment->transfers++;
    shipment->errors += error != 0;
}

static struct span make_buffer(struct endpoint *endpoint, size_t size)
{
    struct memory_range range = {.start = calloc(1, size), .size = size, .access = REGION_TARGET};
    struct region *region = NULL;
    struct cause cause;
    CU_ASSERT(region_acquire(&endpoint->domain, &range, &region, &cause) == 0);
    return (struct span){range.start, size, region};
}

static void free_buffer(struct endpoint *endpoint, struct span buffer)
{
    region_release(&endpoint->domain, buffer.region, buffer.size);
    free(buffer.start);
}

static void prepare(struct pair *pair, struct shipment *shipment, size_t size)
{
    *shipment = (struct shipment){.from = make_buffer(pair->near, size),
                                  .into = make_buffer(pair->far, size + 100)};
    for (size_t at = 0; at < size; at += 61)
        ((uint8_t *)shipment->from.start)[at] = (uint8_t)(at / 61 % 251);
    pair_connect(pair, &handlers, &shipment->near, &shipment->far);
}

static void launch(struct shipment *shipment)
{
    struct ticket ticket;
    CU_ASSERT(landing_open(&shipment->landing, shipment->far, shipment->into, landed, &ticket) ==
              0);
    CU_ASSERT(transfer_start(&shipment->transfer, shipment->near, &ticket, shipment->from,
                             transferred) == 0);
}

static void start(struct pair *pair, struct shipment *shipment, size_t size)
{
    prepare(pair, shipment, size);
    launch(shipment);
}

static bool is_over(const struct shipment *shipment)
{
    return shipment->landings && shipment->transfers;
}

static void finish(struct pair *pair, struct shipment *shipment, bool whole)
{
    PAIR_UNTIL(pair, is_over(shipment));
    for (int step = 0; step < 50; step++)
        pair_step(pair);
    CU_ASSERT(shipment->landings == 1 && shipment->transfers == 1);
    CU_ASSERT(!whole || (shipment->errors == 0 && shipment->whole_on_landing &&
                         shipment->landed_size == shipment->from.size));
    const uint8_t *bytes = shipment->into.start;
    CU_ASSERT(bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, shipment->into.size - 1) == 0);
    connection_close(shipment->near);
    connection_close(shipment->far);
    free_buffer(pair->near, shipment->from);
    free_buffer(pair->far, shipment->into);
}

static void open_with_workers(struct pair *pair, unsigned rails, unsigned workers)
{
    pair_open(pair, "rdma", rails);
    pair->network.settings.workers = workers;
    pair->near->workers = pair->far->workers =
        worker_plan_for(pair->network.devices.items, &pair->network.settings);
}

static void on_both_transports(void (*test)(struct pair *pair))
{
    struct pair pair;
    open_with_workers(&pair, 3, 4);
    test(&pair);
    pair_close(&pair);
    pair_open(&pair, "rdma", 4);
    test(&pair);
    pair_close(&pair);
    pair_open(&pair, "sendrecv", 1);
    test(&pair);
    pair_close(&pair);
}

static void ship_odd_sizes(struct pair *pair)
{
    const size_t sizes[] = {1, 127, 65535, 131072, 131073, 262145, 1000003, 5000003};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct shipment shipment;
        start(pair, &shipment, sizes[i]);
        for (struct stripe *stripe = shipment.transfer.stripes; stripe; stripe = stripe->next)
            CU_ASSERT(stripe->offset % 128 == 0 && stripe->size <= 1 << 20);
        finish(pair, &shipment, true);
    }
}

static void stripes_split_at_128_bytes_and_arrive_whole(void)
{
    on_both_transports(ship_odd_sizes);
}

static void abort_one_of_two(struct pair *pair)
{
    for (int at_sender = 0; at_sender < 2; at_sender++) {
        struct shipment kept, aborted;
        /* Connecting takes any number of steps, in which a transfer under way could end. */
        prepare(pair, &aborted, 4 * LARGE);
        prepare(pair, &kept, LARGE);
        launch(&aborted);
        launch(&kept);
        PAIR_UNTIL(pair, kept.transfer.posted > 0);
        CU_ASSERT(!is_over(&kept) && !is_over(&aborted));
        connection_abort(at_sender ? aborted.near : aborted.far, "a test");
        CU_ASSERT_EQUAL(aborted.errors, 1);
        finish(pair, &kept, true);
        finish(pair, &aborted, false);
    }
}

static void an_abort_stops_its_own_data_and_no_other(void)
{
    on_both_transports(abort_one_of_two);
}

static void reset_at_random(struct pair *pair)
{
    struct random random = random_seeded(1, 0);
    for (int round = 0; round < 25; round++) {
        struct shipment shipment;
        start(pair, &shipment, 1 << 20);
        for (int resets = 0; resets < 3; resets++) {
            for (uint64_t steps = random_below(&random, 12); steps > 0; steps--)
                pair_step(pair);
            inlets_reset_lane(pair->far, random_below(&random, pair->far->rail_count));
        }
        finish(pair, &shipment, true);
    }
}

static void a_reset_at_any_moment_loses_and_repeats_nothing(void)
{
    on_both_transports(reset_at_random);
}

static void land_two_in_one_poll(struct pair *pair)
{
    struct shipment first, second;
    start(pair, &first, 1000);
    PAIR_UNTIL(pair, is_over(&first));
    second = first;
    struct shipment *both[] = {&first, &second};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        struct ticket ticket;
        both[i]->landings = both[i]->transfers = 0;
        CU_ASSERT(landing_open(&both[i]->landing, first.far, first.into, landed, &ticket) == 0);
        CU_ASSERT(
            transfer_start(&both[i]->transfer, first.near, &ticket, first.from, transferred) == 0);
    }
    for (uint64_t end = clock_now() + 30 * SECOND;
         first.near->peer->outlets[0].backlog > 0 && clock_now() < end;)
        endpoint_tend(pair->near);
    for (uint64_t end = clock_now() + 30 * SECOND;
         !(first.landings && second.landings) && clock_now() < end;)
        endpoint_progress(pair->far);
    CU_ASSERT(!first.far->peer->link.unsent);
    PAIR_UNTIL(pair, is_over(&second));
    finish(pair, &first, true);
}

static void the_last_confirmation_does_not_wait_for_another_call(void)
{
    struct pair pair;
    pair_open(&pair, "rdma", 1);
    land_two_in_one_poll(&pair);
    pair_close(&pair);
}

static void no_tagged_message_enters_a_socket_before_its_receive(void)
{
    struct pair pair;
    struct shipment shipment;
    pair_open(&pair, "sendrecv", 1);
    start(&pair, &shipment, 1000);
    finish(&pair, &shipment, true);

    start(&pair, &shipment, 1000);
    for (int poll = 0; poll < 50; poll++)
        endpoint_progress(pair.near);
    CU_ASSERT(shipment.transfer.stripes->state == STRIPE_QUEUED);
    finish(&pair, &shipment, true);
    pair_close(&pair);
}

static void workers_copy_without_polls(void)
{
    struct pair pair;
    struct shipment shipment;
    open_with_workers(&pair, 1, 2);
    start(&pair, &shipment, 1000);
    finish(&pair, &shipment, true);

    prepare(&pair, &shipment, LARGE);
    _Atomic char *last = (_Atomic char *)shipment.into.start + LARGE - 1;
    ((char *)shipment.from.start)[LARGE - 1] = 1;
    launch(&shipment);
    endpoint_submit(pair.near);
    for (uint64_t end = clock_now() + 30 * SECOND; !*last && clock_now() < end;) {
        worker_wake(lane_worker(&pair.near->outbound[0]));
        lanes_expect(pair.far);
        clock_sleep(MILLISECOND);
    }
    CU_ASSERT(*last == 1 && shipment.landings == 0);
    finish(&pair, &shipment, true);
    pair_close(&pair);
}

UNIT_TESTS(UNIT(workers_copy_without_polls),
           UNIT(no_tagged_message_enters_a_socket_before_its_receive),
           UNIT(the_last_confirmation_does_not_wait_for_another_call),
           UNIT(stripes_split_at_128_bytes_and_arrive_whole),
           UNIT(an_abort_stops_its_own_data_and_no_other),
           UNIT(a_reset_at_any_moment_loses_and_repeats_nothing));
