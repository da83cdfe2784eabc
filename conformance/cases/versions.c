#include "conformance/driver/traffic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_SETUP_STEPS = 48
};

static void require_slots(struct driver *driver)
{
    static const char optional[] = "regMrDmaBuf getDeviceMr irecvConsumed makeVDevice setNetAttr";
    const char *slot;
    for (size_t i = 0; (slot = plugin_slot_name(driver->abi->version, i)); i++) {
        bool promised =
            strcmp(slot, "regMrDmaBuf") == 0 && (driver->properties.ptr_support & NCCL_PTR_DMABUF);
        bool needed = promised || strcmp(slot, "regMr") == 0 || !strstr(optional, slot);
        if (needed && !plugin_has(driver->plugin, slot))
            rank_fail(driver->rank, "every slot that NCCL calls unchecked holds a function",
                      "%s is NULL", slot);
    }
}

static void every_call(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, GUARD_HANDLES);
    require_slots(driver);
    if (plugin_has(driver->plugin, "setNetAttr")) {
        struct plugin_attributes hints = {{8, 1, 2, 1}, {-1, -1, -1, -1}, 1 << 4, 1 << 1, 1 << 2};
        driver_require(driver, plugin_set_attributes(driver->plugin, driver->context, &hints),
                       "setNetAttr");
    }
    struct driven_link *link = link_open(driver, 0, 1);
    flow_run(flow_mixed(link, 8));
    flow_run(flow_grouped(link, 3, 3000));
    if (driver_has_gpu(driver)) {
        struct flow *flow = flow_mixed(link, 4);
        flow_use_gpu(flow);
        flow_run(flow);
    }
    driver_finish(driver);
}

static void connect_first(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *links[] = {link_new(driver, 0, 1), link_new(driver, 1, 0),
                                   link_new(driver, 0, 0)};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        link_listen(links[i]);
    links_establish(links, COUNT_OF(links));
    struct flow *flows[COUNT_OF(links)];
    for (size_t i = 0; i < COUNT_OF(links); i++)
        flows[i] = flow_mixed(links[i], 4);
    flows_run(flows, COUNT_OF(flows));
    driver_finish(driver);
}

/* Registers `size` bytes and moves a message through the very last of them. */
static bool reaches_the_end(struct driven_link *link, size_t size)
{
    struct driver *driver = link->driver;
    void *memory = rank_alloc(driver->rank, RANK_HOST, size);
    struct case_region *region = region_over(link_end(link), RANK_HOST, memory, size);
    bool refused = driver_any(driver, region_try_register(region) != ncclSuccess);
    if (!refused) {
        transfer_finish(transfer_in(region, size - MEDIUM, MEDIUM, MEDIUM));
        transfer_finish(transfer_in(region, size - LARGE, LARGE, LARGE));
    }
    rank_barrier(driver->rank);
    region_deregister(region);
    rank_free(driver->rank, RANK_HOST, memory, size);
    return !refused;
}

static void wide_lengths(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *link = link_open(driver, 0, 1);
    for (size_t edge = 2 * GIB; edge - 1 <= driver->abi->max_register_bytes && edge <= 4 * GIB;
         edge *= 2) {
        /* A host may limit how much can be pinned, but not at exactly an integer's edge. */
        if (!reaches_the_end(link, edge - 1))
            rank_skip(rank, "regMr refuses %zu bytes here", edge - 1);
        for (size_t size = edge; size <= edge + 4096 && size <= driver->abi->max_register_bytes;
             size += 4096)
            if (!reaches_the_end(link, size) && !trial->may_fail)
                rank_fail(rank,
                          phrase("regMr takes %zu bytes, as it took %zu", size, edge - 1).text,
                          "it refused: %s", plugin_last_warning(driver->plugin));
    }
    driver_finish(driver);
}

static void *open_context(struct driver *driver, uint64_t comm_id)
{
    void *context = NULL;
    driver_require(driver,
                   plugin_init(driver->plugin, &context, comm_id, NCCL_NET_TRAFFIC_CLASS_UNDEF),
                   "a further init");
    int count = -1;
    driver_require(driver, plugin_devices(driver->plugin, &count), "devices");
    if (count != driver->device_count)
        rank_fail(driver->rank,
                  phrase("every context sees the same %d devices", driver->device_count).text,
                  "after a further init there are %d", count);
    return context;
}

