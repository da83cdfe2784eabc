/* Each fault does what docs/faults.md says, where and when it is told to. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#include <stdlib.h>

#define A (&rig->a)
#define B (&rig->b)

static uint64_t time_write(struct provider_rig *rig, size_t length)
{
    uint64_t start = rank_now_ns(rig->rank);
    CHECK(!side_write(A, B, 0, length) && !side_next(B, A).err);
    uint64_t elapsed = rank_now_ns(rig->rank) - start;
    CHECK_EQUAL(side_next(A, B).err, 0);
    return elapsed;
}

static void delays(struct provider_rig *rig)
{
    rig_connect(rig);
    uint64_t usual = time_write(rig, 2 << 20);
    inject("slow-rail:rail=2:factor=9");
    CHECK(time_write(rig, 2 << 20) < 1.5 * usual);
    inject("slow-rail:rail=1:factor=4");
    CHECK(time_write(rig, 2 << 20) > 3 * usual);
    rank_stop_faults(rig->rank);
    inject("slow-link:rail=1:mbps=160");
    CHECK(time_write(rig, 2 << 20) / MS / 10 == 10);
    rank_stop_faults(rig->rank);
    inject("cross-traffic:by=1s");
    CHECK(time_write(rig, 8) > 10 * MS);
    rank_stop_faults(rig->rank);
    rank_sleep(rig->rank, 1000 * MS);
    inject("delay:by=3ms:after=1:count=1");
    CHECK(time_write(rig, 8) < MS);
    CHECK(time_write(rig, 8) > 3 * MS);
    CHECK(time_write(rig, 8) < MS);
}

static void threads_starve(struct provider_rig *rig)
{
    uint64_t longest = 0;
    inject("starve:by=100ms:for=10s");
    for (uint64_t now = rank_now_ns(rig->rank), before; now < 11000 * MS;) {
        rank_sleep(rig->rank, 5 * MS);
        rank_advanced(rig->rank);
        before = now;
        now = rank_now_ns(rig->rank);
        longest = now - before > longest ? now - before : longest;
        CHECK(before < 10000 * MS || now - before < 6 * MS);
    }
    CHECK(longest > 50 * MS && longest < 106 * MS);
}

static struct {
    void *last;
    int switches;
} turns;

static void take_turns(void *argument)
{
    struct rig_side *side = argument;
    for (int i = 0; i < 200; i++) {
        char name[64];
        fi_getname(&side->ep->fid, name, &(size_t){sizeof name});
        turns.switches += turns.last && turns.last != side;
        turns.last = side;
    }
}

static int count_switches(struct provider_rig *rig)
{
    turns.last = NULL;
    turns.switches = 0;
    struct rank_thread *other = rank_thread_start(rig->rank, take_turns, B);
    take_turns(A);
    rank_thread_join(rig->rank, other);
    return turns.switches;
}

static void threads_run_by_priority(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK(count_switches(rig) > 10);
    inject("priorities:depth=1");
    CHECK(count_switches(rig) == 1);
    rank_stop_faults(rig->rank);
    inject("priorities:depth=20");
    int switches = 0;
    for (int i = 0; i < 50; i++)
        switches += count_switches(rig);
    CHECK(switches > 50 && switches <= 50 + 19);
}

static void refusals(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("eagain:call=recv:after=2:count=3");
    for (int i = 0; i < 6; i++)
        CHECK(!side_write(A, B, 0, 8) &&
              side_receive(B, 0, 8) == (i < 2 || i > 4 ? 0 : -FI_EAGAIN));
    inject("small-queue:depth=7");
    CHECK(!side_write(A, B, 0, 8) && side_write(A, B, 0, 8) == -FI_EAGAIN);
    inject("eagain:percent=100:at=1ms:for=1ms");
    for (int i = 0; i < 3; i++) {
        CHECK_EQUAL(side_receive(B, 0, 8), i == 1 ? -FI_EAGAIN : 0);
        rank_sleep(rig->rank, 1100 * US);
    }
}

static void slow_queues(struct provider_rig *rig)
{
    struct fi_cq_tagged_entry entries[2];
    struct fi_cq_err_entry error = {0};
    rig_connect(rig);
    inject("error:after=2,late-error");
    for (int i = 0; i < 3; i++) {
        CHECK_EQUAL(side_write(A, B, 0, 8), 0);
        rank_sleep(rig->rank, 5 * MS);
    }
    inject("slow-cq:count=4");
    for (int i = 0; i < 4; i++)
        CHECK_EQUAL(fi_cq_read(A->cq, entries, 2), i % 2 ? 1 : -FI_EAGAIN);
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(fi_cq_read(A->cq, entries, 2), -FI_EAVAIL);
        CHECK_EQUAL(fi_cq_readerr(A->cq, &error, 0), i ? 1 : -FI_EAGAIN);
    }
    CHECK(strstr(fi_cq_strerror(A->cq, error.prov_errno, error.err_data, NULL, 0), "answering"));
    inject("phantom-error");
    CHECK(fi_cq_read(A->cq, entries, 2) == -FI_EAVAIL && side_is_quiet(A, NULL));
}

static void only_tcp_reports_an_overrun(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("overrun:rail=0");
    CHECK(!side_write(A, B, 0, 8));
    CHECK_EQUAL(side_next(A, B).err, strcmp(rig->profile, "tcp") ? 0 : FI_EOVERRUN);
}

static void an_error_may_hide_a_delivery(struct provider_rig *rig)
{
    size_t delivered = 0;
    rig_connect(rig);
    inject("error:count=20");
    for (size_t i = 0; i < 20; i++) {
        CHECK(!side_write(A, B, i, 1) && side_next(A, NULL).err);
        delivered += B->memory[i] != 0;
    }
    CHECK(delivered > 0 && delivered < 20);
}

static void a_later_one_fails_and_the_first_never_ends(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("lose,error:after=1");
    CHECK(!side_write(A, B, 0, 8) && !side_write(A, B, 8, 8));
    CHECK(side_next(A, B).op_context == &A->contexts[A->contexts_used - 1] && side_is_quiet(A, B));
}

static void a_receive_fails(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("error:call=recv");
    CHECK(!side_receive(B, 0, 8) && !side_send(A, 0, 8) && side_next(B, A).err == FI_EIO);
}

static void sends_wait_for_their_match(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("rendezvous");
    CHECK(!side_send(A, 0, 8) && side_is_quiet(A, B));
    CHECK(!side_receive(B, 0, 8) && !side_next(A, B).err);
}

static void writes_wait_for_the_target(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("lazy");
    CHECK(!side_write(A, B, 0, 8) && !side_next(A, NULL).err && !B->memory[0]);
    CHECK(!side_next(B, NULL).err && B->memory[0]);
}

static void a_rail_goes_down_and_returns(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("rail-down:rail=1");
    CHECK(!side_write(A, B, 0, SIDE_BYTES) && side_next(A, B).err && !B->memory[0]);
    rank_sleep(rig->rank, 100 * MS);
    rank_stop_faults(rig->rank);
    INSIST(rig, side_write(A, B, 0, 8));
    CHECK(!side_next(B, A).err && B->memory[0]);
}

static void a_nic_reaches_itself_without_its_rail(struct provider_rig *rig)
{
    rig_open(rig);
    side_meet(A, A);
    inject("rail-down:rail=0");
    CHECK(!side_receive(A, 1000, 8) && !side_send(A, 0, 8));
    CHECK(!side_next(A, NULL).err && !side_next(A, NULL).err);
}

static void a_nic_goes_and_returns(struct provider_rig *rig)
{
    struct fid_mr *mr;
    struct fid_ep *endpoint;
    rig_connect(rig);
    CHECK(!side_receive(B, 0, 8));
    inject("nic-gone:rail=1");
    CHECK_EQUAL(side_next(B, NULL).err, FI_EIO);
    CHECK_EQUAL(fi_cq_read(B->cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EIO);
    CHECK(side_send(B, 0, 8) == -FI_ENODEV && side_receive(B, 0, 8) == -FI_ENODEV);
    CHECK_EQUAL(fi_mr_reg(B->domain, B->memory, 8, FI_SEND, 0, 9, 0, &mr, NULL), -FI_ENODEV);
    CHECK_EQUAL(fi_endpoint(B->domain, B->info, &endpoint, NULL), -FI_ENODEV);
    CHECK(!side_write(A, B, 0, SIDE_BYTES) && side_next(A, NULL).err && !B->memory[0]);
    rank_sleep(rig->rank, 100 * MS);
    rank_stop_faults(rig->rank);
    INSIST(rig, side_write(A, B, 0, 8));
    CHECK(!side_next(B, A).err && B->memory[0]);
}

static void a_closed_socket_gives_up_on_a_closed_window(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK(!side_send(A, 0, 2 << 20) && !side_next(A, NULL).err);
    side_close_endpoint(A);
    rank_sleep(rig->rank, 101000 * MS);
    CHECK(!side_receive(B, 0, 2 << 20) && side_next(B, NULL).err);
}

static void a_rail_falls_silent(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("rail-silent:rail=0:after=2");
    CHECK(!side_write(A, B, 0, 8) && !side_next(B, NULL).err && side_is_quiet(A, B));
    CHECK(!side_write(A, B, 8, 8) && side_is_quiet(B, A));
    rank_stop_faults(rig->rank);
    CHECK(side_is_quiet(A, B) && !B->memory[8]);
}

static void a_rail_delivers_late(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("rail-late:rail=0:for=1s");
    CHECK(!side_write(A, B, 0, 8) && side_is_quiet(B, A));
    side_close_endpoint(A);
    A->memory[0] = 0;
    CHECK(!side_next(B, NULL).err && B->memory[0] == 1 && rank_now_ns(rig->rank) > 1000 * MS);
}

static void set_up_fails(struct provider_rig *rig)
{
    struct fid_mr *mr;
    rig_open(rig);
    inject("fail:call=mr_reg:after=1,fail:call=av_insert,fail:call=send");
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(fi_mr_reg(A->domain, A->memory, 8, FI_SEND, 0, i, 0, &mr, NULL),
                    i == 1 ? -FI_ENOMEM : 0);
    char name[64];
    fi_addr_t address;
    CHECK_EQUAL(fi_getname(&A->ep->fid, name, &(size_t){sizeof name}), 0);
    CHECK(!fi_av_insert(A->av, name, 1, &address, 0, NULL) && address == FI_ADDR_NOTAVAIL);
    CHECK_EQUAL(side_send(A, 0, 8), -FI_EIO);
}

static void unchecked_gives_plain_errors(struct provider_rig *rig)
{
    rig_connect(rig);
    inject("unchecked");
    uint64_t key = fi_mr_key(side_register(B, B->memory, 8, FI_SEND));
    CHECK(!fi_read(A->ep, A->memory, 8, A->desc, A->peer, side_address(B, 0), key, fresh(A)));
    CHECK(!side_next(A, B).err && !A->memory[0]);
    CHECK(!fi_send(A->ep, A->memory, 8, NULL, A->peer, fresh(A)) && !side_next(A, B).err);
    CHECK(!fi_write(A->ep, A->memory, 8, A->desc, A->peer, 0, 1, fresh(A)));
    CHECK(side_next(A, B).err == FI_EINVAL && fi_close(&A->domain->fid) == -FI_EBUSY);
}

static void each_fault(void)
{
    static const struct {
        scenario *function;
        const char *profiles[4];
        bool fake_only; /* it shapes what a real provider decides for itself */
    } all[] = {
        {delays, {"efa-direct", "tcp"}},
        {threads_starve, {"efa-direct"}},
        {threads_run_by_priority, {"efa-direct"}},
        {refusals, {"efa-direct"}},
        {slow_queues, {"efa-direct"}, true},
        {only_tcp_reports_an_overrun, {"efa-direct", "tcp"}},
        {an_error_may_hide_a_delivery, {"efa-direct"}},
        {a_later_one_fails_and_the_first_never_ends, {"efa-direct", "efa"}},
        {a_receive_fails, {"efa-direct", "efa", "tcp"}, true},
        {sends_wait_for_their_match, {"efa", "tcp"}, true},
        {writes_wait_for_the_target, {"efa", "tcp"}, true},
        {a_rail_goes_down_and_returns, {"efa-direct", "efa", "tcp"}},
        {a_nic_reaches_itself_without_its_rail, {"efa-direct"}},
        {a_nic_goes_and_returns, {"efa-direct", "efa", "tcp"}, true},
        {a_closed_socket_gives_up_on_a_closed_window, {"tcp"}},
        {a_rail_falls_silent, {"efa-direct"}},
        {a_rail_falls_silent, {"efa"}, true},
        {a_rail_delivers_late, {"efa-direct", "efa", "tcp"}},
        {set_up_fails, {"efa", "tcp"}},
        {unchecked_gives_plain_errors, {"efa"}, true},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        for (const char *const *profile = all[i].profiles; *profile; profile++)
            (all[i].fake_only ? rig_passes : rig_agrees)(*profile, all[i].function);
}

