#include "sim/faults/inject.h"

#include "sim/coverage.h"
#include "sim/engine/events.h"
#include "sim/engine/lookahead.h"
#include "sim/faults/kinds.h"
#include "sim/faults/switching.h"
#include "sim/net/net.h"

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

enum phase {
    SCHEDULED, /* until `at` */
    COUNTING,  /* until `after` */
    ACTIVE,
    ENDED,
};

struct injected {
    struct fault fault;
    enum phase phase;
    bool told;
    uint64_t events, hits;
    uint64_t *paths, path_count; /* the callers so far, up to the chosen one */
    struct sim_random random;
    struct sim_timer timer, next_burst;
    TAILQ_ENTRY(injected) entry;
};

TAILQ_HEAD(injected_list, injected);

uint64_t fault_kinds_watched;
_Static_assert(FAULT_KINDS <= 64, "each has a bit");

static struct injected_list by_kind[FAULT_KINDS];
static uint64_t steps, struck;
static unsigned states_counting;
static struct sim_timer speed_change, rail_change;
static void (*rails_changed)(struct sim_timer *timer);
static void (*state_ended)(void);

static void record(struct injected *injected, int rank)
{
    struck++;
    if (!injected->told) {
        static char text[FAULT_TEXT_MAX];
        fault_list_print(&(struct fault_list){.count = 1, .faults = {injected->fault}}, text);
        sim_report(SIM_REPORT_FAULT, rank, 0, "%s", text);
        injected->told = true;
    }
    /* What every plugin must survive is no suspect for a first cause, nor worth a line each time.
     */
    bool grave = fault_kinds[injected->fault.kind].severity != FAULT_SURVIVABLE ||
                 injected->fault.kind == FAULT_STALL;
    if (grave)
        sim_record(&(struct sim_event){.what = fault_kinds[injected->fault.kind].name,
                                       .rank = rank,
                                       .peer = -1,
                                       .nic = -1,
                                       .fault = true});
}

/* A link belongs to a host, so a fault of one rank's also strikes the ranks beside it. */
static bool covers_nic(const struct fault *fault, int id)
{
    int nics = sim_config()->platform.nics;
    return (fault->rank == FAULT_ANY || sim_host_of((int)fault->rank) == id / nics) &&
           (fault->rail == FAULT_ANY || (int)fault->rail == faults_rail_of(id % nics));
}

static int nic_count(void)
{
    return sim_host_count() * sim_config()->platform.nics;
}

/* What the faults leave of a switch's uplinks, or else of a leaf's links to its NICs. */
static double switch_share(bool uplinks, enum tier tier, int number)
{
    double share = 1;
    const struct injected *injected;
    for (enum fault_kind kind = FAULT_SLOW_UPLINK; kind <= FAULT_SWITCH_DOWN; kind++)
        TAILQ_FOREACH (injected, &by_kind[kind], entry)
            if (injected->phase == ACTIVE)
                share *= uplinks ? fault_uplink_share(&injected->fault, tier, number)
                                 : fault_downlink_share(&injected->fault, number);
    return share;
}

static double leaf_share(const struct sim_nic *nic)
{
    if (!net_switches()->tiers)
        return 1;
    return switch_share(false, TIER_LEAF,
                        switches_above(net_switches(), TIER_LEAF, nic->host, nic->index));
}

bool faults_cut_between(const struct sim_nic *from, const struct sim_nic *to)
{
    if (TAILQ_EMPTY(&by_kind[FAULT_SWITCH_DOWN]) && TAILQ_EMPTY(&by_kind[FAULT_UPLINK_DOWN]))
        return false;
    struct crossing crossing =
        switches_cross(net_switches(), from->host, from->index, to->host, to->index);
    double share = leaf_share(from) * leaf_share(to);
    for (int tier = 0; tier < crossing.tiers; tier++)
        share *= switch_share(true, tier, crossing.from[tier]) *
                 switch_share(true, tier, crossing.to[tier]);
    return share == 0;
}

/* A link that is cut keeps its speed: what is sent over it is lost on arrival. */
static double speed_for(double share)
{
    return share > 0 ? share : 1;
}

