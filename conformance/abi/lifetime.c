/* The steps on devices, contexts, and what closing gives back. */
#include "conformance/abi/effects.h"

#include <sys/param.h>

enum {
    LIVE_DEVICES = 8,
    CYCLES = 6
};

/* Enough to be striped over every NIC of a device. */
static void load_devices(struct script *script, int sending, int receiving)
{
    script_close(script);
    script_connect(script, sending, receiving);
    script_stand(script);
    rank_barrier(script->rank);
    if (script->sends)
        effects_forget_traffic();
    for (int i = 0; i < 2; i++)
        script_move_exactly(script, 1, &(struct script_part){&script->standing, 0, MIB, MIB});
    rank_barrier(script->rank);
}

static int devices_of_both(struct script *script)
{
    int counts[2];
    rank_all_gather(script->rank, &script->devices, sizeof *counts, counts);
    return MIN(counts[0], counts[1]);
}

void step_each_device(struct script *script)
{
    const struct abi_row *row = script->step + script->sends;
    int count =
        MIN(devices_of_both(script), rank_is_simulated(script->rank) ? INT_MAX : LIVE_DEVICES);
    for (int device = 0; device < count; device++) {
        script_meet(script, abi_device_row(row->id, device).text);
        load_devices(script, device, device);
        script_answer(script, "%s", effects_nics(!script->sends).text);
    }
    script_close(script);
}

void step_crossed_devices(struct script *script)
{
    int count = devices_of_both(script);
    load_devices(script, count - 1, (count - 1) / 2);
    script_answer(script, "%s to %s", effects_nics(false).text, effects_nics(true).text);
    script_close(script);
}

void step_virtual_device(struct script *script)
{
    int count = devices_of_both(script), merged = -1, after = 0;
    struct plugin_members members = {2, {count - 1, (count - 1) / 2}};
    if (!plugin_has(script->plugin, "makeVDevice") || count < 2) {
        script_answer(script, ABI_NOT_OFFERED);
        return;
    }
    ncclResult_t result = plugin_make_device(script->plugin, &merged, &members);
    if (result != ncclSuccess) {
        script_answer(script, "%s", plugin_result_name(result));
        return;
    }
    struct plugin_properties properties;
    script_need(script, "devices", plugin_devices(script->plugin, &after));
    script_need(script, "getProperties", plugin_properties(script->plugin, merged, 0, &properties));
    load_devices(script, merged, merged);
    script_answer(script, "%d of %d: %d of [%d,%d], NICs %s", merged, after,
                  properties.members.count, properties.members.devices[0],
                  properties.members.devices[1], effects_nics(false).text);
}

/* Once what a close left lingering has had time to go. The most that either rank holds. */
static uint64_t open_objects(struct script *script)
{
    uint64_t mine = 0, both[2];
    rank_barrier(script->rank);
    rank_sleep(script->rank, SECOND);
    rank_barrier(script->rank);
    rank_counter(script->rank, "live_objects", &mine);
    rank_all_gather(script->rank, &mine, sizeof mine, both);
    return both[0] + both[1];
}

struct handed_out {
    const char *row;
    const void *first; /* in the first cycle */
    bool released;
};

/* An object has been released if it is freed, or if a pool hands it out again. */
static void follow(struct handed_out *object, const void *now, bool is_first)
{
    if (is_first)
        effects_watch_object(object->first = now, &object->released);
    else if (now == object->first)
        object->released = true;
}

void step_cycles(struct script *script)
{
    struct handed_out objects[] = {{script->sends ? "closeSend frees" : "closeRecv frees"},
                                   {"deregMr frees"},
                                   {"closeListen frees"}};
    uint64_t halfway = 0;
    script_close(script);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        script_stand(script);
        follow(&objects[0], script->comm, cycle == 0);
        follow(&objects[1], script->standing.mhandle, cycle == 0);
        follow(&objects[2], script->listener, cycle == 0);
        script_move_exactly(
            script, 1, &(struct script_part){&script->standing, 0, SCRIPT_SHORT, SCRIPT_SHORT});
        script_close(script);
        if (cycle == CYCLES / 2 - 1)
            halfway = open_objects(script);
    }
    uint64_t at_the_end = open_objects(script);
    for (size_t i = 0; i < COUNT_OF(objects) - script->sends; i++) {
        effects_watch_object(NULL, &objects[i].released);
        script_ask(script, objects[i].row);
        script_answer(script, !objects[i].first ? "NULL" : objects[i].released ? "yes" : "no");
    }
    script_ask(script, "cycles leave open");
    script_answer(script, at_the_end >= halfway + CYCLES / 2 ? "fabric objects" : "nothing");
}

void step_end(struct script *script)
{
    script_stand(script);
    script_close(script);
    script_answer(script, "ok");
    script_meet(script, "finalize");
    script_need(script, "finalize", plugin_finalize(script->plugin, script->context));
    script_answer(script, "ok");
    if (!script->abi->contexts || !rank_is_simulated(script->rank))
        return;
    script_meet(script, "finalize leaves open");
    script_answer(script, open_objects(script) ? "fabric objects" : "nothing");
}

/* The connection belongs to the second of three contexts, and has to outlive the other two. */
void step_contexts(struct script *script)
{
    void *contexts[3] = {script->context};
    struct script_part part = {&script->standing, 0, SCRIPT_SHORT, SCRIPT_SHORT};
    for (int i = 1; i < 3; i++)
        script_need(script, "init",
                    plugin_init(script->plugin, &contexts[i], 1 + i, NCCL_NET_TRAFFIC_CLASS_UNDEF));
    script->context = contexts[1];
    script_stand(script);
    for (int i = 0; i < 3; i += 2) {
        rank_barrier(script->rank);
        script_need(script, "finalize", plugin_finalize(script->plugin, contexts[i]));
        script_move_exactly(script, 1, &part);
    }
    script_close(script);
    script_need(script, "finalize", plugin_finalize(script->plugin, contexts[1]));
    script_answer(script, "ok");
}

/* A plugin may close what is left of a context, which shows whose the comms are. */
void step_finalize_early(struct script *script)
{
    bool freed = false, both[2];
    script_need(script, "init",
                plugin_init(script->plugin, &script->context, 2, NCCL_NET_TRAFFIC_CLASS_UNDEF));
    script_connect(script, 0, 0);
    effects_watch_object(script->comm, &freed);
    script_need(script, "finalize", plugin_finalize(script->plugin, script->context));
    open_objects(script);
    effects_watch_object(NULL, &freed);
    rank_all_gather(script->rank, &freed, sizeof freed, both);
    script_answer(script, "%s",
                  both[0] && both[1] ? "its comms"
                  : both[0]          ? "sendComm"
                  : both[1]          ? "recvComm"
                                     : "no comm");
}
