#include "conformance/driver/traffic.h"

#include <string.h>

enum {
    POLLS = 20,
    MOST_LINKS = 192
};

static void exercise_all(struct driven_link *const *links, size_t count, size_t messages)
{
    struct flow *flows[MOST_LINKS];
    for (size_t i = 0; i < count; i++)
        flows[i] = flow_mixed(links[i], messages);
    flows_run(flows, count);
}

static void listen_alone(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, GUARD_HANDLES);
    struct driven_link *links[] = {link_new(driver, 0, 1), link_new(driver, 0, 1)};
    links[1]->receive.device = links[1]->send.device = driver->device_count - 1;
    link_listen(links[0]);
    link_listen(links[1]);
    rank_barrier(rank);
    links_establish(links, 2);
    exercise_all(links, 2, 2);
    driver_finish(driver);
}

static void never_wait(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int early = 0; early < 2; early++) {
        struct driven_link *link = link_new(driver, 0, 1);
        link_listen(link);
        for (int i = 0; driver->index == early && i < POLLS; i++) {
            end_poll(link_end(link));
            rank_idle(rank);
        }
        if (driver->index == 1 && early == 1 && link->receive.comm)
            rank_note(rank, "accept gives a comm before any connect");
        rank_barrier(rank);
        links_establish(&link, 1);
        link_exercise(link);
    }
    driver_finish(driver);
}

static void all_pairs(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[MOST_LINKS];
    size_t count = 0;
    int ranks = rank_count(rank);
    for (int pair = 0; pair < ranks * ranks && count < MOST_LINKS; pair++)
        link_listen(links[count++] = link_new(driver, pair / ranks, pair % ranks));

    struct random random = random_seeded(rank_seed(rank), driver->index);
    for (size_t i = 0; i < count * POLLS; i++) {
        struct driven_link *link = links[random_below(&random, count)];
        end_poll(random_chance(&random, 0.5) ? &link->send : &link->receive);
    }
    links_establish(links, count);
    exercise_all(links, count, 2);
    driver_finish(driver);
}

static void to_itself(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    flow_run(flow_mixed(link_open(driver, 0, 0), 8));
    driver_finish(driver);
}

static void freed_handle(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, FREE_HANDLES);
    flow_run(flow_mixed(link_open(driver, 0, 1), 8));
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

/* One side polls flat out and the other rarely; whoever has its comm makes no further call. */
static void finish_alone(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int round = 0; round < 4; round++) {
        struct driven_link *link = link_new(driver, round / 2, 1 - round / 2);
        link_listen(link);
        while (!end_poll(link_end(link))) {
            if (driver->index == round % 2)
                rank_sleep(rank, driver_moment(driver) / 8);
            rank_idle(rank);
        }
        rank_barrier(rank);
    }
    link_exercise(driver->links);
    driver_finish(driver);
}

static void finish_many_alone(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[MOST_LINKS];
    size_t count = trial->thorough ? MOST_LINKS / (rank_is_simulated(rank) ? 1 : 4) : 12;
    for (size_t i = 0; i < count; i++)
        link_listen(links[i] = link_new(driver, 0, 1));
    if (driver->index == 1)
        rank_sleep(rank, driver_moment(driver));
    links_establish(links, count);
    rank_barrier(rank);
    link_exercise(links[count - 1]);
    driver_finish(driver);
}

static void outlive_listener(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, CLOSE_LISTENERS);
    struct driven_link *links[] = {link_open(driver, 0, 1), link_open(driver, 0, 1)};
    exercise_all(links, 2, 8);
    driver_finish(driver);
}