static void contexts(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    struct driven_link *older = link_open(driver, 0, 1);
    for (uint64_t comm_id = 2; comm_id <= 3; comm_id++) {
        void *older_context = driver->context;
        driver->context = open_context(driver, comm_id);
        struct driven_link *newer = link_open(driver, 0, 1);
        flows_run((struct flow *[]){flow_mixed(older, 4), flow_mixed(newer, 4)}, 2);
        link_destroy(older);
        driver_require(driver, plugin_finalize(driver->plugin, older_context), "finalize");
        link_exercise(newer);
        older = newer;
    }
    /* A connection made in an older context belongs to that one, not to the latest. */
    void *latest = open_context(driver, 4);
    struct driven_link *link = link_open(driver, 0, 1);
    driver_require(driver, plugin_finalize(driver->plugin, latest), "finalize");
    link_exercise(link);
    link_exercise(older);
    link_exercise(link_open(driver, 1, 0));
    driver_finish(driver);
}

/* Takes the devices away by every means that plugins are known to heed. */
static ncclResult_t init_without_devices(struct rank *rank, const struct trial *trial,
                                         struct driver **driver)
{
    static const char *const selectors[] = {"FI_PROVIDER", "RAILYARD_PROVIDER",
                                            "NCCL_SOCKET_IFNAME", "NCCL_IB_HCA"};
    if (!rank_inject(rank, "fail:call=getinfo:count=all"))
        for (size_t i = 0; i < COUNT_OF(selectors); i++)
            setenv(selectors[i], "absent", 1);
    *driver = driver_load(rank, trial, 0);
    return plugin_init((*driver)->plugin, &(*driver)->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF);
}

static void finalize_after_failure(struct rank *rank, const struct trial *trial)
{
    struct driver *driver;
    if (init_without_devices(rank, trial, &driver) == ncclSuccess)
        rank_skip(rank, "found no way to make init fail");
    plugin_finalize(driver->plugin, driver->context);
    free(driver);
}

static void fail_each_init_step(struct rank *rank, const struct trial *trial)
{
    int failures = 0, successes = 0, step = (int)trial->first_round;
    for (; step < MOST_SETUP_STEPS && successes < 3; step += 1 + step / 8) {
        trial_round(rank, step);
        struct driver *driver = driver_load(rank, trial, 0);
        driver_inject(driver, "fail:after=%d", step);
        bool failed = plugin_init(driver->plugin, &driver->context, 1, -1) != ncclSuccess;
        rank_stop_faults(rank);
        failures += failed;
        successes = failed ? 0 : successes + 1;
        plugin_finalize(driver->plugin, driver->context);
        driver_unload(driver);
        free(driver);
        rank_advanced(rank);
    }
    if (!failures)
        rank_skip(rank, "no refused libfabric call made init fail");
}

/* Says whether the library stayed mapped, as one with unique C++ symbols does. */
static bool unload_and_wait(struct driver *driver)
{
    uintptr_t page = (uintptr_t)plugin_table(driver->plugin) & -(uintptr_t)getpagesize();
    driver_unload(driver);
    bool mapped = msync((void *)page, 1, MS_ASYNC) == 0;
    /* A thread that was left behind crashes when it next wakes. */
    rank_sleep(driver->rank, rank_is_simulated(driver->rank) ? 2 * SECOND
                             : driver->trial->thorough       ? 300 * MILLISECOND
                                                             : 30 * MILLISECOND);
    return mapped;
}

static void init_again(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_load(rank, trial, 0);
    for (int round = 0; round < 3; round++) {
        if (round == 2) {
            unload_and_wait(driver);
            driver_reload(driver);
        }
        driver_init(driver);
        link_exercise(link_open(driver, 0, 1));
        driver_finalize(driver);
    }
    free(driver);
}

