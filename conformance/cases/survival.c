#include "conformance/driver/generator.h"
#include "conformance/driver/rounds.h"
#include "sim/platform/platform.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define DEATH_NOTICE (5 * SECOND)

/* Time in which this rank got no processor is not the plugin's. */
static uint64_t time_until_error(struct flow *flow, uint64_t limit)
{
    struct rank *rank = flow->link->driver->rank;
    uint64_t slice = 20 * MILLISECOND, spent = 0;
    for (bool over = false; !over && spent <= limit;) {
        uint64_t before = rank_now_ns(rank);
        over = flow_run_for(flow, slice);
        uint64_t taken = rank_now_ns(rank) - before;
        spent += rank_is_simulated(rank) ? taken : MIN(taken, 2 * slice);
    }
    return spent;
}

static void killed_peer(struct rank *rank, const struct trial *trial)
{
    bool sends = trial->check->variant;
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, !sends, sends);
    link_exercise(link);
    /* Live ranks share a host, so there only the process tells them apart. */
    struct phrase identities[2], mine = rank_is_simulated(rank)
                                            ? phrase("sim-host-%d", rank_node(rank))
                                            : phrase("%d", getpid());
    rank_all_gather(rank, &mine, sizeof mine, identities);
    if (driver->index == 1)
        rank_die(rank);
    rank_barrier(rank);
    driver->tolerant = true;
    uint64_t spent = time_until_error(flow_uniform(link, 64, LARGE), DEATH_NOTICE);
    if (!link_failed(link) || spent > DEATH_NOTICE)
        rank_fail(rank,
                  phrase("a %s gets an error within 5 s of its peer's death",
                         sends ? "sender" : "waiting receiver")
                      .text,
                  "it has had none");
    const char *warning = plugin_last_warning(driver->plugin);
    if (!strstr(warning, identities[1].text))
        rank_fail(rank, phrase("the warning names the peer, %s", identities[1].text).text,
                  "it is '%s'", warning);
    driver_finish(driver);
}

static void paused_peer(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *out = link_open(driver, 0, 1), *back = link_open(driver, 1, 0);
    struct flow *flows[] = {flow_mixed(out, 32), flow_mixed(back, 32)};
    flows[0]->untested = flows[1]->untested = true;
    flows_run_for(flows, 2, driver_moment(driver));
    flows[0]->untested = flows[1]->untested = false;
    uint64_t pause = rank_is_simulated(rank) ? 60 * SECOND : DEATH_NOTICE + SECOND / 2;
    rank_barrier(rank);
    if (driver->index == 1)
        rank_pause(rank, pause);
    else
        flows_run_for(flows, 2, pause);
    flows_run(flows, 2);
    driver_finish(driver);
}

static struct driver *start_with_rails(struct rank *rank, const struct trial *trial)
{
    const char *rails = getenv("RAILYARD_RAILS");
    if (trial->platform && platform_has_verbs(trial->platform))
        rank_skip(rank, "a verbs device is one rail; PORT-1 tries a merged one");
    if (trial->rails < 2 || (trial->transport && rails && strcmp(rails, "1") == 0))
        rank_skip(rank, "there is only one rail");
    if (trial->transport && strcasecmp(trial->transport, "sendrecv") == 0)
        rank_skip(rank, "sendrecv uses one rail");
    /* NICs with no place in the PCI tree are grouped into rails only on request. */
    if (trial->transport)
        setenv("RAILYARD_RAILS", phrase("%d", MIN(trial->rails, 4)).text, false);
    return driver_start(rank, trial, REUSE_SENT);
}

/* Packets that a rail held back land now, if anything lets them. */
static void outlast_stragglers(struct flow *const *flows, size_t count)
{
    struct rank *rank = flows[0]->link->driver->rank;
    flows_drain(flows, count);
    rank_barrier(rank);
    rank_sleep(rank, 4 * SECOND);
    flows_run(flows, count);
}

static void lose_rail(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = start_with_rails(rank, trial);
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 2, MIB));
    if (driver->index == 0)
        driver_inject(driver, "rail-down:rank=1:rail=%d:after=20", trial->check->variant);
    struct flow *flow = flow_new(link, 24);
    for (int i = 0; i < 24; i++)
        flow_add(flow, i % 3 ? SMALL : MIB, MIB);
    outlast_stragglers(&flow, 1);
    link_exercise(link);

    unsigned warnings = driver_warnings(driver);
    const char *warning = plugin_last_warning(driver->plugin);
    if (warnings > 1)
        rank_fail(rank, "one warning for a lost rail", "there are %u, the last '%s'", warnings,
                  warning);
    if (!driver_any(driver,
                    strstr(warning, "rdmap") || strstr(warning, "eth") || strstr(warning, "cxi")))
        rank_fail(rank, "a warning names the NIC", "rank %d has '%s'", driver->index, warning);
    driver_finish(driver);
}

