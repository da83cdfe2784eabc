#include "conformance/driver/process.h"
#include "conformance/native/rig.h"

static void process_state(struct rank *rank, const struct trial *trial)
{
    char path[PATH_MAX];
    native_api_locate(rank, path);
    struct process_state *state = process_load_library(rank, path);
    struct rig whole, *rig = &whole;
    rig_load(rig, rank, trial);
    ry_context_options options = native_context_options(rank);
    options.flags = RY_CONTEXT_PROGRESS_THREAD;
    rig_join(rig, &options);
    process_check_running(state, "ry_context_create");
    rig_send(rig, LARGE, 1 - rig->me, 0, 1);
    rig_take(rig, LARGE, 1 - rig->me, 0, 1);
    process_check_running(state, "a transfer");
    rig_close(rig);
    process_unload_library(state);
}

static const struct rule rules[] = {
    {"GUEST-1", RULE_PROMISE, "the process is left as it was found",
     "Loading, using and unloading the library change none of the process's signal handlers, "
     "signal masks or descriptors."},
    {0},
};

static const struct check_case cases[] = {
    {"GUEST-1", "native-process-state",
     "Compares handlers, mask and descriptors at each step, in a process without libfabric.",
     process_state, .flags = CASE_LIVE | CASE_COLD | CASE_UNLOADED | CASE_NO_FAULTS},
    {0},
};

CHECK_TOPIC(.order = 108, .title = "Native API: the host process", .native = true, .rules = rules,
            .cases = cases);