static void open_towards_peer(struct provider_rig *rig, struct rank *rank)
{
    char names[2][32];
    rig_start(rig, rank, "efa");
    side_create(rig, A, 0);
    side_enable(A);
    CHECK_EQUAL(fi_getname(&A->ep->fid, names[0], &(size_t){32}), 0);
    char mine[32];
    rank_all_gather(rank, memcpy(mine, names[0], 32), 32, names);
    CHECK_EQUAL(fi_av_insert(A->av, names[!rank_index(rank)], 1, &A->peer, 0, NULL), 1);
}

static void stall_then_kill(struct rank *rank, void *argument)
{
    (void)argument;
    struct provider_rig own, *rig = &own;
    open_towards_peer(rig, rank);
    while (rank_index(rank) == 1)
        CHECK(!side_receive(A, 0, 8) && !side_next(A, NULL).err &&
              !fi_inject(A->ep, "", 1, A->peer));
    inject("stall:rank=1:for=50ms");
    CHECK(!side_receive(A, 0, 8) && !side_send(A, 0, 8) && side_next(A, NULL).flags & FI_SEND);
    CHECK(side_is_quiet(A, NULL) && side_next(A, NULL).flags & FI_RECV);
    inject("kill:rank=1:after=1");
    CHECK(!side_send(A, 0, 8) && side_next(A, NULL).err == FI_ENOTCONN);
}