/* Runs as a timer, since the step that sets it off may be inside the network. */
static void set_link_speeds(struct sim_timer *timer)
{
    (void)timer;
    for (int id = 0; id < nic_count(); id++) {
        double full = 1000 * sim_config()->platform.nic_gbps, mbps = full;
        const struct injected *slow;
        TAILQ_FOREACH (slow, &by_kind[FAULT_SLOW_LINK], entry)
            if (slow->phase == ACTIVE && covers_nic(&slow->fault, id))
                mbps = MIN(mbps, (double)slow->fault.amount);
        const struct sim_nic *nic = sim_nic_by_id(id);
        sim_nic_set_speed(nic, mbps / full * speed_for(leaf_share(nic)));
    }
    for (int tier = 0; tier < net_switches()->tiers; tier++)
        for (int number = 0; number < net_switches()->count[tier]; number++)
            sim_uplinks_set_speed(tier, number, speed_for(switch_share(true, tier, number)));
}

static void set_scheduling(void)
{
    for (int rank = 0; rank < sim_config()->ranks; rank++) {
        struct fault_site site = {rank, -1};
        const struct fault *starve = fault_state(FAULT_STARVE, site);
        const struct fault *priorities = fault_state(FAULT_PRIORITIES, site);
        sim_starve(rank, starve ? starve->amount : 0);
        sim_prioritise(rank, priorities ? priorities->amount : 0);
    }
}

/* Others have the links for half of the time. */
static void start_burst(struct sim_timer *timer)
{
    struct injected *injected = SIM_CONTAINER(timer, struct injected, next_burst);
    const struct fault *fault = &injected->fault;
    sim_time length = 1 + fault_random(fault, fault->amount);
    for (int id = 0; id < nic_count(); id++)
        if (covers_nic(fault, id))
            sim_nic_occupy(sim_nic_by_id(id), length);
    sim_timer_start(timer, length + 1 + fault_random(fault, fault->amount), start_burst);
}

void faults_watch_rails(void (*changed)(struct sim_timer *timer))
{
    rails_changed = changed;
}

static void tell_of_rails(enum fault_kind kind)
{
    if (rails_changed && (kind == FAULT_RAIL_DOWN || kind == FAULT_NIC_GONE))
        sim_timer_start(&rail_change, 0, rails_changed);
}

static void end(struct injected *injected)
{
    enum phase phase = injected->phase;
    enum fault_kind kind = injected->fault.kind;
    injected->phase = ENDED;
    sim_timer_stop(&injected->timer);
    sim_timer_stop(&injected->next_burst);
    if (phase == ACTIVE && (kind == FAULT_SLOW_LINK || fault_is_of_switches(kind)))
        sim_timer_start(&speed_change, 0, set_link_speeds);
    tell_of_rails(kind);
    if (phase == ACTIVE && (kind == FAULT_STARVE || kind == FAULT_PRIORITIES))
        set_scheduling();
    if (phase == COUNTING && fault_is_state(kind))
        states_counting--;
    if (phase == ACTIVE && kind == FAULT_STALL)
        sim_stall((int)injected->fault.rank, 0);
    if (phase == ACTIVE && fault_is_state(kind))
        state_ended();
}

static void expire(struct sim_timer *timer)
{
    end(SIM_CONTAINER(timer, struct injected, timer));
}

/* Runs as a timer, since the step that sets it off may be the victim's own call. */
static void strike_rank(struct sim_timer *timer)
{
    struct injected *injected = SIM_CONTAINER(timer, struct injected, timer);
    const struct fault *fault = &injected->fault;
    if (fault->kind == FAULT_KILL) {
        sim_kill((int)fault->rank);
        return;
    }
    sim_stall((int)fault->rank, fault->for_ns);
    if (fault->for_ns != FAULT_FOREVER)
        sim_timer_start(timer, fault->for_ns, expire);
}