static void unused_listeners(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    for (int polls = 0; polls <= 3; polls += 3) {
        struct driven_link *link = link_new(driver, 0, 1);
        link_listen(link);
        for (int i = 0; i < polls && !driver->abi->blocking_connect; i++)
            end_poll(&link->receive);
        link_destroy(link);
    }
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

static void device_comm(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    link_open(driver, 0, 1);
    if (driver->properties.device_type == NCCL_NET_DEVICE_HOST) {
        driver->hostility = NULL_ARGUMENTS;
        plugin_pass_nulls(driver->plugin, true);
    }
    struct driven_link *link = link_open(driver, 0, 1);
    plugin_pass_nulls(driver->plugin, false);
    link_exercise(link);
    driver_finish(driver);
}

static void separate_connections(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[6], *backwards[COUNT_OF(links)];
    int last = driver->device_count - 1;
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        links[i] = i < 5 ? link_new(driver, 0, 1) : link_new(driver, 1, 0);
        links[i]->send.device = i == 3 ? last : 0;
        links[i]->receive.device = i == 4 ? last : 0;
        link_listen(links[i]);
        backwards[COUNT_OF(links) - 1 - i] = links[i];
    }
    /* The two ends take them in opposite orders, so that matching by arrival goes wrong. */
    struct driven_link **order = driver->index ? backwards : links;
    links_establish(order, COUNT_OF(links));
    struct flow *flows[COUNT_OF(links)];
    for (size_t i = 0; i < COUNT_OF(links); i++)
        flows[i] = flow_mixed(order[i], 4);
    flows_run(flows, COUNT_OF(flows));
    driver_finish(driver);
}

static void listener_reuse(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver->tolerant = true;
    struct driven_link *first = link_new(driver, 0, 1), *second = link_new(driver, 0, 1);
    link_listen(first);
    if (first->send.local) {
        second->handle = link_alloc(second, 2 * NCCL_NET_HANDLE_MAXSIZE);
        memcpy(second->handle, first->handle, 2 * NCCL_NET_HANDLE_MAXSIZE);
    }
    links_establish(&first, 1);
    second->listener = first->listener;
    bool made = end_poll_for(link_end(second), driver_patience(driver)) && !link_failed(second);
    second->listener = NULL;
    made = !driver_any(driver, !made);
    if (driver->index == 0)
        rank_note(rank, "a listener %s a second connection", made ? "accepts" : "does not accept");
    driver_finish(driver);
}

static void connect_unaccepted(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_new(driver, 0, 1);
    link_listen(link);
    if (link->send.local)
        rank_note(rank, "connect %s",
                  end_poll_for(&link->send, 4 * driver_moment(driver))
                      ? "finishes before accept is called"
                      : "waits for accept");
    rank_barrier(rank);
    links_establish(&link, 1);
    driver_finish(driver);
}

static void connect_before_accept(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_new(driver, 0, rank_count(rank) - 1);
    link_listen(link);
    if (!end_poll_for(&link->send, driver_patience(driver)))
        rank_fail(rank,
                  link->receive.local ? "a connect to itself finishes before accept is called"
                                      : "connect finishes before accept is called",
                  "it waits");
    rank_barrier(rank);
    links_establish(&link, 1);
    link_exercise(link);
    driver_finish(driver);
}

