/* Starting a GIN table, connecting, registering and closing. */
#include "conformance/gin/script.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SMALL_STAGE (512 * KIB)

static void add_greeting(struct gin_stage *stage)
{
    gin_add_ring(stage, (struct gin_step){.size = 100, .signal = GIN_OWN_WORD});
    gin_add_ring(stage, (struct gin_step){.size = 100 * KIB, .signal = GIN_OWN_WORD});
}

static void greet_and_finish(struct gin_rig *rig)
{
    struct gin_stage *stage = gin_begin(rig, SMALL_STAGE, NULL);
    add_greeting(stage);
    gin_end(stage);
}

/* The variant is the liberties. */
static void greet(struct rank *rank, const struct trial *trial)
{
    greet_and_finish(gin_start(rank, trial, trial->check->variant));
}

static void without_net(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_load(rank, trial, 0);
    if (!gin_try_init(rig)) {
        free(rig);
        return;
    }
    gin_survey(rig);
    greet_and_finish(rig);
}

static void device_type(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    for (int device = 0; device < rig->devices; device++) {
        ncclNetProperties_v12_t properties;
        gin_require(rig, gin_call_properties(&rig->table, device, 0xa5, &properties),
                    "getProperties");
        if (properties.netDeviceType != NCCL_NET_DEVICE_GIN_PROXY)
            rank_fail(rank, "netDeviceType is 2", "device %d has %d", device,
                      (int)properties.netDeviceType);
    }
    gin_finish(rig);
}

static void expect_net_to_listen(const struct gin_rig *rig)
{
    char handle[NCCL_NET_HANDLE_MAXSIZE] = {0};
    void *listen_comm;
    struct plugin *plugin = rig->table.plugin;
    gin_require(rig, plugin_listen(plugin, rig->net_context, 0, handle, &listen_comm),
                "the net plugin's listen");
    gin_require(rig, plugin_close_listen(plugin, listen_comm), "the net plugin's closeListen");
}

static void many_inits(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    void *second = NULL, *passing = NULL;
    gin_require(rig, gin_call_init(&rig->table, &second, 1), "a second init");
    gin_require(rig, gin_call_init(&rig->table, &passing, 1), "a third init");
    gin_require(rig, gin_call_finalize(&rig->table, passing), "finalize");
    if (trial->abi == 12)
        gin_require(rig, gin_call_finalize(&rig->table, NULL), "finalize with no context");
    rig->connect_context = trial->abi == 11 ? second : rig->net_context;
    struct gin_stage *stage = gin_begin(rig, SMALL_STAGE, NULL);
    add_greeting(stage);
    gin_leave(stage);
    gin_require(rig, gin_call_finalize(&rig->table, second), "finalize");
    if (rig->net_runs)
        expect_net_to_listen(rig);
    gin_finish(rig);
}

static void many_teams(struct rank *rank, const struct trial *trial)
{
    enum {
        OF_ONE_COMMUNICATOR = 4
    };
    struct gin_rig *rig = gin_start(rank, trial, 0), second = *rig;
    struct gin_stage *stages[OF_ONE_COMMUNICATOR + 1];
    gin_require(rig, gin_call_init(&rig->table, &second.context, 2), "a second init");
    second.connect_context = second.context;
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        struct gin_team *team = i < OF_ONE_COMMUNICATOR ? gin_team_open(rig, (int)i / 3, 1, 1)
                                                        : gin_team_open(&second, 0, 2, 1);
        stages[i] = gin_stage_new(team, SMALL_STAGE + i * 4 * KIB, NULL);
    }
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        add_greeting(stages[i]);
        gin_play(stages[i]);
    }
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        gin_verify(stages[i]);
        gin_leave(stages[i]);
    }
    gin_require(rig, gin_call_finalize(&rig->table, second.context), "finalize");
    gin_finish(rig);
}

static void many_windows(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    struct gin_stage *first = gin_begin(rig, SMALL_STAGE, NULL);
    struct gin_team *team = first->team;
    struct gin_area *passing = gin_area_new(team, rig->gpu, 4 * KIB, 0);
    rank_sleep(rank, (uint64_t)team->rank * MILLISECOND);
    struct gin_stage *second = gin_stage_new(team, 2 * SMALL_STAGE, NULL);
    gin_area_release(team, passing);
    add_greeting(first);
    gin_play(first);
    add_greeting(second);
    gin_play(second);
    gin_verify(first);
    free(first);
    gin_end(second);
}