static void lose_rail_anywhere(struct rank *rank, const struct trial *trial)
{
    static const char *const kinds[] = {"rail-down", "rail-silent", "rail-late", "nic-gone"};
    struct driver *driver = start_with_rails(rank, trial);
    struct driven_link *links[] = {link_open(driver, 0, 1), link_open(driver, 1, 0)};
    struct random random = random_seeded(rank_seed(rank), trial->abi);
    const char *kind = kinds[random_below(&random, COUNT_OF(kinds))];
    uint64_t victim = random_below(&random, 2), rail = random_below(&random, MIN(trial->rails, 2));
    uint64_t step = random_below(&random, 8 << random_below(&random, 7));
    if (driver->index == 0)
        driver_inject(driver, "%s:rank=%lu:rail=%lu:after=%lu", kind, victim, rail, step);
    struct flow *flows[] = {flow_mixed(links[0], trial->messages),
                            generator_flow(links[1], trial->messages, 0)};
    outlast_stragglers(flows, 2);
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

/* Each end runs to its own conclusion, with no word from the other. */
static void lose_every_rail(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, REUSE_SENT);
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 1, MIB));
    struct random random = random_seeded(rank_seed(rank), 0);
    const char *kind = random_chance(&random, 0.5) ? "rail-down" : "rail-silent";
    uint64_t start = random_below(&random, 200), length = 500 + random_below(&random, 5000);
    for (int rail = 0; driver->index == 0 && rail < trial->rails; rail++)
        driver_inject(driver, "%s:rail=%d:at=%luus:for=%lums", kind, rail, start, length);
    driver->tolerant = true;
    struct flow *flow = flow_mixed(link, 64);
    if (!flow_run_for(flow, 30 * SECOND))
        rank_fail(rank, "once the rails are back, each end finishes or gets an error",
                  "the %s still waits 30 s after they were cut for %lu ms",
                  link->send.local ? "sender" : "receiver", length);
    driver_finish(driver);
}

/* Lets one more send go each second, and calls only now and then. */
static void trickle(struct flow *flow)
{
    struct rank *rank = flow->link->driver->rank;
    flow->send_limit++;
    flow_run_for(flow, driver_moment(flow->link->driver));
    for (int i = 0; i < 20; i++) {
        rank_sleep(rank, SECOND / 20);
        rank_advanced(rank);
        while (flow_step(flow))
            continue;
    }
}

static void lose_nic(struct rank *rank, const struct trial *trial)
{
    int rail = trial->check->variant;
    struct driver *driver = start_with_rails(rank, trial);
    struct driven_link *link = link_open(driver, 0, 1);
    /* The second rail's NIC goes before anything has needed a port for bulk data. */
    if (rail == 0)
        flow_run(flow_uniform(link, 2, MIB));
    if (driver->index == 0)
        driver_inject(driver, "nic-gone:rank=1:rail=%d:after=%d", rail, rail == 0 ? 20 : 0);
    rank_barrier(rank);
    flow_run(flow_mixed(link, 24));
    flow_run(flow_uniform(link_open(driver, 1, 0), 2, MIB));

    struct flow *late = flow_uniform(link_open(driver, 0, 1), 36, MIB / 2);
    late->send_limit = 0;
    while (late->send_limit < 6)
        trickle(late);
    if (driver->index == 1 && !driver_warnings(driver))
        rank_fail(rank, "a warning names the dead NIC", "its rank has had none for 6 s");
    rank_barrier(rank);
    rank_stop_faults(rank);
    uint64_t before = driver_rail_bytes(driver, rail);
    while (!driver_any(driver,
                       driver->index == 0 && driver_rail_bytes(driver, rail) > before + 32 * KIB)) {
        if (late->send_limit == late->model.send_count)
            rank_fail(rank, "a NIC that has returned carries data within 30 s", "it has not");
        trickle(late);
    }
    late->send_limit = SIZE_MAX;
    flow_run(late);
    driver_finish(driver);
}

static unsigned warnings_by(struct flow *flow, uint64_t time)
{
    struct driver *driver = flow->link->driver;
    while (rank_now_ns(driver->rank) < time)
        trickle(flow);
    return driver_warnings(driver);
}

static void silent_peer(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    bool sends = trial->check->variant;
    struct driven_link *link = link_open(driver, !sends, sends);
    link_exercise(link);
    struct flow *flow = flow_uniform(link, 4, LARGE);
    uint64_t start = rank_now_ns(rank);
    if (driver->index == 1) {
        rank_pause(rank, 130 * SECOND);
    } else {
        flow->send_limit = 4;
        unsigned early = warnings_by(flow, start + 28 * SECOND);
        unsigned first = warnings_by(flow, start + 34 * SECOND);
        const char *warning = plugin_last_warning(driver->plugin);
        if (early || first != 1 || !strstr(warning, "sim-host-1"))
            rank_fail(rank, "after 30 s one warning names the silent peer, sim-host-1",
                      "there are %u after 28 s and %u after 34 s, the last '%s'", early, first,
                      warning);
        unsigned all = warnings_by(flow, start + 128 * SECOND);
        if (all < 2 || all > 3)
            rank_fail(rank, "the warning is repeated, ever more rarely", "there are %u after 128 s",
                      all);
    }
    flow_run(flow);
    driver_finish(driver);
}