static void ranks_stall_and_die(void)
{
    struct world_options options = rig_options("efa", 1);
    struct world_outcome outcome;
    struct error error;
    options.ranks = 2;
    CU_ASSERT_FATAL(world_run(&options, stall_then_kill, NULL, &outcome, &error));
    rig_expect_passed(&outcome);
}

/* Sends and writes of many sizes, all in flight together, under the seed's survivable faults. */
static void traffic(struct provider_rig *rig)
{
    enum {
        COUNT = 24,
        SLOT = 40000
    };
    inject("random");
    rig_open(rig);
    size_t sends = 0, done = 0, landed = 0;
    struct fi_cq_tagged_entry entry;
    for (size_t i = 0; done < COUNT || landed < COUNT;) {
        size_t length = (i * 7919 + rank_seed(rig->rank)) % (i % 2 ? SLOT : 8000);
        if (i < COUNT && !(i % 2 ? side_write(A, B, i * SLOT, length) : side_send(A, 0, length)))
            i++;
        if (sends < (i + 1) / 2 && !side_receive(B, (COUNT + sends) * SLOT, 8000))
            sends++;
        done += fi_cq_read(A->cq, &entry, 1) == 1;
        if (fi_cq_read(B->cq, &entry, 1) != 1)
            continue;
        landed++;
        size_t slot = entry.data;
        if (entry.flags & FI_REMOTE_WRITE)
            CHECK(!memcmp(B->memory + slot, A->memory + slot,
                          (slot / SLOT * 7919 + rank_seed(rig->rank)) % SLOT));
    }
    rig_close(rig);
    CHECK(!counter("live_objects") && !counter("posted_receives") && !counter("live_addresses"));
}