static void each_memory(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    if (rig->gpu != RANK_DEVICE)
        rank_skip(rank, "there is no GPU");
    struct gin_team *team = gin_team_open(rig, 0, 1, 1);
    for (int kinds = 0; kinds < 4; kinds++) {
        enum rank_memory from = kinds & 1 ? RANK_DEVICE : RANK_HOST;
        enum rank_memory to = kinds & 2 ? RANK_DEVICE : RANK_HOST;
        struct gin_stage *stage =
            gin_stage_new(team, SMALL_STAGE, &(struct gin_memory){from, to, to});
        add_greeting(stage);
        gin_play(stage);
        free(stage);
    }
    gin_team_close(team);
    gin_finish(rig);
}

static void second_try(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, GIN_CLOSE_DESCRIPTOR);
    if (!(rig->properties.ptrSupport & NCCL_PTR_DMABUF) || rig->gpu != RANK_DEVICE)
        rank_skip(rank, "the plugin does not advertise DMA-BUF, or there is no GPU");
    struct gin_team *team = gin_team_open(rig, 0, 1, 1);
    struct gin_area *area = gin_area_alloc(team, RANK_DEVICE, 64 * KIB);
    int wrong = open("/dev/null", O_RDONLY | O_CLOEXEC);
    ncclResult_t result = gin_call_register(&rig->table, team->coll_comm, area->base, area->size,
                                            NCCL_PTR_CUDA, wrong, 0, &area->handles);
    close(wrong);
    if (result != ncclSuccess)
        gin_area_register(team, area, 0);
    struct gin_stage *stage = gin_stage_new(team, SMALL_STAGE, NULL);
    add_greeting(stage);
    gin_end(stage);
}

static void play_rounds(void *stage)
{
    for (int round = 0; round < 6; round++) {
        add_greeting(stage);
        gin_play(stage);
    }
}

static void set_up_meanwhile(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    struct gin_stage *stage = gin_begin(rig, SMALL_STAGE, NULL);
    struct gin_team *team = stage->team;
    struct rank_thread *proxy = rank_thread_start(rank, play_rounds, stage);
    for (int round = 0; round < 6; round++) {
        void *contexts;
        bool has_error;
        struct gin_area *area = gin_area_new(team, round % 2 ? RANK_HOST : rig->gpu, 64 * KIB, 0);
        gin_require(rig, gin_call_create_contexts(&rig->table, team->coll_comm, 1, &contexts),
                    "createContext");
        gin_require(rig, gin_call_query_error(&rig->table, team->contexts, &has_error),
                    "queryLastError");
        gin_require(rig, gin_call_destroy_contexts(&rig->table, contexts), "destroyContext");
        gin_area_release(team, area);
    }
    rank_thread_join(rank, proxy);
    gin_end(stage);
}

static void late_deregistration(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, GIN_DEREGISTER_LATE);
    struct gin_stage *stage =
        gin_begin(rig, SMALL_STAGE, &(struct gin_memory){RANK_HOST, rig->gpu, rig->gpu});
    add_greeting(stage);
    gin_end(stage);
}

static struct gin_operation large_put(const struct gin_stage *stage)
{
    return (struct gin_operation){stage->team->contexts, .rank = 1 - stage->team->rank,
                                  .from = stage->outbox->handles.for_gpu,
                                  .to = stage->inbox->handles.for_gpu, .size = SMALL_STAGE};
}

static bool meets_an_error(const struct gin_stage *stage, void **request)
{
    const struct gin_team *team = stage->team;
    const struct gin_table *table = &team->rig->table;
    struct gin_operation put = large_put(stage);
    int done = 0;
    bool has_error;
    if (!*request && gin_call_post(table, &put, request) != ncclSuccess)
        return true;
    if (*request && gin_call_test(table, team->coll_comm, *request, &done) != ncclSuccess)
        return true;
    if (done)
        *request = NULL;
    gin_progress_once(team);
    return gin_call_query_error(table, team->contexts, &has_error) != ncclSuccess || has_error;
}

/* The variant says whether the survivor goes on to abort. */
static void peer_dies(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    struct gin_stage *stage = gin_begin(rig, SMALL_STAGE, NULL);
    add_greeting(stage);
    gin_play(stage);
    if (rank_index(rank) == 1)
        rank_die(rank);
    char token;
    rank_receive(rank, 1, &token, sizeof token);
    bool aborts = trial->check->variant, told;
    uint64_t start = rank_now_ns(rank), patience = aborts ? MILLISECOND : 60 * SECOND;
    void *request = NULL;
    for (uint64_t waited = 0; !(told = meets_an_error(stage, &request)) && waited < patience;
         waited = rank_now_ns(rank) - start) {
        rank_sleep(rank, 10 * MICROSECOND + waited / 8);
        rank_advanced(rank);
    }
    if (!told && !aborts)
        rank_fail(rank, "a put to a dead rank ends in an error",
                  "in 60 s none came from iput, test or queryLastError");
    if (aborts)
        gin_team_abort(stage->team);
    free(stage);
    free(rig);
}