static void activate(struct injected *injected)
{
    const struct fault *fault = &injected->fault;
    injected->phase = ACTIVE;
    if (fault_is_state(fault->kind))
        record(injected, fault->rank == FAULT_ANY ? 0 : (int)fault->rank);
    if (fault->kind == FAULT_SLOW_LINK || fault_is_of_switches(fault->kind))
        sim_timer_start(&speed_change, 0, set_link_speeds);
    tell_of_rails(fault->kind);
    if (fault->kind == FAULT_STARVE || fault->kind == FAULT_PRIORITIES)
        set_scheduling();
    if (fault->kind == FAULT_CROSS_TRAFFIC)
        start_burst(&injected->next_burst);
    if (fault->kind == FAULT_KILL || fault->kind == FAULT_STALL)
        sim_timer_start(&injected->timer, 0, strike_rank);
    else if (fault->for_ns != FAULT_FOREVER)
        sim_timer_start(&injected->timer, fault->for_ns, expire);
}

static void start_counting(struct sim_timer *timer)
{
    struct injected *injected = SIM_CONTAINER(timer, struct injected, timer);
    injected->phase = COUNTING;
    if (!injected->fault.after)
        activate(injected);
    else if (fault_is_state(injected->fault.kind))
        states_counting++;
}

static void inject(const struct fault *fault)
{
    struct injected *injected = sim_alloc(sizeof *injected);
    injected->fault = *fault;
    if (fault->caller)
        injected->paths = sim_alloc(fault->caller * sizeof *injected->paths);
    injected->random = sim_random_stream(fault_kinds[fault->kind].name,
                                         fault->rank << 32 ^ fault->rail << 16 ^ fault->calls);
    sim_hold_order(); /* for good: a fault counts steps on all hosts, and strikes several at once */
    fault_kinds_watched |= UINT64_C(1) << fault->kind;
    TAILQ_INSERT_TAIL(&by_kind[fault->kind], injected, entry);
    if (fault->at_ns)
        sim_timer_start(&injected->timer, fault->at_ns, start_counting);
    else
        start_counting(&injected->timer);
}

/* On InfiniBand and RoCE clusters a rail is each host's NIC of that number. Sockets use one. */
static int rails_of(const struct sim_config *config)
{
    if (config->interface == SIM_LIBFABRIC)
        return fault_rails(config->platform.nics, config->platform.gpus);
    return config->interface == SIM_VERBS ? config->platform.nics : 1;
}

bool faults_read(struct fault_list *list, const char *const *specs, const struct sim_config *config,
                 char error[FAULT_ERROR_MAX])
{
    int rails = rails_of(config);
    *list = (struct fault_list){0};
    for (; specs && *specs; specs++)
        if (!fault_list_parse(list, *specs, error))
            return false;
    fault_list_choose(list, config->seed, config->ranks, rails);
    return fault_list_fits(list, config->ranks, rails, error) &&
           fault_list_fits_switches(list, &config->platform,
                                    howmany(config->ranks, MAX(config->ranks_per_host, 1)), error);
}

bool faults_inject(const char *const *specs, char error[FAULT_ERROR_MAX])
{
    struct fault_list list;
    if (!faults_read(&list, specs, sim_config(), error))
        return false;
    for (size_t i = 0; i < list.count; i++)
        inject(&list.faults[i]);
    return true;
}

static bool can_be_aimed(enum fault_kind kind)
{
    return kind == FAULT_EAGAIN || kind == FAULT_FAIL || kind == FAULT_ERROR ||
           kind == FAULT_GARBLE;
}

void faults_start(void (*ended)(void))
{
    state_ended = ended;
    for (size_t kind = 0; kind < FAULT_KINDS; kind++) {
        TAILQ_INIT(&by_kind[kind]);
        fault_kinds_watched |= (uint64_t)(sim_coverage() && can_be_aimed(kind)) << kind;
    }
    char error[FAULT_ERROR_MAX];
    if (!faults_inject(sim_config()->faults, error))
        sim_fail(SIM_BAD_INPUT, "%s", error);
}

void faults_stop(void)
{
    for (size_t kind = 0; kind < FAULT_KINDS; kind++) {
        struct injected *injected;
        TAILQ_FOREACH (injected, &by_kind[kind], entry)
            if (kind != FAULT_UNCHECKED)
                end(injected);
    }
}