static void lose_message(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_uniform(link, 8, 70 * KIB));
    struct flow *flow = flow_uniform(link, 12, 70 * KIB);
    flow->send_window = flow->receive_window = 12;
    flow->send_limit = 0;
    flow_run_for(flow, driver_moment(driver));
    if (driver->index == 0)
        driver_inject(driver, "lose:rank=0:call=write");
    driver->tolerant = true;
    while (flow->send_limit < 10)
        trickle(flow);
    if (!driver_counter(driver, "faults_struck"))
        rank_skip(rank, "it sends no write to lose");
    if (!driver_any(driver,
                    link_failed(link) || (link->receive.local && flow_finished_count(flow))))
        rank_fail(rank, "a lost message arrives or fails within 10 s", "its receive still waits");
    driver_finish(driver);
}

static void require_refusal(struct driven_link *link, const char *what, const char *named)
{
    struct driver *driver = link->driver;
    unsigned warnings = driver_warnings(driver);
    uint64_t deadline = driver_deadline(driver, DEATH_NOTICE);
    driver->tolerant = true;
    for (uint64_t pause = 10 * MICROSECOND;; pause += pause / 8) {
        bool over =
            link->send.local && (end_poll(&link->send) || !driver_idle_before(driver, deadline));
        if (driver_any(driver, over))
            break;
        if (link->listener)
            end_poll(&link->receive);
        rank_sleep(driver->rank, MIN(pause, 10 * MILLISECOND));
    }
    driver->tolerant = false;
    const char *warning = plugin_last_warning(driver->plugin);
    if (link->send.local && !link->send.error)
        rank_fail(driver->rank, phrase("connect refuses %s", what).text, "it %s",
                  link->send.comm ? "gave a comm" : "was still trying after 5 s");
    if (link->send.local && (driver_warnings(driver) == warnings || !strcasestr(warning, named)))
        rank_fail(driver->rank, phrase("a warning about %s says '%s'", what, named).text,
                  "the last one is '%s'", warning);
    link_destroy(link);
}

/* Only ever simulated: live, a made-up handle could name somebody else's socket. */
static void bad_handles(struct rank *rank, const struct trial *trial)
{
    static const char *const kinds[] = {"a handle of zeros", "a handle of random bytes",
                                        "another plugin's handle", "a stale handle"};
    static const uint8_t socket_address[] = {2, 0, 0x9c, 0x40, 127, 0, 0, 1};
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *good = link_open(driver, 0, 1);
    struct random random = random_seeded(rank_seed(rank), 0);
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        struct driven_link *link = link_new(driver, 0, 1);
        link_listen(link);
        uint8_t *handle = link->handle;
        for (size_t i = 0; handle && kind < 3 && i < driver->abi->handle_bytes; i++)
            handle[i] = kind == 1 ? random_next(&random) : 0;
        if (handle && kind == 2)
            memcpy(handle, socket_address, sizeof socket_address);
        if (kind == 3)
            link_close_listener(link);
        rank_barrier(rank);
        require_refusal(link, kinds[kind], "");
        link_exercise(good);
    }
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