static void abort_in_flight(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    struct gin_stage *stage = gin_begin(rig, SMALL_STAGE, NULL);
    struct gin_operation put = large_put(stage);
    gin_meet(stage->team);
    for (int i = 0; i < 4; i++)
        gin_call_post(&rig->table, &put, &(void *){NULL});
    gin_progress_once(stage->team);
    gin_team_abort(stage->team);
    free(stage);
    rank_sleep(rank, 5 * MILLISECOND);
    rank_barrier(rank);
    gin_finish(rig);
}

static void same_description(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    int count = 0, shared = 0;
    if (rig->net_runs)
        plugin_devices(rig->table.plugin, &count);
    for (int device = 0; device < rig->devices; device++) {
        ncclNetProperties_v12_t own;
        gin_require(rig, gin_call_properties(&rig->table, device, 0, &own), "getProperties");
        for (int other = 0; other < count; other++) {
            struct plugin_properties net;
            gin_require(rig, plugin_properties(rig->table.plugin, other, 0, &net),
                        "the net plugin's getProperties");
            if (!own.name || !net.name || strcmp(own.name, net.name) != 0)
                continue;
            shared++;
            const char *field = (own.ptrSupport ^ net.ptr_support) & ~NCCL_PTR_HOST ? "ptrSupport"
                                : own.speed != net.speed                            ? "speed"
                                : (int)own.latency != (int)net.latency              ? "latency"
                                : own.guid != net.guid                              ? "guid"
                                : strcmp(own.pciPath ?: "", net.pci_path ?: "") ? "pciPath"
                                                                                : NULL;
            if (field)
                rank_fail(rank, "both tables describe a NIC alike", "they differ in %s", field);
        }
    }
    if (!shared)
        rank_skip(rank, "no device has the name of a net device");
    gin_finish(rig);
}

static void foreign_pointer(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_start(rank, trial, 0);
    struct gin_team *team = gin_team_open(rig, 0, 1, 1);
    void *foreign = memset(rank_alloc(rank, RANK_GUARDED, 128), 0xa5, 128);
    bool has_error;
    gin_require(rig, gin_call_query_error(&rig->table, foreign, &has_error), "queryLastError");
    if (has_error)
        rank_fail(rank, "no error is reported", "queryLastError read one in NCCL's own struct");
    rank_free(rank, RANK_GUARDED, foreign, 128);
    gin_team_close(team);
    gin_finish(rig);
}

static void never_used(struct rank *rank, const struct trial *trial)
{
    struct gin_rig *rig = gin_load(rank, trial, 0);
    uint64_t before = 0, after = 0;
    gin_start_net(rig);
    rank_counter(rank, "live_objects", &before);
    if (!gin_try_init(rig))
        rank_skip(rank, "the plugin declines GIN here");
    gin_survey(rig);
    rank_counter(rank, "live_objects", &after);
    if (after > before)
        rank_fail(rank, "a job that never uses GIN holds nothing for it",
                  "init and getProperties left %lu more of the fabric's objects open",
                  after - before);
    gin_finish(rig);
}

