#include "conformance/driver/generator.h"
#include "conformance/driver/rounds.h"
#include "sim/faults/spec.h"
#include "sim/platform/platform.h"

#include <string.h>

static struct driven_link *open_on(struct driver *driver, int from, int send_device,
                                   int receive_device)
{
    struct driven_link *link = link_new(driver, from, 1 - from);
    link->send.device = send_device;
    link->receive.device = receive_device;
    link_listen(link);
    links_establish(&link, 1);
    return link;
}

static void use_first_and_last_device(struct driver *driver)
{
    for (int from = 0; from < 2; from++) {
        int device = from ? driver->device_count - 1 : 0;
        struct driven_link *link = open_on(driver, from, device, device);
        struct flow *flow = flow_mixed(link, 8);
        if (from && driver_has_gpu(driver))
            flow_use_gpu(flow);
        flow_run(flow);
        flow_run(flow_grouped(link, 2, MEDIUM));
    }
    driver_finish(driver);
}

static bool concerns_ethernet(enum odd_trait trait)
{
    return trait == ODD_LID || trait == ODD_SPARSE_GIDS || trait == ODD_IPV6_GIDS;
}

/* The trait on every host, and then on one alone. */
static void odd_device(struct rank *rank, const struct trial *trial)
{
    if (!round_begins_run(rank, trial, 2))
        return;
    enum odd_trait trait = trial->check->variant;
    bool alone = trial->first_round;
    if (rank_index(rank) == 0)
        rank_inject(rank, phrase("odd:trait=%s%s%s", odd_trait_names[trait], alone ? ":rank=1" : "",
                                 concerns_ethernet(trait) ? ",odd:trait=ethernet" : "")
                              .text);
    rank_barrier(rank);
    use_first_and_last_device(driver_start(rank, trial, 0));
}

static void merged_with_single(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    int merged = driver_merge_first_two(driver);
    for (int round = 0; round < 2; round++) {
        struct flow *flow =
            flow_mixed(open_on(driver, round, round ? 0 : merged, round ? merged : 0), 16);
        if (driver_has_gpu(driver))
            flow_use_gpu(flow);
        flow_run(flow);
    }
    driver_finish(driver);
}

static void routed(struct rank *rank, const struct trial *trial)
{
    static const char *const tables[] = {"none", "odd:trait=sparse-gids", "odd:trait=ipv6-gids"};
    if (!round_begins_run(rank, trial, COUNT_OF(tables)))
        return;
    if (rank_index(rank) == 0)
        rank_inject(
            rank,
            phrase("odd:trait=ethernet,odd:trait=routed,%s", tables[trial->first_round]).text);
    rank_barrier(rank);
    use_first_and_last_device(driver_start(rank, trial, 0));
}

static void extended_speed(struct rank *rank, const struct trial *trial)
{
    rank_inject(rank, "odd:trait=speed");
    struct driver *driver = driver_start(rank, trial, 0);
    if (driver->abi->properties_bytes && driver->properties.speed != 400000)
        rank_fail(rank, "two XDR lanes are 400000 Mbit/s", "it says %d", driver->properties.speed);
    driver_finish(driver);
}

/* From NCCL's manual. */
static const char *const settings[] = {
    "NCCL_IB_QPS_PER_CONNECTION=2 NCCL_IB_SPLIT_DATA_ON_QPS=1",
    "NCCL_IB_QPS_PER_CONNECTION=3 NCCL_IB_SPLIT_DATA_ON_QPS=0",
    "NCCL_IB_USE_INLINE=1",
    "NCCL_IB_ADAPTIVE_ROUTING=0",
    "NCCL_IB_ADAPTIVE_ROUTING=1 NCCL_IB_AR_THRESHOLD=0",
    "NCCL_IB_PCI_RELAXED_ORDERING=0",
    "NCCL_IB_MERGE_NICS=0 NCCL_IB_MERGE_VFS=0",
    "NCCL_IB_ECE_ENABLE=0",
    "NCCL_IB_QPS_PER_CONNECTION=16 NCCL_IB_SPLIT_DATA_ON_QPS=1",
};

static void each_setting(struct rank *rank, const struct trial *trial)
{
    if (!round_begins_run(rank, trial, COUNT_OF(settings)))
        return;
    round_sets(rank, settings[trial->first_round]);
    struct driver *driver = driver_start(rank, trial, 0);
    flow_run(generator_flow(link_open(driver, 0, 1), 64, 0));
    use_first_and_last_device(driver);
}