static void mismatch(struct rank *rank, const struct trial *trial)
{
    static const struct {
        const char *variable, *values[2], *what, *named;
    } kinds[] = {
        {"RAILYARD_RAILS", {"1", "2"}, "a peer with another rail count", "rail"},
        {"RAILYARD_TRANSPORT", {"rdma", "sendrecv"}, "a peer with another transport", "transport"},
    };
    int variant = trial->check->variant;
    if (!trial->transport)
        rank_skip(rank, "it needs Railyard's own settings");
    if (variant == 0 && strcasecmp(trial->transport, "sendrecv") == 0)
        rank_skip(rank, "sendrecv uses one rail");
    /* Simulated ranks share one environment, so they start in turn. */
    struct driver *driver = NULL;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank_index(rank)) {
            setenv(kinds[variant].variable, kinds[variant].values[turn], 1);
            driver = driver_load(rank, trial, 0);
            if (plugin_init(driver->plugin, &driver->context, 1, -1) != ncclSuccess)
                rank_skip(rank, "%s=%s does not start here", kinds[variant].variable,
                          kinds[variant].values[turn]);
        }
        rank_barrier(rank);
    }
    for (int from = 0; driver && from < 2; from++) {
        struct driven_link *link = link_new(driver, from, 1 - from);
        link_listen(link);
        require_refusal(link, kinds[variant].what, kinds[variant].named);
    }
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"SURV-1", RULE_PROMISE, "a killed peer is named within 5 s",
     "With default settings a sender, and a receiver that only waits, get an error and a warning "
     "that says who died."},
    {"SURV-2", RULE_PROMISE, "a paused peer is not declared dead",
     "A process that is stopped, however long, is waited for unless the user set a deadline."},
    {"SURV-3", RULE_PROMISE, "transfers outlive a rail",
     "When one of several rails dies, the control rail included, no byte is lost, repeated or "
     "written late. One warning names the NIC."},
    {"SURV-4", RULE_PROMISE, "a bad handle fails only its own connection",
     "Garbage, another plugin's handle and a closed listener's handle each give an error with a "
     "warning."},
    {"SURV-5", RULE_PROMISE, "a mismatched peer is refused by name",
     "A peer with another transport or rail count fails `connect`, and the warning says which."},
    {"SURV-6", RULE_PROMISE, "an outage leaves nobody waiting",
     "When every rail is cut and comes back, each end either finishes or gets an error, with "
     "default settings."},
    {"SURV-7", RULE_PROMISE, "a dead NIC is survived, and used again",
     "When a NIC's ports cannot be opened, its registrations fail and its queue gives errors, "
     "transfers, new connections and new registrations go on over the rest. A warning names it. "
     "Within 30 s of its return it carries data again."},
    {"SURV-8", RULE_PROMISE, "a silent peer is named after 30 s",
     "It is still waited for. One warning names its host, and later ones come ever more rarely."},
    {"SURV-9", RULE_PROMISE, "a lost message ends in seconds",
     "When the fabric loses one message without a word, it arrives or fails within 10 s, although "
     "later ones keep arriving."},
    {0},
};

static const struct check_case cases[] = {
    {"SURV-1", "killed-receiver", "Kills the receiver, and times the sender's error.", killed_peer,
     CASE_ONCE | CASE_NO_FAULTS, .variant = true},
    {"SURV-1", "killed-sender", "Kills the sender, and times the receiver's error.", killed_peer,
     CASE_ONCE | CASE_NO_FAULTS, .variant = false},
    {"SURV-2", "paused-peer", "Stops a rank in mid-transfer, for 60 s simulated or 5.5 s live.",
     paused_peer, .flags = CASE_ONCE},
    {"SURV-3", "lose-first-rail", "Takes down the control rail in mid-transfer.", lose_rail,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 0, .includes = ANY_DAMAGE},
    {"SURV-3", "lose-second-rail", "Takes down a data rail in mid-transfer.", lose_rail,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 1, .includes = ANY_DAMAGE},
    {"SURV-3", "lose-rail-anywhere",
     "At a step that the seed picks, a rail fails, falls silent or delivers 3 s late, or its NIC "
     "dies.",
     lose_rail_anywhere, CASE_SIMULATED | CASE_SEEDED | CASE_ONCE, .messages = 320,
     .includes = ANY_DAMAGE},
    {"SURV-4", "bad-handles", "Connects to four kinds of bad handle beside a good connection.",
     bad_handles, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .first_abi = 5},
    {"SURV-5", "other-rail-count", "Connects one rail to two.", mismatch,
     CASE_ONCE | CASE_NO_FAULTS, .first_abi = 5, .variant = 0},
    {"SURV-5", "other-transport", "Connects rdma to sendrecv.", mismatch,
     CASE_ONCE | CASE_NO_FAULTS, .first_abi = 5, .variant = 1},
    {"SURV-6", "lose-every-rail", "Cuts all rails in mid-transfer, for up to 5.5 s.",
     lose_every_rail, CASE_SIMULATED | CASE_SEEDED | CASE_ONCE, .includes = ANY_DAMAGE},
    {"SURV-7", "lose-first-nic", "The control rail's NIC dies in mid-transfer, and returns.",
     lose_nic, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 0, .includes = ANY_DAMAGE},
    {"SURV-7", "lose-unused-nic", "Another NIC dies before its first use, and returns.", lose_nic,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = 1, .includes = ANY_DAMAGE},
    {"SURV-8", "silent-receiver", "Stops the receiver for 130 s, and reads the sender's log.",
     silent_peer, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = true},
    {"SURV-8", "silent-sender", "Stops the sender for 130 s, and reads the receiver's log.",
     silent_peer, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .variant = false},
    {"SURV-9", "lose-one-message", "Loses one write, and sends another message every second.",
     lose_message, CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS, .first_abi = 7,
     .includes = ANY_DAMAGE},
    {0},
};

CHECK_TOPIC(.order = 16, .title = "Survival", .rules = rules, .cases = cases);
