#include "conformance/driver/driver.h"

#include "conformance/audit.h"
#include "conformance/driver/link.h"

#include <stdlib.h>

void driver_reload(struct driver *driver)
{
    struct error error;
    driver->plugin = plugin_open(driver->rank, driver->trial->plugin, driver->trial->abi, &error);
    if (!driver->plugin)
        rank_fail(driver->rank, "the library loads", "%s", error.text);
    driver->abi = plugin_abi_of(driver->plugin);
    plugin_pass_nulls(driver->plugin, driver->hostility & NULL_ARGUMENTS);
    plugin_guard_arguments(driver->plugin, driver->hostility & GUARD_HANDLES);
}

void driver_unload(struct driver *driver)
{
    plugin_close(driver->plugin);
    driver->plugin = NULL;
}

struct driver *driver_load(struct rank *rank, const struct trial *trial, unsigned hostility)
{
    struct driver *driver = trial_alloc(rank, sizeof *driver);
    driver->rank = rank;
    driver->trial = trial;
    driver->index = rank_index(rank);
    driver->hostility = hostility;
    driver_reload(driver);
    return driver;
}

void driver_init(struct driver *driver)
{
    struct plugin *plugin = driver->plugin;
    driver->context = NULL;
    /* Whichever case this is, a plugin that does not start breaks VER-1. */
    rank_label(driver->rank, "VER-1");
    driver_require(driver, plugin_init(plugin, &driver->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF),
                   "init");
    driver_require(driver, plugin_devices(plugin, &driver->device_count), "devices");
    if (driver->device_count < 1 && driver->trial->may_fail)
        rank_skip(driver->rank, "a fatal fault left it no device");
    if (driver->device_count < 1)
        rank_fail(driver->rank, "at least one device", "devices gave %d", driver->device_count);
    /* NCCL asks about every device before it uses any, and plugins set devices up then. */
    for (int device = 0; device < driver->device_count; device++) {
        struct plugin_properties other;
        driver_require(driver,
                       plugin_properties(plugin, device, 0, device ? &other : &driver->properties),
                       "getProperties");
    }

    int offered = driver->properties.max_recvs;
    driver->max_group = offered < 1 ? 1 : offered > MAX_GROUP ? MAX_GROUP : offered;
    rank_label(driver->rank, "");
    rank_advanced(driver->rank);
    /* Ranks choose their steps by these, so they would fall out of step. */
    uint64_t offer =
        random_mix(random_mix(driver->device_count, driver->max_group), driver_has_gpu(driver)) | 1;
    if (!audit_offers_alike(offer) && driver->trial->may_fail)
        rank_skip(driver->rank, "a fatal fault left the ranks with unlike devices");
}

struct driver *driver_start(struct rank *rank, const struct trial *trial, unsigned hostility)
{
    struct driver *driver = driver_load(rank, trial, hostility);
    driver_init(driver);
    driver->start_warnings = plugin_warning_count(driver->plugin);
    return driver;
}

unsigned driver_warnings(const struct driver *driver)
{
    return plugin_warning_count(driver->plugin) - driver->start_warnings;
}

void driver_leave(struct driver *driver)
{
    while (driver->links)
        link_destroy(driver->links);
    ncclResult_t result = plugin_finalize(driver->plugin, driver->context);
    /* It may say that a dead peer never got what was sent. The other ranks still have to end. */
    bool may_tell =
        driver->trial->may_fail || audit_judges_closing_error(plugin_last_warning(driver->plugin));
    if (result != ncclRemoteError || !may_tell)
        driver_require(driver, result, "finalize");
    rank_advanced(driver->rank);
}

void driver_finalize(struct driver *driver)
{
    rank_barrier(driver->rank);
    driver_leave(driver);
}

void driver_finish(struct driver *driver)
{
    driver_finalize(driver);
    trial_finished(driver->rank);
    free(driver);
}

bool driver_succeeded(struct driver *driver, ncclResult_t result)
{
    unsigned warnings = plugin_warning_count(driver->plugin);
    if (result == ncclSuccess && warnings != driver->survived_warnings) {
        driver->survived_warnings = warnings;
        rank_note(driver->rank, TRIAL_WARNED);
    }
    return result == ncclSuccess;
}

