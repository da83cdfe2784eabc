#include "conformance/abi/script.h"

#include "conformance/abi/effects.h"

#include <string.h>
#include <sys/param.h>

void script_ask(struct script *script, const char *row)
{
    script->row = phrase("%s", row);
    rank_label(script->rank, row);
    rank_advanced(script->rank);
}

void script_meet(struct script *script, const char *row)
{
    rank_barrier(script->rank);
    script_ask(script, row);
}

void script_answer(struct script *script, const char *format, ...)
{
    char pair[2 * sizeof script->row];
    size_t size = stpcpy(pair, script->row.text) + 1 - pair;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pair + size, sizeof pair - size, format, arguments);
    va_end(arguments);
    rank_result(script->rank, pair, size + strlen(pair + size) + 1);
}

void script_need(struct script *script, const char *call, ncclResult_t result)
{
    if (result != ncclSuccess)
        rank_fail(script->rank, call, "%s gives %s", call, plugin_result_name(result));
}

void script_leave(struct script *script)
{
    rank_skip(script->rank, "the step is over");
}

/* Calls init, and asks about every device as NCCL does. */
static void script_start(struct script *script)
{
    script_need(script, "init",
                plugin_init(script->plugin, &script->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF));
    script_need(script, "devices", plugin_devices(script->plugin, &script->devices));
    script->devices = MIN(script->devices, ABI_MOST_DEVICES);
    for (int device = script->devices; device-- > 0;)
        script_need(script, "getProperties",
                    plugin_properties(script->plugin, device, 0, &script->properties));
}

bool script_has_gpu(struct script *script, int kinds)
{
    bool mine = (script->properties.ptr_support & kinds) == kinds && rank_has_device(script->rank);
    bool both[2];
    rank_all_gather(script->rank, &mine, sizeof mine, both);
    if (!both[0] || !both[1])
        script_answer(script, ABI_NOT_OFFERED);
    return both[0] && both[1];
}

void abi_probe_run(struct rank *rank, void *argument)
{
    const struct abi_probe *probe = argument;
    struct error error;
    struct script script = {rank, .abi = plugin_abi(probe->version), .sends = rank_index(rank) == 0,
                            .second_pass = probe->second_pass,
                            .trial = {.plugin = probe->path, .abi = probe->version}};
    script_ask(&script, probe->first->id);
    effects_watch(rank);
    script.plugin = plugin_open(
        rank, probe->path, probe->table == INTERFACE_NET ? probe->version : PLUGIN_ANY, &error);
    if (!script.plugin)
        rank_fail(rank, "", "it does not load");
    plugin_guard_arguments(script.plugin, true);
    if (probe->table == INTERFACE_NET && !(probe->first->flags & STEP_BEFORE_INIT))
        script_start(&script);
    for (script.step = probe->first; script.step < probe->end; script.step++) {
        if (!script.step->step || !abi_row_applies(script.step, probe, rank_is_simulated(rank)))
            continue;
        script_meet(&script, script.step->id);
        script.step->step(&script);
    }
    rank_barrier(rank);
    script_leave(&script);
}
