#include "conformance/runner/survey.h"

#include "conformance/driver/driver.h"
#include "conformance/runner/preload.h"

#include <stdlib.h>
#include <string.h>

PRINTF_LIKE(2, 3) static void remark(struct check_plan *plan, const char *format, ...)
{
    size_t used = strlen(plan->remarks);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(plan->remarks + used, sizeof plan->remarks - used, format, arguments);
    va_end(arguments);
}

static bool choose_world(struct check_plan *plan, struct error *error)
{
    struct world_options *world = &plan->options.world;
    if (plugin_can_be_simulated(&plan->file) || world->on != WORLD_SIM)
        return true;
    if (world->platform || world->libfabric || (world->faults && *world->faults))
        return error_set(error,
                         "%.800s uses no libfabric, verbs or sockets, so no simulated platform or "
                         "fault can reach it; check it with --on live",
                         plan->file.path);
    remark(
        plan,
        "It uses no libfabric, verbs or sockets, so it cannot be simulated and is checked live.\n");
    world->on = WORLD_LIVE;
    return true;
}

static void start_and_stop(struct rank *rank, void *argument)
{
    const struct trial *trial = argument;
    if (!trial->abi)
        return; /* the library has no net table */
    struct driver *driver = driver_start(rank, trial, 0);
    if (!rank_is_simulated(rank))
        preload_observe(rank);
    driver_finish(driver);
}

static void run_case(struct rank *rank, void *trial)
{
    ((const struct trial *)trial)->check->run(rank, trial);
}

/* Without a case, one rank only starts and stops. */
static bool try_transport(struct check_plan *plan, const char *transport, const char *extra,
                          const struct check_case *check, struct world_outcome *outcome,
                          struct error *error)
{
    struct phrase setting = phrase("RAILYARD_TRANSPORT=%s", transport ? transport : "");
    struct trial trial = {
        .check = check, .plugin = plan->file.path, .abi = plan->abis[0] ?: plan->file.newest};
    struct world_options world = plan->options.world;
    world.environment =
        (const char *[]){transport ? setting.text : extra, transport ? extra : NULL, NULL};
    world.faults = NULL;
    world.ranks = check ? 2 : 1;
    world.debug = world.verbose = false;
    world.stall_ns = world.spin_ns = 3 * SECOND;
    return world_run(&world, check ? run_case : start_and_stop, &trial, outcome, error);
}

static void copy_setting(const struct world_outcome *outcome, const char *name, char *to,
                         size_t size)
{
    const char *value = world_outcome_setting(outcome, name);
    if (value)
        snprintf(to, size, "%s", value);
}

static void read_settings(struct check_plan *plan, const struct world_outcome *outcome)
{
    char rails[16] = "1";
    copy_setting(outcome, "platform", plan->platform, sizeof plan->platform);
    char *own = plan->profiles[plan->transport_count];
    copy_setting(outcome, "profile", own, sizeof *plan->profiles);
    bool differs = strcmp(own, plan->profiles[0]) != 0;
    snprintf(plan->profile, sizeof plan->profile, "%.12s%s%.12s", plan->profiles[0],
             differs ? " and " : "", differs ? own : "");
    copy_setting(outcome, "libfabric", plan->libfabric, sizeof plan->libfabric);
    copy_setting(outcome, "rails", rails, sizeof rails);
    plan->rails = (int)strtol(rails, NULL, 10);
}

/* On a fabric that the user chose, one of our transports may have nothing to run on. */
static bool choose_transports(struct check_plan *plan, struct error *error)
{
    const struct world_options *world = &plan->options.world;
    const char *chosen = plan->file.is_railyard ? getenv("RAILYARD_TRANSPORT") : NULL;
    bool both = plan->file.is_railyard && !(chosen && *chosen);
    const char *candidates[MOST_TRANSPORTS] = {both ? "rdma" : chosen, "sendrecv"};
    for (int i = 0; i <= both; i++) {
        struct world_outcome outcome;
        if (!try_transport(plan, candidates[i], NULL, NULL, &outcome, error))
            return false;
        read_settings(plan, &outcome);
        if (outcome.verdict == WORLD_PASSED)
            preload_remember(&outcome.results[0]);
        bool last_chance = i == both && plan->transport_count == 0;
        bool carried = outcome.verdict != WORLD_UNSUPPORTED;
        if (!carried)
            error_set(error, "%s", outcome.observed);
        if (outcome.verdict == WORLD_FAILED &&
            (world->platform || world->provider || world->libfabric) && !last_chance)
            remark(plan, "The %s transport does not start here, and is left out: %s\n",
                   candidates[i], outcome.observed);
        else
            plan->transports[plan->transport_count++] = candidates[i];
        world_outcome_free(&outcome);
        if (!carried)
            return false;
    }
    return true;
}

bool survey(struct check_plan *plan, struct error *error)
{
    /* Left alone, ofi_rxm clears hundreds of MiB of buffers for each endpoint of each case. */
    if (!plan_is_simulated(plan) && plan->file.uses_libfabric && !plan->file.is_railyard) {
        setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", false);
        setenv("FI_OFI_RXM_BUFFER_SIZE", "4096", false);
    }
    for (int i = 0; i < plan->file.version_count; i++)
        if (!plugin_abi(plan->file.versions[i]))
            remark(plan, "It also exports v%d, which is unknown here and goes unchecked.\n",
                   plan->file.versions[i]);
    if (*plan->file.unknown_table)
        remark(plan, "It also exports %s, which goes unchecked.\n", plan->file.unknown_table);
    char complaint[FAULT_ERROR_MAX];
    if (!choose_world(plan, error) || !plugin_loads_in(&plan->file, &plan->options.world, error) ||
        !choose_transports(plan, error))
        return false;
    if (plan->file.finds_no_gpu && !plan_is_simulated(plan))
        remark(plan,
               "This host has no CUDA driver, so a stand-in tells it that there is no GPU.\n");
    if (plan_is_simulated(plan) &&
        !platform_load(&plan->hardware, plan->options.world.platform ?: WORLD_DEFAULT_PLATFORM,
                       error->text, sizeof error->text))
        return false;
    snprintf(plan->hardware.profile, sizeof plan->hardware.profile, "%.15s", plan->profile);
    if (plan_is_simulated(plan) && !fault_list_fits(&plan->faults, INT_MAX, plan->rails, complaint))
        return error_set(error, "%s", complaint);
    return true;
}

bool survey_settings(struct check_plan *plan, const struct check_case *check, struct error *error)
{
    struct world_outcome outcome;
    for (int i = 0; i < plan->transport_count; i++) {
        if (!try_transport(plan, plan->transports[i], NULL, check, &outcome, error))
            return false;
        world_outcome_free(&outcome);
    }
    const char *name;
    for (size_t i = 0; (name = world_variable_read(i)); i++) {
        if (!variable_is_worth_guessing(name))
            continue;
        if (!try_transport(plan, plan->transports[0], phrase("%s=" SIM_PROBE, name).text, NULL,
                           &outcome, error))
            return false;
        variations_guess(&plan->guessed, name, &outcome, plan->options.explore_ns);
        world_outcome_free(&outcome);
    }
    return true;
}