/* The ends take turns, and the receiver makes one call in each of its turns. */
static void accept_first(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver_need_groups(driver);
    struct driven_link *link = link_new(driver, 0, 1);
    link_listen(link);
    while (!driver_any(driver, link->receive.comm)) {
        if (link->send.local && end_poll_for(&link->send, driver_moment(driver)))
            rank_fail(rank, "connect finishes only after accept has returned its comm",
                      "it finished first");
        rank_barrier(rank);
        end_poll(&link->receive);
        if (rank_now_ns(rank) > 20 * SECOND)
            rank_skip(rank, "no connection is made when the ends take turns");
    }
    links_establish(&link, 1);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"CONN-1", RULE_MUST, "listen needs no peer and fits its handle",
     "`listen` returns a listener at once and writes no more than the version's handle size. The "
     "handle may start as junk, and a copy of its bytes is all that another process needs."},
    {"CONN-2", RULE_MUST, "connect and accept never wait",
     "From v5 both return at once, with a NULL comm for \"call again\". One thread polls many of "
     "them in any order, also towards its own process."},
    {"CONN-3", RULE_MUST, "the handle dies with connect",
     "Each retry of `connect` gets the same buffer, as the plugin left it. Once `connect` has "
     "finished the buffer is freed."},
    {"CONN-4", RULE_MUST, "a connection finishes without the side that is done",
     "The first side to get its comm waits at a barrier and makes no more calls. The other side "
     "still gets its own."},
    {"CONN-5", RULE_MUST, "a comm outlives its listener",
     "The listener is closed right after `accept`. One that never had a connection closes too, "
     "whether or not it was polled."},
    {"CONN-6", RULE_MUST, "devComm may be NULL",
     "From v7 the last argument of `connect` and `accept` is NULL or points to NULL. A plugin "
     "without device offload does not write through it."},
    {"CONN-7", RULE_MUST, "simultaneous connections stay separate",
     "Two processes set up many connections at once, with any device at either end, and each "
     "carries only its own messages."},
    {"CONN-8", RULE_UNSPECIFIED, "a second connect to one listener",
     "NCCL connects to each listener at most once."},
    {"CONN-9", RULE_UNSPECIFIED, "connect finishing before accept is called",
     "From v7 either order will do. For older versions see VER-1 and CONN-11."},
    {"CONN-10", RULE_SHOULD, "with groups, accept finishes first",
     "When `maxRecvs` is above 1, NCCL races several connections and keeps the first at each end. "
     "Both keep the same one only if `connect` finishes after the peer's `accept`. Not before v7: "
     "NCCL 2.12 to 2.16 need the opposite."},
    {"CONN-11", RULE_PROMISE, "at v5 and v6, connect needs no accept",
     "NCCL 2.12 to 2.16 finish every `connect` before they first call `accept`, also towards their "
     "own process. A plugin that waits there hangs their start."},
    {0},
};

static const struct check_case cases[] = {
    {"CONN-1", "listen-alone", "Listens into junk before a guard page, and frees the original.",
     listen_alone, .flags = 0},
    {"CONN-1", "separate-processes", "The same between real processes, which share no address.",
     listen_alone, .flags = CASE_LIVE | CASE_ONCE},
    {"CONN-2", "never-wait", "Polls each end while the other makes no call.", never_wait,
     .first_abi = 5},
    {"CONN-2", "all-pairs", "Connects every pair of ranks, polling in random order.", all_pairs,
     CASE_ANY_RANKS, .first_abi = 5, .ranks = 3},
    {"CONN-2", "to-itself", "One thread connects to itself; a send completes only once matched.",
     to_itself, .first_abi = 5, .ranks = 1, .faults = "rendezvous"},
    {"CONN-3", "freed-handle", "Unmaps the handle when connect has finished.", freed_handle,
     .flags = 0},
    {"CONN-4", "finish-alone", "Makes each side the slow one; neither calls once it has its comm.",
     finish_alone, .faults = "lazy"},
    {"CONN-4", "finish-many-alone", "The same with more connections than a pool has buffers.",
     finish_many_alone, .flags = 0},
    {"CONN-5", "outlive-listener", "Closes each listener straight after accept.", outlive_listener,
     .flags = 0},
    {"CONN-5", "unused-listeners", "Closes listeners that nobody connected to.", unused_listeners,
     .flags = 0},
    {"CONN-6", "device-comm", "Passes a pointer to NULL, then NULL.", device_comm, .first_abi = 7},
    {"CONN-7", "separate-connections",
     "Sets up six connections in opposite orders at the two ends, on mixed devices.",
     separate_connections, .includes = "SIZE-2 SIZE-5 LL-2"},
    {"CONN-8", "listener-reuse", "Connects twice to one listener.", listener_reuse, .flags = 0},
    {"CONN-9", "connect-unaccepted", "Polls connect before accept is called.", connect_unaccepted,
     .flags = 0},
    {"CONN-10", "accept-first", "Lets the ends take turns, one accept at a time.", accept_first,
     .first_abi = 7},
    {"CONN-11", "connect-with-no-accept", "Finishes connect while the listener makes no call.",
     connect_before_accept, CASE_NO_FAULTS, .first_abi = 5, .last_abi = 6},
    {"CONN-11", "connect-before-own-accept",
     "The same towards itself; a send completes only once matched.", connect_before_accept,
     .first_abi = 5, .last_abi = 6, .ranks = 1, .faults = "rendezvous"},
    {0},
};

CHECK_TOPIC(.order = 3, .title = "Connections", .rules = rules, .cases = cases);
