#include "conformance/driver/process.h"
#include "conformance/driver/traffic.h"

#include <stdlib.h>

static void process_state(struct rank *rank, const struct trial *trial)
{
    struct process_state *state = process_load_library(rank, trial->plugin);
    struct driver *driver = driver_start(rank, trial, 0);
    process_check_running(state, "init");
    link_exercise(link_open(driver, 0, 1));
    process_check_running(state, "a transfer");
    driver_finalize(driver);
    process_check_running(state, "finalize");
    /* Before v11 a plugin cannot be told to stop its threads, so NCCL never unloads it. */
    if (driver->abi->contexts) {
        driver_unload(driver);
        process_unload_library(state);
    }
    free(driver);
}

static const struct rule rules[] = {
    {"HOST-1", RULE_PROMISE, "the process is left as it was found",
     "Loading, using and unloading the plugin change none of the process's signal handlers, signal "
     "masks or descriptors. A job that saves a checkpoint on SIGTERM depends on it. The cause may "
     "be a library that the host's libfabric links, which is then named."},
    {0},
};

static const struct check_case cases[] = {
    {"HOST-1", "process-state",
     "Compares handlers, mask and descriptors at each step, in a process without libfabric.",
     process_state, .flags = CASE_LIVE | CASE_ONCE | CASE_COLD | CASE_UNLOADED | CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 18, .title = "The host process", .rules = rules, .cases = cases);