static void random_settings(struct rank *rank, const struct trial *trial)
{
    round_sets_some(rank, settings, COUNT_OF(settings));
    struct driver *driver = driver_start(rank, trial, 0);
    generator_run(driver);
    driver_finish(driver);
}

static void fatal_event(struct rank *rank, const struct trial *trial)
{
    static const char *const faults[] = {"overrun", "qp-fatal", "nic-gone:rail=0"};
    if (!round_begins_run(rank, trial, 2))
        return;
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    struct flow *flow = flow_uniform(link, 24, MEDIUM);
    flow_start(flow);
    int victim = (int)(trial->first_round);
    if (driver->index == victim)
        driver_inject(driver, "%s:rank=%d:after=%lu", faults[trial->check->variant], victim,
                      1 + rank_seed(rank) % 12);
    driver->tolerant = true;
    flows_drain_or_abort(&flow, 1);
    driver_finish(driver);
}

static void harmless_events(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    static const char *const faults[] = {"notice:percent=50", "lose:count=2",
                                         "rail-down:rank=1:rail=0:after=9:for=1ms"};
    for (size_t i = trial->first_round; i < COUNT_OF(faults); i++) {
        trial_round(rank, i);
        struct driven_link *link = link_open_then_inject(driver, faults[i]);
        flow_run(flow_mixed(link, 24));
        link_destroy(link);
        rank_stop_faults(rank);
        rank_barrier(rank);
    }
    driver_finish(driver);
}

static void slow_route(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver_inject(driver, "qp-timeout:rank=%d", driver->index);
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

static void two_steps(struct rank *rank, const struct trial *trial)
{
    if (strcmp(trial->platform->profile, "ib") != 0)
        rank_skip(rank, "adaptive routing is InfiniBand's default only");
    struct driver *driver = driver_start(rank, trial, 0);
    flow_run(flow_uniform(link_open(driver, 0, 1), 2, LARGE));
    uint64_t bytes = driver_counter(driver, "largest_immediate_bytes");
    if (bytes > 8 * KIB)
        rank_fail(rank, "a large message goes as a plain write, and then its immediate",
                  "one write with immediate carried %lu bytes", bytes);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"VERBS-1", RULE_MUST, "odd but legal devices work",
     "Hosts differ in how many devices they list and in what order, in ports, link layer, GID "
     "tables, MTU and speed, in which optional calls exist, and in how GPU memory is registered. "
     "A transport works on each, also when only one end is odd."},
    {"VERBS-2", RULE_MUST, "NCCL's InfiniBand settings keep every rule",
     "Users set several queue pairs a connection, inline data, adaptive routing and so on. A "
     "transport may ignore a setting, but one that it follows breaks nothing."},
    {"VERBS-3", RULE_MUST, "a fatal event becomes an error",
     "A broken completion queue or a dead device completes nothing more, and says so only in an "
     "asynchronous event. Unless the work is done, a call fails at one end or the other."},
    {"VERBS-4", RULE_MUST, "harmless events and short losses are survived",
     "Ports report changes that need no action. A reliable connection resends what a lost packet "
     "or a port's flap of 1 ms took."},
    {"VERBS-5", RULE_SHOULD, "a route that times out is tried again",
     "In a large job `ibv_modify_qp` sometimes gives `ETIMEDOUT`, and succeeds the next time."},
    {"VERBS-6", RULE_SHOULD, "large messages can be routed adaptively",
     "On InfiniBand only plain writes take several paths. Above 8 KiB the data goes as one, and "
     "the immediate follows by itself."},
    {"VERBS-7", RULE_SHOULD, "a routable GID is found unaided",
     "Between subnets only RoCE v2 with a global address works, wherever the table has it. Other "
     "transports need `NCCL_IB_GID_INDEX`."},
    {"VERBS-8", RULE_SHOULD, "the newest speeds are understood",
     "From XDR on, a port's speed is in `active_speed_ex`."},
    {0},
};

#define SWEEP (CASE_SIMULATED | CASE_ONCE | CASE_SWEEP)