void faults_step(void)
{
    steps++;
    for (size_t kind = 0; states_counting && kind < FAULT_KINDS; kind++) {
        struct injected *injected;
        TAILQ_FOREACH (injected, &by_kind[kind], entry) {
            if (injected->phase == COUNTING && fault_is_state(kind) &&
                ++injected->events == injected->fault.after) {
                states_counting--;
                activate(injected);
            }
        }
    }
}

uint64_t faults_steps(void)
{
    return steps;
}

uint64_t faults_struck(void)
{
    return struck;
}

int faults_rail_count(void)
{
    return rails_of(sim_config());
}

int faults_rail_of(int nic_index)
{
    return nic_index % faults_rail_count();
}

static bool covers(const struct fault *fault, struct fault_site site)
{
    return (fault->rank == FAULT_ANY || (int)fault->rank == site.rank) &&
           (fault->rail == FAULT_ANY || (int)fault->rail == site.rail);
}

const struct fault *faults_find_state(enum fault_kind kind, struct fault_site site)
{
    struct injected *injected;
    TAILQ_FOREACH (injected, &by_kind[kind], entry)
        if (injected->phase == ACTIVE && covers(&injected->fault, site))
            return &injected->fault;
    return NULL;
}

bool fault_is_odd(int rank, enum odd_trait trait)
{
    struct injected *injected;
    TAILQ_FOREACH (injected, &by_kind[FAULT_ODD], entry)
        if (injected->fault.amount == trait &&
            (rank == FAULT_ANY_RANK || covers(&injected->fault, (struct fault_site){rank, -1})))
            return true;
    return false;
}

static bool is_from_chosen_caller(struct injected *injected)
{
    uint64_t path = sim_call_path(), known = 0;
    while (known < injected->path_count && injected->paths[known] != path)
        known++;
    if (known == injected->path_count && known < injected->fault.caller)
        injected->paths[injected->path_count++] = path;
    return known + 1 == injected->fault.caller;
}

static bool hits(struct injected *injected)
{
    if (injected->fault.caller && injected->phase != ENDED && !is_from_chosen_caller(injected))
        return false;
    if (injected->phase == COUNTING) {
        if (injected->events++ < injected->fault.after)
            return false;
        activate(injected);
    }
    return injected->phase == ACTIVE &&
           sim_random_below(&injected->random, 100) < injected->fault.percent;
}

static void report_strike(enum fault_kind kind, int rank, enum fault_call call)
{
    static uint64_t reported[FAULT_KINDS];
    if (!can_be_aimed(kind) || reported[kind] & call)
        return;
    reported[kind] |= call;
    static char text[FAULT_TEXT_MAX];
    struct fault alone = fault_default(FAULT_FAIL);
    alone.calls = call;
    fault_list_print(&(struct fault_list){.count = 1, .faults = {alone}}, text);
    bool is_fabric = sim_config()->interface == SIM_LIBFABRIC && call < FAULT_CALL_CUDA;
    sim_report(SIM_REPORT_STRIKE, rank, 0, "%s%s %s",
               is_fabric ? "fi_" : "call=", strrchr(text, '=') + 1,
               kind == FAULT_EAGAIN   ? is_fabric ? "was refused with -FI_EAGAIN" : "was refused"
               : kind == FAULT_FAIL   ? "was made to fail"
               : kind == FAULT_GARBLE ? "was garbled"
                                      : "was given an error completion");
}

const struct fault *faults_find_hit(enum fault_kind kind, struct fault_site site,
                                    enum fault_call call)
{
    const struct fault *found = NULL;
    struct injected *injected;
    TAILQ_FOREACH (injected, &by_kind[kind], entry) {
        if (!covers(&injected->fault, site) || (call && !(injected->fault.calls & call)) ||
            !hits(injected))
            continue;
        record(injected, site.rank);
        report_strike(kind, site.rank, call);
        if (++injected->hits == injected->fault.count)
            end(injected);
        found = &injected->fault;
    }
    if (can_be_aimed(kind) && call)
        sim_cover_call(kind, call, found);
    return found;
}

uint64_t fault_random(const struct fault *fault, uint64_t bound)
{
    return sim_random_below(&SIM_CONTAINER(fault, struct injected, fault)->random, bound);
}
