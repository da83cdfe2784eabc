#include "harness/world.h"

#include "common/locate.h"
#include "common/units.h"
#include "harness/runtime/child.h"
#include "harness/runtime/supervisor.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>
#include <sys/resource.h>

#define DEFAULT_STALL_NS (10 * SECOND)
#define DEFAULT_SIMULATED_STALL_NS (30 * SECOND)
#define DEFAULT_SPIN_NS (10 * SECOND)

enum {
    MAX_SIMULATED_RANKS = 65536,
    MAX_RANKS_OF_A_TASK = 1024
};

static char library_folder[PATH_MAX];

static const struct world_backend *open_simulator(struct error *error)
{
    static const struct world_backend *backend;
    if (backend)
        return backend;
    if (!locate_library(WORLD_SIM_LIBRARY, library_folder, error)) {
#ifdef __x86_64__
        error_set(error,
                  "there is no simulator (%s): it is built only where SimGrid is installed; "
                  "try --on live",
                  error->text);
#else
        error_set(error, "the simulator runs on x86-64 only, since it reads that processor's "
                         "relocations and registers; try --on live");
#endif
        return NULL;
    }
    void *library = dlopen(library_folder, RTLD_NOW | RTLD_LOCAL);
    backend = library ? dlsym(library, WORLD_SIM_SYMBOL) : NULL;
    if (!backend)
        error_set(error, "the simulator cannot start (%s); try --on live", dlerror());
    /* Opening it first takes memory, which must not fall to some runs and not to others. */
    dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    *strrchr(library_folder, '/') = '\0';
    return backend;
}

static bool complete_options(struct world_options *options, int tasks, struct error *error)
{
    options->ranks = options->ranks ? options->ranks : tasks > 2 ? tasks : 2;
    options->ranks_per_node = options->ranks_per_node ? options->ranks_per_node : 1;
    if (!options->stall_ns)
        options->stall_ns =
            options->on == WORLD_SIM ? DEFAULT_SIMULATED_STALL_NS : DEFAULT_STALL_NS;
    options->spin_ns = options->spin_ns ? options->spin_ns : DEFAULT_SPIN_NS;

    bool simulated = options->on == WORLD_SIM;
    int most = simulated ? MAX_SIMULATED_RANKS : MAX_RANKS_OF_A_TASK * tasks;
    if (options->ranks < 1 || options->ranks > most)
        return error_set(error, "a %s run has 1 to %d ranks, not %d",
                         simulated ? "simulated" : "live", most, options->ranks);
    if (!simulated &&
        (options->platform || options->libfabric || (options->faults && *options->faults)))
        return error_set(error, "platforms, faults and --libfabric exist on the simulator only");
    return true;
}

/* What every child needs, done once for them all. */
static void prepare_process(void)
{
    static bool prepared;
    if (prepared)
        return;
    prepared = true;
    variables_share();
    void *frame;
    backtrace(&frame, 1); /* loads the unwinder, which a crash handler cannot safely do */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max; /* as NCCL does */
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* A simulated failure repeats exactly, so a debugger can have it without following a fork. */
static _Noreturn void repeat_in_this_process(struct ledger *ledger)
{
    fflush(NULL);
    child.ledger = ledger;
    child.trap = true;
    child_main();
}

bool world_verdict_is_failure(enum world_verdict verdict)
{
    return verdict != WORLD_PASSED && verdict != WORLD_SKIPPED && verdict != WORLD_UNSUPPORTED;
}

bool world_run(const struct world_options *given, world_function *function, void *argument,
               struct world_outcome *outcome, struct error *error)
{
    static struct world_options options;
    options = *given;
    struct cluster *cluster = options.on == WORLD_CLUSTER ? cluster_join(error) : cluster_of_one();
    if (!cluster || !complete_options(&options, cluster->size, error))
        return false;
    prepare_process();

    child = (struct child){.host = child_host(), .function = function, .argument = argument};
    child.host.options = &options;
    child.host.library_folder = library_folder;
    child.backend = options.on == WORLD_SIM ? open_simulator(error) : &live_backend;
    if (!child.backend || (child.backend->prepare && !child.backend->prepare(&child.host, error)) ||
        !(child.ledger = ledger_create(options.ranks, error)))
        return false;

    size_t size;
    void *journal = supervise(cluster, &size, error);
    ledger_destroy(child.ledger);
    if (!journal || !outcome_from_journal(journal, size, &options, outcome, error))
        return false;

    struct ledger *ledger;
    if (options.debug && options.on == WORLD_SIM && world_verdict_is_failure(outcome->verdict) &&
        (ledger = ledger_create(options.ranks, error)))
        repeat_in_this_process(ledger);
    return true;
}

uint64_t world_effort_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND + monotonic_ns() / 16;
}