void driver_require(struct driver *driver, ncclResult_t result, const char *call)
{
    if (driver_succeeded(driver, result))
        return;
    if (driver->trial->may_fail)
        rank_skip(driver->rank, "a fatal fault ended it: %s returned %s", call,
                  plugin_result_name(result));
    const char *warning = plugin_last_warning(driver->plugin);
    rank_fail(driver->rank, phrase("%s succeeds on rank %d", call, driver->index).text,
              "it returned %s%s%s", plugin_result_name(result), *warning ? ": " : "", warning);
}

uint64_t driver_moment(const struct driver *driver)
{
    return rank_is_simulated(driver->rank) ? 2 * MILLISECOND : 5 * MILLISECOND;
}

uint64_t driver_patience(const struct driver *driver)
{
    return driver->trial->thorough || rank_is_simulated(driver->rank) ? SECOND : SECOND / 4;
}

uint64_t driver_deadline(const struct driver *driver, uint64_t ns)
{
    return rank_now_ns(driver->rank) + ns;
}

bool driver_idle_before(struct driver *driver, uint64_t deadline)
{
    /* A wait with an end is no hang. */
    rank_advanced(driver->rank);
    if (!rank_is_simulated(driver->rank) && deadline > driver_deadline(driver, 10 * MILLISECOND))
        rank_sleep(driver->rank, 100 * MICROSECOND);
    else
        rank_idle(driver->rank);
    return rank_now_ns(driver->rank) < deadline;
}

bool driver_any(struct driver *driver, bool mine)
{
    int ranks = rank_count(driver->rank);
    bool *all = trial_alloc(driver->rank, ranks * sizeof *all);
    rank_all_gather(driver->rank, &mine, sizeof mine, all);
    for (int i = 0; i < ranks; i++)
        mine |= all[i];
    free(all);
    return mine;
}

int driver_merge_first_two(struct driver *driver)
{
    int merged = -1;
    if (!plugin_has(driver->plugin, "makeVDevice"))
        rank_skip(driver->rank, "the plugin has no makeVDevice");
    if (driver->device_count < 2)
        rank_skip(driver->rank, "there is only one device");
    if (plugin_make_device(driver->plugin, &merged, &(struct plugin_members){2, {0, 1}}) !=
        ncclSuccess)
        rank_skip(driver->rank, "makeVDevice refuses devices 0 and 1, as it may");
    return merged;
}

/* Without a peer-memory module, NCCL registers GPU memory through DMA-BUF alone. */
static bool offers_gpu(const struct driver *driver)
{
    return driver->properties.ptr_support & NCCL_PTR_CUDA ||
           (driver->properties.ptr_support & NCCL_PTR_DMABUF && rank_is_simulated(driver->rank));
}

bool driver_has_gpu(const struct driver *driver)
{
    return offers_gpu(driver) && rank_has_device(driver->rank);
}

void driver_need_gpu(struct driver *driver)
{
    if (!offers_gpu(driver))
        rank_skip(driver->rank, "the plugin does not advertise GPU memory");
    if (!rank_has_device(driver->rank))
        rank_skip(driver->rank, "there is no GPU");
}

void driver_need_groups(struct driver *driver)
{
    if (driver->max_group < 2)
        rank_skip(driver->rank, "maxRecvs is 1");
}

uint64_t driver_counter(const struct driver *driver, const char *name)
{
    uint64_t value = 0;
    rank_counter(driver->rank, name, &value);
    return value;
}

uint64_t driver_rail_bytes(const struct driver *driver, int rail)
{
    return driver_counter(driver, phrase("rail%d_bytes", rail).text);
}

void driver_inject(struct driver *driver, const char *format, ...)
{
    char fault[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    if (!rank_inject(driver->rank, fault))
        return;
    trial_narrate(driver->rank, driver->trial, "fault: %s", fault);
    struct trial_call call = {"fault", .after = {driver->last_done_id}};
    if (snprintf(call.fault, sizeof call.fault, "%s", fault) < (int)sizeof call.fault)
        trial_record(driver->rank, driver->trial, call);
}