static const struct rule rules[] = {
    {"GIN-1", RULE_MUST, "a table that cannot work says so in init",
     "It fails `init`, or offers no device. NCCL takes success as support, and starts the table "
     "even when it runs on another net plugin."},
    {"GIN-2", RULE_MUST, "the device type is 2",
     "`netDeviceType` tells NCCL that the plugin is a proxy."},
    {"GIN-3", RULE_MUST, "init and finalize may come several times",
     "NCCL calls `init` more than once for a communicator, and gives `connect` another context "
     "than `listen`: from v12 the net plugin's. 2.29.7 finalises with no context. None of this "
     "stops the net plugin."},
    {"GIN-4", RULE_MUST, "a handle has 128 bytes, and is copied",
     "NCCL uses the array of handles again, and then frees it."},
    {"GIN-5", RULE_MUST, "connect finishes in one call",
     "All ranks make it together, and it may block. `closeListen` follows at once."},
    {"GIN-6", RULE_MUST, "collComms are kept apart",
     "A communicator has up to four. They may hold only some ranks, and number those from 0."},
    {"GIN-7", RULE_MUST, "a handle names every rank's region",
     "Ranks register together, though not at the same moment, and at different addresses. The "
     "handle is not NULL, and operations give offsets."},
    {"GIN-8", RULE_MUST, "host and GPU memory both work",
     "GPU memory comes whatever `ptrSupport` says. Signals may lie in either."},
    {"GIN-9", RULE_MUST, "a DMA-BUF descriptor is only lent",
     "NCCL closes it when the call returns. If the plugin refuses one, NCCL tries another."},
    {"GIN-24", RULE_MUST, "set-up goes on during traffic",
     "`regMrSym`, `deregMrSym`, `createContext` and `queryLastError` come from other threads than "
     "the proxy's."},
    {"GIN-25", RULE_MUST, "a failure is reported",
     "It comes from `test`, a later put or `queryLastError`. NCCL drops what the progress call "
     "returns, and until 2.30 what `test` returns."},
    {"GIN-26", RULE_MUST, "memory may be deregistered late",
     "`deregMrSym` may follow `destroyContext`, and the freeing of a host buffer."},
    {"GIN-32", RULE_MUST, "an abort returns",
     "NCCL deregisters and closes with requests open, perhaps to a dead rank. The calls may fail, "
     "but they return, and nothing touches the memory afterwards."},
    {"GIN-33", RULE_MUST, "a NIC is described as the net plugin describes it",
     "From 2.29.7 NCCL keeps one description for a name, and takes it from this table. So a "
     "difference changes the collectives of jobs that never use GIN."},
    {"GIN-34", RULE_MUST, "queryLastError bears NCCL's own pointer",
     "In `ncclCommGetAsyncError`, 2.30.3 and 2.30.4 pass a struct of theirs for the context."},
    {"GIN-35", RULE_PROMISE, "an unused table holds nothing",
     "NCCL starts it for every communicator, and most never connect."},
    {0},
};

static const struct check_case cases[] = {
    {"GIN-1", "gin-without-net", "Starts the table alone, and if it agrees, puts through it.",
     without_net, CASE_ONCE},
    {"GIN-2", "gin-device-type", "Reads every device's properties.", device_type, .ranks = 1},
    {"GIN-3", "gin-many-inits", "Starts it three times, and connects with another context.",
     many_inits},
    {"GIN-4", "gin-freed-handles", "Puts a guard page after the handles, and unmaps them.", greet,
     CASE_ONCE, .variant = GIN_FREE_HANDLES},
    {"GIN-5", "gin-closed-listener", "Connects rank after rank, and closes each listener at once.",
     greet, CASE_ONCE | CASE_SEEDED, .ranks = 3, .variant = GIN_CLOSE_LISTENER},
    {"GIN-6", "gin-many-teams",
     "Uses four collComms, and a second communicator's over fewer ranks.", many_teams, CASE_ONCE,
     .ranks = 3},
    {"GIN-7", "gin-many-windows", "Registers several windows, late on one rank, and uses each.",
     many_windows, CASE_ONCE},
    {"GIN-8", "gin-each-memory", "Puts and signals from each kind of memory into each.",
     each_memory, CASE_ONCE},
    {"GIN-9", "gin-second-try",
     "Offers a wrong descriptor, then right ones that it closes at once.", second_try,
     CASE_ONCE | CASE_MISUSES},
    {"GIN-24", "gin-set-up-meanwhile", "Registers and creates contexts while another thread puts.",
     set_up_meanwhile, CASE_ONCE | CASE_SEEDED},
    {"GIN-25", "gin-dead-target", "Keeps putting to a rank that has died.", peer_dies,
     CASE_ONCE | CASE_MISUSES},
    {"GIN-26", "gin-late-deregistration", "Destroys the contexts and frees host memory first.",
     late_deregistration, CASE_ONCE},
    {"GIN-32", "gin-abort-in-flight", "Both ranks close with large puts under way.",
     abort_in_flight, CASE_ONCE | CASE_MISUSES | CASE_SEEDED},
    {"GIN-32", "gin-abort-after-death", "Closes with a put open to a rank that has died.",
     peer_dies, CASE_ONCE | CASE_MISUSES, .variant = true},
    {"GIN-33", "gin-same-description", "Compares the two tables' devices of one name.",
     same_description, .first_abi = 12, .ranks = 1},
    {"GIN-34", "gin-foreign-pointer", "Asks about a block of junk.", foreign_pointer,
     .first_abi = 13, .last_abi = 13},
    {"GIN-35", "gin-never-used", "Counts the fabric's objects around init.", never_used,
     CASE_SIMULATED | CASE_ONCE, .ranks = 1},
    {0},
};

CHECK_TOPIC(.order = 80, .title = "GIN and RMA: set-up and closing", .table = INTERFACE_GIN,
            .rules = rules, .cases = cases);
