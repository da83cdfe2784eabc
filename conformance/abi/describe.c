/* The steps that need no peer: slots, properties and the handle. */
#include "conformance/abi/script.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>

static const uint8_t fills[] = {0xa5, 0x5a};

static void describe_slots(struct script *script)
{
    const char *slot, *missing = NULL;
    for (size_t i = 0; (slot = plugin_slot_name(script->abi->version, i)); i++) {
        const struct abi_row *row = script->step + 1;
        while (!row->step && strcmp(row->id, slot) != 0)
            row++;
        bool present = plugin_has(script->plugin, slot);
        if (!row->step) {
            script_ask(script, row->id);
            script_answer(script, "%s", present ? "set" : "NULL");
        } else if (!present) {
            missing = slot;
        }
    }
    script_ask(script, "required slots");
    if (missing)
        script_answer(script, ABI_BROKEN "%s is NULL", missing);
    else
        script_answer(script, "all set");
}

static bool is_filled(const void *field, size_t size, uint8_t fill)
{
    const uint8_t *bytes = field;
    return bytes[0] == fill && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* One device's properties, as they came back in a struct of each fill. */
struct property_sighting {
    struct script *script;
    int device;
    struct plugin_properties seen[2];
};

/* Moves on to the row, and answers it unless both calls wrote the same. */
static bool is_sound(const struct property_sighting *of, const char *row, const void *first,
                     const void *second, size_t size)
{
    script_ask(of->script, abi_device_row(row, of->device).text);
    if (is_filled(first, size, fills[0]) && is_filled(second, size, fills[1]))
        script_answer(of->script, ABI_UNWRITTEN);
    else if (memcmp(first, second, size) != 0)
        script_answer(of->script, ABI_UNSTABLE "junk");
    return memcmp(first, second, size) == 0;
}

/* The two calls may give two copies of one string. */
static void show_text(const struct property_sighting *of, const char *row, const char *first,
                      const char *second)
{
    bool unwritten = is_filled(&first, sizeof first, fills[0]);
    if (is_sound(of, row, &first, unwritten ? &second : &first, sizeof first))
        script_answer(of->script, "%s", second ?: "NULL");
}

/* The adapter widens v12's 16-bit fields. */
static void show_short(const struct property_sighting *of, const char *row, int first, int second)
{
    if (is_sound(of, row, &(int16_t){first}, &(int16_t){second}, sizeof(int16_t)))
        script_answer(of->script, "%d", first);
}

#define SOUND(row, field) is_sound(of, row, &seen[0].field, &seen[1].field, sizeof seen->field)
#define SHOW(row, field, ...) (SOUND(row, field) ? script_answer(script, __VA_ARGS__) : (void)0)
#define SHOW_INT(row, field) SHOW(row, field, "%d", seen->field)
#define SHOW_BIT(row, bit) SHOW(row, ptr_support, "%s", seen->ptr_support &(bit) ? "yes" : "no")

static void describe_members(struct script *script, const struct plugin_members *members)
{
    char list[PLUGIN_MAX_MEMBERS * 13] = "";
    for (int i = 0; i < MIN(members->count, PLUGIN_MAX_MEMBERS); i++)
        sprintf(list + strlen(list), "%s%d", i ? "," : "", members->devices[i]);
    script_answer(script, "[%s]", list);
}

static void describe_device(const struct property_sighting *of)
{
    struct script *script = of->script;
    const struct plugin_properties *seen = of->seen;
    show_text(of, "name", seen[0].name, seen[1].name);
    show_text(of, "pciPath", seen[0].pci_path, seen[1].pci_path);
    SHOW("guid", guid, "%#" PRIx64, seen->guid);
    SHOW_BIT("host memory", NCCL_PTR_HOST);
    SHOW_BIT("GPU memory", NCCL_PTR_CUDA);
    SHOW_BIT("DMA-BUF", NCCL_PTR_DMABUF);
    SHOW_INT("regIsGlobal", reg_is_global);
    SHOW_INT("forceFlush", force_flush);
    SHOW_INT("speed", speed);
    SHOW_INT("port", port);
    SHOW("latency", latency, "%g", seen->latency);
    SHOW_INT("maxComms", max_comms);
    SHOW_INT("maxRecvs", max_recvs);
    SHOW_INT("netDeviceType", device_type);
    SHOW_INT("netDeviceVersion", device_version);
    if (SOUND("vProps", members.count))
        describe_members(script, &seen->members);
    SHOW("maxP2pBytes", max_p2p_bytes, "%zu", seen->max_p2p_bytes);
    SHOW("maxCollBytes", max_coll_bytes, "%zu", seen->max_coll_bytes);
    SHOW_INT("maxMultiRequestSize", max_multi_request_size);
    show_short(of, "railId", seen[0].rail_id, seen[1].rail_id);
    show_short(of, "planeId", seen[0].plane_id, seen[1].plane_id);
}

void step_properties(struct script *script)
{
    struct property_sighting of = {script};
    struct plugin_properties first = {0};
    int alike = 0;
    for (; of.device < script->devices; of.device++) {
        script_ask(script, "getProperties");
        for (int i = 0; i < 2; i++)
            script_need(script, "getProperties",
                        plugin_properties(script->plugin, of.device, fills[i], &of.seen[i]));
        first = of.device ? first : of.seen[0];
        alike += first.guid == of.seen->guid && first.name == of.seen->name;
        if (script->sends)
            describe_device(&of);
    }
    script_ask(script, "getProperties");
    script_need(script, "getProperties",
                plugin_properties(script->plugin, 0, 0, &script->properties));
    script_answer(script, "ok");
    script_ask(script, "devices differ");
    script_answer(script, alike > 1 ? "no" : "yes");
    mallopt(M_PERTURB, 0);
}

void step_handle(struct script *script)
{
    void *listeners[2] = {0};
    size_t written = 0;
    if (!script->sends)
        return;
    for (int i = 0; i < 2; i++) {
        uint8_t *handle = rank_alloc(script->rank, RANK_HOST, SCRIPT_HANDLE_BYTES);
        memset(handle, fills[i], SCRIPT_HANDLE_BYTES);
        script_need(script, "listen",
                    plugin_listen(script->plugin, script->context, 0, handle, &listeners[i]));
        for (size_t at = written; at < SCRIPT_HANDLE_BYTES; at++)
            if (handle[at] != fills[i])
                written = at + 1;
    }
    if (written > script->abi->handle_bytes)
        script_answer(script, ABI_BROKEN "%zu of %zu allowed", written, script->abi->handle_bytes);
    else
        script_answer(script, "%zu", written);

    script_ask(script, "closeListen");
    for (int i = 0; i < 2; i++)
        script_need(script, "closeListen", plugin_close_listen(script->plugin, listeners[i]));
    script_answer(script, "ok");
}

void step_slots(struct script *script)
{
    /* Memory that the plugin never set then differs from the first pass's. */
    mallopt(M_PERTURB, script->second_pass ? fills[1] : 0);
    script_need(script, "init",
                plugin_init(script->plugin, &script->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF));
    script_answer(script, "ok");
    script_ask(script, "plugin name");
    script_answer(script, "%s", plugin_name(script->plugin) ?: "NULL");
    describe_slots(script);

    int devices = 0;
    script_ask(script, "devices");
    script_need(script, "devices", plugin_devices(script->plugin, &devices));
    if (devices < 1)
        rank_fail(script->rank, "devices", "no device");
    script_answer(script, "%d", devices);
    script->devices = MIN(devices, ABI_MOST_DEVICES);
}

void step_no_device_comm(struct script *script)
{
    script->no_device_comm = true;
    plugin_pass_nulls(script->plugin, true);
    script_connect(script, 0, 0);
    script_answer(script, "ok");
}

void step_accept_alone(struct script *script)
{
    void *handle = rank_alloc(script->rank, RANK_HOST, SCRIPT_HANDLE_BYTES);
    void *listener = NULL, *comm = NULL;
    if (!script->sends)
        return;
    script_need(script, "listen",
                plugin_listen(script->plugin, script->context, 0, handle, &listener));
    script_need(script, "accept", plugin_accept(script->plugin, listener, &comm, NULL));
    script_answer(script, "%s", comm ? "a comm" : "no comm");
}