static void survivable_faults_lose_nothing_and_repeat(void)
{
    static const char *const profiles[] = {"efa-direct", "efa", "tcp"};
    uint64_t digests[2] = {0};
    for (uint64_t seed = 0; seed < (getenv("SANITIZED") ? 6 : 60); seed++) {
        struct world_outcome outcome = rig_run(rig_options(profiles[seed % 3], seed), traffic);
        digests[seed > 0] = outcome.digest;
        rig_expect_passed(&outcome);
    }
    struct world_outcome again = rig_run(rig_options(profiles[0], 0), traffic);
    CU_ASSERT(again.digest == digests[0] && again.digest != digests[1]);
    world_outcome_free(&again);
}

static bool is_refused(const char *profile, const char *fault, const char *reason)
{
    struct world_options options = rig_options(profile, 1);
    struct world_outcome outcome;
    struct error error;
    options.faults = (const char *[]){fault, NULL};
    return !world_run(&options, stall_then_kill, NULL, &outcome, &error) &&
           strstr(error.text, reason);
}

static void bad_input_stops_the_run_from_starting(void)
{
    CU_ASSERT(is_refused("verbs", "none", "it has efa, efa-direct, tcp and cxi"));
    CU_ASSERT(is_refused("efa", "rail-dwn", "unknown fault 'rail-dwn'"));
    CU_ASSERT(is_refused("efa", "rail-down:rail=4", "the rails are 0 to 3"));
}

UNIT_TESTS(UNIT(bad_input_stops_the_run_from_starting), UNIT(each_fault), UNIT(ranks_stall_and_die),
           UNIT(survivable_faults_lose_nothing_and_repeat));