// clang-format off
#define ODD(trait, name, summary) {"VERBS-1", "odd-" name, summary, odd_device, \
    SWEEP | CASE_ANY_SIZES, .variant = ODD_##trait, .includes = "VER-1 CONN-1 FLUSH-1 FLUSH-2 " ANY_DAMAGE}
// clang-format on

static const struct check_case cases[] = {
    ODD(ONE_DEVICE, "one-device", "The host has one device."),
    ODD(MANY_DEVICES, "many-devices", "It has 40, most of them virtual functions."),
    ODD(ORDER, "order", "They are listed against their PCI order."),
    ODD(DOWN_DEVICE, "down-device", "The first has no cable."),
    ODD(FOREIGN_DEVICE, "foreign-device", "The first is neither InfiniBand nor Ethernet."),
    ODD(SECOND_PORT, "second-port", "Each has two ports, and only the second is up."),
    ODD(TWO_PORTS, "two-ports", "Each has two ports that are up."),
    ODD(SPEED, "speed", "The speed is told as two XDR lanes."),
    ODD(MTU, "mtu", "The MTU is 1,024 bytes."),
    ODD(ETHERNET, "ethernet", "The ports are RoCE's, whatever the platform."),
    ODD(LID, "lid", "An Ethernet port has a LID."),
    ODD(GRH, "grh", "An InfiniBand port requires a global route."),
    ODD(SPARSE_GIDS, "sparse-gids", "The addresses come after a long hole in the GID table."),
    ODD(IPV6_GIDS, "ipv6-gids", "An IPv6 address comes before the IPv4 one."),
    ODD(HIGH_NUMBERS, "high-numbers", "Keys and queue pairs have high numbers; lkey is not rkey."),
    ODD(OLD_LIBRARY, "old-library", "libibverbs lacks every optional call."),
    ODD(NO_ECE, "no-ece", "The device refuses enhanced connection establishment."),
    ODD(NO_PEERMEM, "no-peermem", "GPU memory can be registered only as a DMA-BUF."),
    ODD(NO_DMABUF, "no-dmabuf", "The kernel has no DMA-BUF for RDMA."),
    ODD(NO_PCI, "no-pci", "The devices have no PCI path, as software ones have none."),
    {"VERBS-1", "merged-with-single", "Connects a device of two NICs to one of a single NIC.",
     merged_with_single, CASE_SIMULATED | CASE_ONCE, .first_abi = 9,
     .includes = "CONN-1 FLUSH-1 FLUSH-2 " ANY_DAMAGE},
    {"VERBS-2", "each-verbs-setting", "Transfers under each of nine settings.", each_setting, SWEEP,
     .includes = "VER-1 CONN-1 FLUSH-1 FLUSH-2 " ANY_DAMAGE},
    {"VERBS-2", "random-verbs-settings", "Runs random traffic under settings that the seed picks.",
     random_settings, CASE_SIMULATED | CASE_ONCE | CASE_SEEDED | CASE_SWARM, .messages = 800,
     .includes = ANY_DAMAGE},
    {"VERBS-3", "broken-cq", "Overruns a completion queue in mid-transfer, at each end.",
     fatal_event, SWEEP | CASE_NO_FAULTS, .variant = 0},
    {"VERBS-3", "broken-qp", "The same with a queue pair's fatal error.", fatal_event,
     SWEEP | CASE_NO_FAULTS, .variant = 1},
    {"VERBS-3", "dead-device", "The same with a NIC that dies.", fatal_event,
     SWEEP | CASE_NO_FAULTS, .variant = 2},
    {"VERBS-4", "harmless-events", "Transfers through events, lost packets and a flap.",
     harmless_events, SWEEP},
    {"VERBS-5", "slow-route", "Times out the first route of each end.", slow_route,
     CASE_SIMULATED | CASE_ONCE, .includes = "CONN-1"},
    {"VERBS-6", "two-steps", "Looks at the writes of a large message.", two_steps,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS},
    {"VERBS-7", "routed", "Transfers across a router, with three kinds of GID table.", routed,
     SWEEP | CASE_NO_FAULTS | CASE_ANY_SIZES, .includes = "CONN-1"},
    {"VERBS-8", "extended-speed", "Reads the speed of a port with two XDR lanes.", extended_speed,
     CASE_SIMULATED | CASE_ONCE | CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 30, .title = "Verbs", .interfaces = 1 << SIM_VERBS, .rules = rules,
            .cases = cases);
