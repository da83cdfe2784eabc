#include "common/random.h"
#include "conformance/audit.h"
#include "conformance/native/rig.h"

#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_REST (20 * MILLISECOND)

/* Every rank sends every other so many messages, and closes as soon as its own part is done. */
struct exchange {
    size_t messages, least, most;
    bool one_way;           /* only rank 0 sends */
    uint64_t receive_delay; /* for which a rank drives before it posts its receives */
    int paused_rank;        /* stops once so many of its requests have finished */
    uint64_t pause_ns, pause_after;
};

struct load_message {
    struct receipt receipt; /* of a send, only the request */
    int peer;
    size_t size;
    uint64_t key;
};

static struct load_message describe(struct rig *rig, const struct exchange *exchange, int from,
                                    int to, size_t number)
{
    uint64_t key = random_mix(random_mix(rank_seed(rig->rank), from * rig->ranks + to), number);
    return (struct load_message){.peer = from == rig->me ? to : from,
                                 .size =
                                     exchange->least + key % (exchange->most - exchange->least + 1),
                                 .key = key};
}

static size_t post_all(struct rig *rig, const struct exchange *exchange, bool sends,
                       struct load_message *messages)
{
    size_t count = 0;
    for (size_t number = 0; number < exchange->messages; number++) {
        for (int peer = 0; peer < rig->ranks; peer++) {
            int from = sends ? rig->me : peer, to = sends ? peer : rig->me;
            if (peer == rig->me || (exchange->one_way && from != 0))
                continue;
            struct load_message *message = &messages[count++];
            *message = describe(rig, exchange, from, to, number);
            if (sends)
                MUST(send(rig->comm, rig_buffer(rig, message->size, message->key), message->size,
                          peer, 0, NULL, &message->receipt.request));
            else
                message->receipt = rig_recv(rig, message->size, peer, 0);
        }
    }
    return count;
}

/* Seconds of waiting would be thousands of polls in ry_wait. */
static void drive_slowly(struct rig *rig, ry_request *request, uint64_t until)
{
    uint64_t start = rank_now_ns(rig->rank);
    for (uint64_t now = start; now < until; now = rank_now_ns(rig->rank)) {
        if (!request)
            MUST(progress(rig->comm));
        else if (rig->ry.test(rig->comm, request, NULL) != RY_PENDING)
            return;
        rank_idle_until(rig->rank, now + MIN(10 * MICROSECOND + 2 * (now - start), LONGEST_REST));
    }
}

static void finish(struct rig *rig, const struct load_message *message)
{
    bool sends = !message->receipt.buffer;
    rank_waiting(rig->rank, message->peer, "a %s of %zu B", sends ? "send" : "receive",
                 message->size);
    drive_slowly(rig, message->receipt.request, UINT64_MAX);
    if (sends)
        rig_finish(rig, message->receipt.request, RY_OK);
    else
        rig_received(rig, message->receipt, message->peer, 0, message->size, message->key);
}

static void run_exchange(struct rank *rank, const struct trial *trial,
                         const struct exchange *exchange)
{
    struct rig opened, *rig = &opened;
    rig_open(rig, rank, trial, NULL);
    audit_expect_no_warning();
    /* A peer that has never been reached is not waited for without end. */
    MUST(barrier(rig->comm, BLOCKING, NULL));
    for (int peer = 0; peer < rig->ranks; peer++)
        if (peer != rig->me)
            rig_send(rig, SMALL, peer, 1, 1);
    for (int peer = 0; peer < rig->ranks; peer++)
        if (peer != rig->me)
            rig_take(rig, SMALL, peer, 1, 1);
    rig_meet(rig);

    bool pauses = exchange->pause_ns && rig->me == exchange->paused_rank;
    struct load_message *messages =
        trial_alloc(rank, 2 * exchange->messages * rig->ranks * sizeof *messages);
    size_t count = post_all(rig, exchange, true, messages);
    if (!exchange->one_way || rig->me != 0)
        drive_slowly(rig, NULL, rank_now_ns(rank) + exchange->receive_delay);
    count += post_all(rig, exchange, false, messages + count);
    for (size_t i = 0; i <= count; i++) {
        if (pauses && i == MIN(exchange->pause_after, count))
            rank_pause(rank, exchange->pause_ns);
        if (i < count)
            finish(rig, &messages[i]);
    }
    free(messages);
    ry_result result = rig->ry.context_destroy(rig->context);
    if (result != RY_PEER_LOST || !audit_judges_closing_error(rig->ry.last_error()))
        rig_expect(rig, RY_OK, result, "ry_context_destroy");
    rig_free_buffers(rig);
    native_api_close(rank, &rig->ry);
}

static void close_early(struct rank *rank, const struct trial *trial)
{
    run_exchange(rank, trial,
                 &(struct exchange){50, 50000, 60000, .one_way = true, .paused_rank = 1,
                                    .pause_ns = 25 * SECOND});
}

static void random_load(struct rank *rank, const struct trial *trial)
{
    static const size_t sizes[] = {200, 8000, 8000, 60000, LARGE};
    static const uint64_t pauses[] = {1500, 3000, 7000, 12000, 35000};
    struct random random = random_seeded(rank_seed(rank), 0);
    struct exchange exchange = {.most = sizes[random_below(&random, COUNT_OF(sizes))]};
    uint64_t bytes = random_below(&random, 32) ? MIB / 2 : 8 * MIB;
    exchange.least = random_below(&random, 2) ? 0 : exchange.most / 2;
    exchange.messages = 1 + random_below(&random, MIN(bytes / exchange.most, bytes / 8192));
    exchange.messages = MIN(exchange.messages, trial->messages);
    exchange.one_way = !random_below(&random, 3);
    exchange.receive_delay = random_below(&random, 4) ? 0 : random_below(&random, 2 * SECOND);
    if (!random_below(&random, 4)) {
        exchange.paused_rank = (int)random_below(&random, rank_count(rank));
        exchange.pause_ns = pauses[random_below(&random, COUNT_OF(pauses))] * MILLISECOND;
        exchange.pause_after = random_below(&random, 1 << random_below(&random, 8));
    }
    run_exchange(rank, trial, &exchange);
}

static const struct rule rules[] = {
    {"LOAD-6", RULE_PROMISE, "finished sends outlive their context",
     "A send that has finished arrives, however long its receiver pauses, and although the sender "
     "has destroyed its context and exited."},
    {"LOAD-7", RULE_PROMISE, "the native API carries any load",
     "As LOAD-5, for tagged messages. LOAD-2 to LOAD-4 hold in every run of the native API too."},
    {0},
};

static const struct check_case cases[] = {
    {"LOAD-6", "finish-then-destroy",
     "Stops the receiver for 25 s, while the sender sends 50 messages and leaves.", close_early,
     .flags = CASE_SIMULATED},
    {"LOAD-7", "random-native-load",
     "The seed picks the traffic, late receives, a pause of up to 35 s, slow links, other traffic "
     "and starved threads.",
     random_load, CASE_SIMULATED | CASE_SEEDED | CASE_ANY_RANKS, .messages = 1024,
     .faults = "random-load", .includes = "LOAD-2 LOAD-3 LOAD-4"},
    {0},
};

CHECK_TOPIC(.order = 120, .title = "The native API under load", .native = true, .rules = rules,
            .cases = cases);