static void unload_unannounced(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    link_exercise(link_open(driver, 0, 1));
    driver_finalize(driver);
    if (unload_and_wait(driver)) {
        /* No code went away, and what a second init does to the same globals is VER-6. */
        free(driver);
        return;
    }
    driver_reload(driver);
    driver_init(driver);
    link_exercise(link_open(driver, 0, 1));
    driver_finish(driver);
}

static void no_device(struct rank *rank, const struct trial *trial)
{
    struct driver *driver;
    int count = 0;
    if (init_without_devices(rank, trial, &driver) == ncclSuccess) {
        if (plugin_devices(driver->plugin, &count) == ncclSuccess && count > 0)
            rank_skip(rank, "found no way to take its devices away");
        rank_fail(rank, "init fails when there is no device", "it succeeded, with none");
    }
    free(driver);
}

static void init_twice(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    ncclResult_t result = plugin_init(driver->plugin, &driver->context, 2, -1);
    rank_note(rank, "a second init returns %s", plugin_result_name(result));
    free(driver);
}

static const struct rule rules[] = {
    {"VER-1", RULE_MUST, "each exported version works alone",
     "A table is usable with no other: it keeps to the struct sizes, integer widths and handle "
     "size of its own version. Before v5, `connect` and `accept` deliver a comm when they succeed, "
     "and one thread makes all its `connect` calls before any `accept`."},
    {"VER-2", RULE_MUST, "contexts coexist",
     "From v11 a process holds several contexts. They share device numbers, and finalising one "
     "does not disturb the rest. The config is gone once `init` returns."},
    {"VER-3", RULE_MUST, "finalize survives a failed init",
     "NCCL may call `finalize` after `init` failed, with whatever the context then holds."},
    {"VER-4", RULE_MUST, "init works again after the end",
     "After the last `finalize`, or an unload, `init` starts afresh. No thread of the plugin runs "
     "once its code is unmapped."},
    {"VER-5", RULE_SHOULD, "init fails without a device",
     "With nothing to use, `init` returns an error."},
    {"VER-6", RULE_UNSPECIFIED, "a second init before v11",
     "NCCL repeats `init` on the same globals if `dlclose` left the library mapped."},
    {0},
};

static const struct check_case cases[] = {
    {"VER-1", "every-call",
     "Uses every slot once, with a guard page behind each struct and handle.", every_call,
     .includes = "CONN-1 SIZE-2 SIZE-3 SIZE-5 LL-2"},
    {"VER-1", "connect-before-accept",
     "Both ranks connect to each other, and one to itself, before either accepts.", connect_first,
     .last_abi = 4},
    {"VER-1", "wide-lengths",
     "Registers lengths either side of 2^31 and 2^32, and sends through their last bytes.",
     wide_lengths, .includes = "SIZE-2"},
    {"VER-2", "overlapping-contexts",
     "Opens and finalises contexts, older and newer, around live connections.", contexts,
     .first_abi = 11},
    {"VER-3", "finalize-after-failure", "Takes all devices away, then calls init and finalize.",
     finalize_after_failure, CASE_MISUSES | CASE_COLD, .first_abi = 11, .ranks = 1},
    {"VER-3", "fail-each-init-step", "Fails each libfabric call of init in turn.",
     fail_each_init_step, CASE_SIMULATED | CASE_MISUSES | CASE_SWEEP, .first_abi = 11, .ranks = 1},
    {"VER-4", "init-again", "Three lives with traffic: the last follows an unload and a wait.",
     init_again, .first_abi = 11, .includes = "VER-1"},
    {"VER-4", "unload-unannounced", "Unloads with no finalize, waits, and loads again.",
     unload_unannounced, CASE_MISUSES, .first_abi = 5, .last_abi = 10, .includes = "VER-1"},
    {"VER-5", "no-device", "Takes all devices away before init.", no_device, CASE_COLD, .ranks = 1},
    {"VER-6", "init-twice", "Calls init twice.", init_twice, .last_abi = 10, .ranks = 1},
    {0},
};

CHECK_TOPIC(.order = 1, .title = "Versions and contexts", .rules = rules, .cases = cases);
