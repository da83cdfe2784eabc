#include "conformance/abi/script.h"

#include <string.h>

void script_ask(struct script *script, const char *row)
{
    script->row = row;
    rank_label(script->rank, row);
    rank_advanced(script->rank);
}

void script_answer(struct script *script, const char *format, ...)
{
    char value[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    rank_result(script->rank, script->row, strlen(script->row) + 1);
    rank_result(script->rank, value, strlen(value) + 1);
}

void script_need(struct script *script, const char *call, ncclResult_t result)
{
    if (result != ncclSuccess)
        rank_fail(script->rank, "ncclSuccess", "%s gives %s", call, plugin_result_name(result));
}

void abi_probe_run(struct rank *rank, void *argument)
{
    const struct abi_probe *probe = argument;
    if (probe->stage < ABI_TRANSFER && rank_index(rank) != 0)
        return;
    struct error error;
    struct script script = {.rank = rank, .abi = plugin_abi(probe->version)};
    script_ask(&script, "init");
    script.plugin = plugin_open(rank, probe->path, probe->version, &error);
    if (!script.plugin)
        rank_fail(rank, "the plugin loads", "it does not load");
    script_need(&script, "init",
                plugin_init(script.plugin, &script.context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF));
    if (probe->stage == ABI_DESCRIBE)
        script_describe(&script);
    else if (probe->stage == ABI_LONE_ACCEPT)
        script_accept_alone(&script);
    else if (probe->stage == ABI_TRANSFER)
        script_transfer(&script);
    else
        script_wide(&script, probe->stage);
}
