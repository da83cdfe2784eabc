/* The part of the script that needs no peer: slots, properties and the handle. */
#include "conformance/abi/script.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static const uint8_t fills[] = {0xa5, 0x5a};

static void describe_slots(struct script *script)
{
    const char *slot, *missing = NULL;
    for (size_t i = 0; (slot = plugin_slot_name(script->abi->version, i)); i++) {
        const struct abi_row *row = abi_row_find(slot);
        bool present = plugin_has(script->plugin, slot);
        if (row && row->stage == ABI_DESCRIBE && row->since > 0) {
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

/* Moves on to the row, and answers it if the field came back from both calls as it went in. */
static bool was_written(struct script *script, const char *row, const void *first,
                        const void *second, size_t size)
{
    script_ask(script, row);
    if (!is_filled(first, size, fills[0]) || !is_filled(second, size, fills[1]))
        return true;
    script_answer(script, ABI_UNWRITTEN);
    return false;
}

/* The adapter widens v12's 16-bit fields. */
static bool short_was_written(struct script *script, const char *row, int first, int second)
{
    return was_written(script, row, &(int16_t){first}, &(int16_t){second}, sizeof(int16_t));
}

#define WRITTEN(row, field)                                                                        \
    was_written(script, row, &seen[0].field, &seen[1].field, sizeof seen->field)
#define SHOW(row, field, ...) (WRITTEN(row, field) ? script_answer(script, __VA_ARGS__) : (void)0)
#define SHOW_INT(row, field) SHOW(row, field, "%d", seen->field)
#define SHOW_BIT(row, bit) SHOW(row, ptr_support, "%s", seen->ptr_support &(bit) ? "yes" : "no")

static void describe_members(struct script *script, const struct plugin_members *members)
{
    char list[PLUGIN_MAX_MEMBERS * 13] = "";
    for (int i = 0; i < MIN(members->count, PLUGIN_MAX_MEMBERS); i++)
        sprintf(list + strlen(list), "%s%d", i ? "," : "", members->devices[i]);
    script_answer(script, "[%s]", list);
}

static void describe_properties(struct script *script)
{
    struct plugin_properties seen[2];
    script_ask(script, "getProperties");
    for (int i = 0; i < 2; i++)
        script_need(script, "getProperties",
                    plugin_properties(script->plugin, 0, fills[i], &seen[i]));
    script_answer(script, "ok");
    SHOW("name", name, "%s", seen[1].name ?: "NULL");
    SHOW("pciPath", pci_path, "%s", seen[1].pci_path ?: "NULL");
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
    if (WRITTEN("vProps", members.count))
        describe_members(script, &seen->members);
    SHOW("maxP2pBytes", max_p2p_bytes, "%zu", seen->max_p2p_bytes);
    SHOW("maxCollBytes", max_coll_bytes, "%zu", seen->max_coll_bytes);
    SHOW_INT("maxMultiRequestSize", max_multi_request_size);
    if (short_was_written(script, "railId", seen[0].rail_id, seen[1].rail_id))
        script_answer(script, "%d", seen->rail_id);
    if (short_was_written(script, "planeId", seen[0].plane_id, seen[1].plane_id))
        script_answer(script, "%d", seen->plane_id);
}

static void describe_listening(struct script *script)
{
    void *listeners[2] = {0};
    size_t written = 0;
    script_ask(script, "handle bytes written");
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

void script_describe(struct script *script)
{
    script_answer(script, "ok");
    script_ask(script, "plugin name");
    script_answer(script, "%s", plugin_name(script->plugin) ?: "NULL");
    describe_slots(script);

    int devices = 0;
    script_ask(script, "devices");
    script_need(script, "devices", plugin_devices(script->plugin, &devices));
    if (devices < 1)
        rank_fail(script->rank, "a device", "no device");
    script_answer(script, "%d", devices);
    describe_properties(script);
    describe_listening(script);
}

void script_accept_alone(struct script *script)
{
    void *handle = rank_alloc(script->rank, RANK_HOST, SCRIPT_HANDLE_BYTES);
    void *listener = NULL, *comm = NULL;
    script_ask(script, "accept with no peer");
    script_need(script, "listen",
                plugin_listen(script->plugin, script->context, 0, handle, &listener));
    script_need(script, "accept", plugin_accept(script->plugin, listener, &comm, NULL));
    script_answer(script, "%s", comm ? "a comm" : "no comm");
}
