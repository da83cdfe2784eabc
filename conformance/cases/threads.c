#include "conformance/driver/traffic.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* One of NCCL's proxy progress threads. */
struct proxy_thread {
    struct flow *flows[2];
    size_t count;
    atomic_bool finished;
    struct rank_thread *thread;
};

static void drive(void *argument)
{
    struct proxy_thread *proxy = argument;
    flows_drain(proxy->flows, proxy->count);
    proxy->finished = true;
}

static void proxy_start(struct rank *rank, struct proxy_thread *proxy)
{
    for (size_t i = 0; i < proxy->count; i++)
        flow_start(proxy->flows[i]);
    proxy->thread = rank_thread_start(rank, drive, proxy);
}

static void proxy_join(struct rank *rank, struct proxy_thread *proxy)
{
    rank_thread_join(rank, proxy->thread);
    rank_barrier(rank);
    for (size_t i = 0; i < proxy->count; i++)
        flow_release(proxy->flows[i]);
}

static void initialise(void *driver)
{
    driver_init(driver);
}

static void change_threads(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_load(rank, trial, 0);
    rank_thread_join(rank, rank_thread_start(rank, initialise, driver));
    struct driven_link *out = link_open(driver, 0, 1), *back = link_open(driver, 1, 0);
    for (int round = 0; round < 2; round++) {
        struct proxy_thread proxy = {{flow_mixed(out, 8), flow_mixed(back, 8)}, .count = 2};
        if (round && driver_has_gpu(driver))
            flow_use_gpu(proxy.flows[0]);
        proxy_start(rank, &proxy);
        proxy_join(rank, &proxy);
    }
    driver_finish(driver);
}

/* Mostly small, and often ahead of the receive: early messages pass between threads. */
static struct flow *chatter(struct driven_link *link, size_t count)
{
    struct flow *flow = flow_new(link, count);
    for (size_t i = 0; i < count; i++)
        flow_add(flow, i % 7 == 6 ? MEDIUM : 16 + i % 48, MEDIUM);
    flow->receive_window = 1 + link->id % 3 * 3;
    return flow;
}

static void service(struct driver *driver, uint64_t comm_id)
{
    void *context = driver->context;
    if (driver->abi->contexts)
        driver_require(driver, plugin_init(driver->plugin, &driver->context, comm_id, -1),
                       "a further init");
    struct driven_link *link = link_open(driver, 0, 1);
    link_exercise(link);
    link_destroy(link);
    driver_require(driver, plugin_finalize(driver->plugin, driver->context), "finalize");
    driver->context = context;
}

static void concurrent_comms(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct proxy_thread proxies[3] = {0};
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        for (int from = 0; from < 2; from++)
            proxies[i].flows[proxies[i].count++] =
                chatter(link_open(driver, from, !from), trial->messages);
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        proxy_start(rank, &proxies[i]);
    for (uint64_t round = 0; round < (trial->thorough ? 3 : 1); round++)
        service(driver, 2 + round);
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        proxy_join(rank, &proxies[i]);
    driver_finish(driver);
}

static void register_meanwhile(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct proxy_thread proxy = {{chatter(link, trial->messages)}, .count = 1};
    proxy_start(rank, &proxy);
    struct case_region *staging = link->regions;
    struct case_region *others[] = {
        region_new_unregistered(link_end(link), RANK_HOST, 64 * KIB),
        region_over(link_end(link), RANK_HOST, staging->base, staging->size)};
    for (size_t round = 0; !proxy.finished && round < 20 * trial->messages; round++) {
        driver_require(driver, region_try_register(others[round % 2]), "regMr");
        rank_idle(rank);
        region_deregister(others[round % 2]);
    }
    proxy_join(rank, &proxy);
    driver_finish(driver);
}

/* Every message is the same one, since the order between the threads is open. */
static void transfer_again_and_again(void *model)
{
    for (int i = 0; i < 50; i++) {
        struct case_transfer transfer = *(const struct case_transfer *)model;
        transfer_finish(&transfer);
    }
}

static void one_comm_two_threads(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct case_transfer *mine = transfer_new(link_end(link), SMALL, SMALL);
    struct case_transfer *other = transfer_new(link_end(link), SMALL, SMALL);
    other->parts[0].number = mine->parts[0].number;
    struct rank_thread *thread = rank_thread_start(rank, transfer_again_and_again, other);
    transfer_again_and_again(mine);
    rank_thread_join(rank, thread);
    rank_barrier(rank);
    rank_note(rank, "two threads on one comm came to no harm in this run");
    driver_finish(driver);
}

static void fork_meanwhile(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    struct flow *flow = flow_mixed(link, 32);
    flow_step(flow);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    if (child < 0 || waitpid(child, NULL, 0) != child)
        rank_skip(rank, "cannot fork: %m");
    flow_run(flow);
    rank_note(rank, "the parent carries on after a fork");
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"THR-1", RULE_MUST, "comms change threads",
     "One thread makes and closes a comm, another drives it, and a third may have called `init`."},
    {"THR-2", RULE_MUST, "different comms run concurrently",
     "NCCL takes no lock around calls on different comms, even of one device and context. `init` "
     "and `finalize` overlap other contexts' traffic."},
    {"THR-3", RULE_MUST, "registration overlaps transfers",
     "`regMr` and `deregMr` run while another thread sends or receives on the same comm."},
    {"THR-4", RULE_UNSPECIFIED, "two threads transferring on one comm", "NCCL never does this."},
    {"FORK-1", RULE_UNSPECIFIED, "forking after init",
     "NCCL promises a child nothing, but applications fork workers and expect the parent to go "
     "on."},
    {0},
};

#define ANY_DAMAGE "SIZE-2 SIZE-5 LL-2 REQ-8"

static const struct check_case cases[] = {
    {"THR-1", "change-threads", "Initialises, connects and transfers on different threads.",
     change_threads, .includes = "VER-1"},
    {"THR-2", "concurrent-comms",
     "Three threads drive six connections while a fourth opens and closes contexts and comms.",
     concurrent_comms, CASE_SEEDED, .messages = 400, .includes = ANY_DAMAGE},
    {"THR-3", "register-meanwhile", "Registers busy and idle memory throughout a stream.",
     register_meanwhile, .messages = 600, .includes = ANY_DAMAGE},
    {"THR-4", "one-comm-two-threads", "Two threads post and test on one comm.",
     one_comm_two_threads, .flags = 0},
    {"FORK-1", "fork-meanwhile", "Forks with transfers under way.", fork_meanwhile,
     .flags = CASE_LIVE},
    {0},
};

CHECK_TOPIC(.order = 14, .title = "Threads and fork", .rules = rules, .cases = cases);
