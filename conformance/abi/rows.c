/* The script. Each step varies little from those before it, so the first row to change names the
 * call and the argument at fault. */
#include "conformance/abi/script.h"

#include <string.h>

#define DEVICE_SUFFIX ", device "
#define POWER(bits) ((uint64_t)1 << (bits))

enum {
    HOST = ROW_OF_HOST,
    FIELD = ROW_EACH_DEVICE,
    NEW = ROW_SINCE_FORMAT_2,
    EFFECT = NEW | ROW_SIMULATED,
    TROUBLE = EFFECT | ROW_EXCUSED | STEP_ALONE,
};

const struct abi_row abi_rows[] = {
    {"handle limit", .flags = ROW_LAYOUT},
    {"table bytes", .flags = ROW_LAYOUT},
    {"properties bytes", .flags = ROW_LAYOUT, 3},
    {"message size bits", .flags = ROW_LAYOUT},
    {"regMr size bits", .flags = ROW_LAYOUT},

    {"init", "init", step_slots, STEP_BASIC | STEP_BEFORE_INIT | ROW_NEW_BLOCK},
    {"plugin name", "the table, name"},
    {"required slots", "the table"},
    {"regMrDmaBuf", "the table, regMrDmaBuf", .since = 6},
    {"getDeviceMr", "the table, getDeviceMr", .since = 7},
    {"irecvConsumed", "the table, irecvConsumed", .since = 7},
    {"makeVDevice", "the table, makeVDevice", .since = 9},
    {"setNetAttr", "the table, setNetAttr", .since = 11},
    {"devices", "devices, ndev", .flags = HOST},
    {"getProperties", "getProperties", step_properties, STEP_BASIC},
    {"devices differ", "getProperties, dev", .flags = NEW | HOST},
    {"name", "getProperties, name", NULL, FIELD | HOST, 3},
    {"pciPath", "getProperties, pciPath", NULL, FIELD | HOST},
    {"guid", "getProperties, guid", NULL, FIELD | HOST, 3},
    {"host memory", "getProperties, ptrSupport", NULL, FIELD},
    {"GPU memory", "getProperties, ptrSupport", NULL, FIELD | HOST},
    {"DMA-BUF", "getProperties, ptrSupport", NULL, FIELD | HOST, 6},
    {"regIsGlobal", "getProperties, regIsGlobal", NULL, FIELD, 8},
    {"forceFlush", "getProperties, forceFlush", NULL, FIELD, 9},
    {"speed", "getProperties, speed", NULL, FIELD | HOST, 3},
    {"port", "getProperties, port", NULL, FIELD | HOST, 3},
    {"latency", "getProperties, latency", NULL, FIELD | HOST, 5},
    {"maxComms", "getProperties, maxComms", NULL, FIELD | HOST, 3},
    {"maxRecvs", "getProperties, maxRecvs", NULL, FIELD, 5},
    {"netDeviceType", "getProperties, netDeviceType", NULL, FIELD, 7},
    {"netDeviceVersion", "getProperties, netDeviceVersion", NULL, FIELD, 7},
    {"vProps", "getProperties, vProps", NULL, FIELD | HOST, 9},
    {"maxP2pBytes", "getProperties, maxP2pBytes", NULL, FIELD, 9},
    {"maxCollBytes", "getProperties, maxCollBytes", NULL, FIELD, 9},
    {"maxMultiRequestSize", "getProperties, maxMultiRequestSize", NULL, FIELD, 11},
    {"railId", "getProperties, railId", NULL, FIELD | HOST, 12},
    {"planeId", "getProperties, planeId", NULL, FIELD | HOST, 12},
    {"handle bytes written", "listen, handle", step_handle, STEP_BASIC, .changes_at = 5},
    {"closeListen", "closeListen"},
    {"logger", "init, logFunction", .flags = EFFECT},

    {"connect and accept", "connect or accept", step_first_messages, STEP_BASIC | ROW_NEW_BLOCK},
    {"regMr", "regMr"},
    {"short send reports", "isend or test"},
    {"short receive reports", "irecv or test"},
    {"empty send reports", "isend, size"},
    {"empty receive reports", "irecv or test, sizes"},
    {"1 MiB send reports", "isend, size"},
    {"1 MiB receive reports", "irecv or test, sizes"},
    {"test without sizes", "test, sizes"},
    {"group of two reports", "irecv, n or an array", step_group_of_two, 0, 5},
    {"irecv past 2^16", "irecv, sizes", step_capacity, NEW, .argument = POWER(16)},
    {"irecv past 2^24", "irecv, sizes", step_capacity, NEW, .argument = POWER(24)},
    {"irecv below 2^31", "irecv, sizes", step_capacity, EFFECT | ROW_EXCUSED,
     .argument = POWER(31) - SCRIPT_SHORT},
    {"irecv past 2^31", "irecv, sizes", step_capacity, EFFECT | ROW_EXCUSED, 9,
     .argument = POWER(31)},
    {"irecv past 2^32", "irecv, sizes", step_capacity, ROW_EXCUSED, 9, .argument = POWER(32)},
    {"isend around 2^16", "isend, size", step_send_size, NEW, .argument = POWER(16)},
    {"isend around 2^24", "isend, size", step_send_size, NEW, .argument = POWER(24)},
    {"tag", "isend, tag or irecv, tags", step_tag, NEW, 5, .argument = 77},
    {"tag past 2^16", "isend, tag or irecv, tags", step_tag, NEW, 5, .argument = POWER(16) + 5},
    {"full group", "irecv, n or an array", step_full_group, NEW, 5, .argument = 1},
    {"tags 2^8 apart", "isend, tag or irecv, tags", step_full_group, NEW, 5, .argument = POWER(8)},
    {"tags 2^16 apart", "isend, tag or irecv, tags", step_full_group, NEW, 5,
     .argument = POWER(16)},
    {"tags 2^24 apart", "isend, tag or irecv, tags", step_full_group, NEW, 5,
     .argument = POWER(24)},
    {"irecv with request 1", "irecv, request", step_hint, EFFECT, .changes_at = 9},
    {"getDeviceMr gives", "getDeviceMr", step_optional_calls, NEW | ROW_EXCUSED, 7},
    {"irecvConsumed gives", "irecvConsumed", NULL, NEW | ROW_EXCUSED, 7},
    {"setNetAttr gives", "setNetAttr", NULL, NEW, 11},

    {"regMr registers", "regMr, data, size or type", step_register_host, EFFECT | ROW_NEW_BLOCK,
     .argument = 3 * SCRIPT_PAGE},
    {"deregMr closes", "deregMr, mhandle", .flags = EFFECT},
    {"regMr past 2^16", "regMr, size", step_register_host, NEW, .argument = POWER(16)},
    {"regMr past 2^24", "regMr, size", step_register_host, NEW, .argument = POWER(24)},
    {"regMr below 2^31", "regMr, size", step_register_host, EFFECT,
     .argument = POWER(31) - 4 * SCRIPT_PAGE},
    {"regMr past 2^31", "regMr, size", step_register_host, 0, 8, .argument = POWER(31)},
    {"regMr past 2^32", "regMr, size", step_register_host, 0, 8, .argument = POWER(32)},
    {"regMr of GPU memory", "regMr, type", step_register_gpu, NEW | HOST},
    {"DMA-BUF registers", "regMrDmaBuf, data, size, type or fd", step_register_dmabuf, NEW | HOST,
     6, .argument = POWER(24)},
    {"DMA-BUF past 2^32", "regMrDmaBuf, size", step_register_dmabuf, EFFECT, 6,
     .argument = POWER(32)},
    {"DMA-BUF offset", "regMrDmaBuf, offset", step_dmabuf_offset, EFFECT | ROW_EXCUSED, 6,
     .argument = POWER(24) + 7 * SCRIPT_PAGE},
    {"DMA-BUF offset past 2^32", "regMrDmaBuf, offset", step_dmabuf_offset, EFFECT | ROW_EXCUSED, 6,
     .argument = POWER(32) + 9 * SCRIPT_PAGE},
    {"flush of host memory", "iflush", step_flush_host},
    {"flush", "iflush", step_flush, NEW | HOST, .argument = 5000},
    {"flush of nothing", "iflush, sizes", step_flush, EFFECT, .argument = 0},
    {"flush of 2^16", "iflush, sizes", step_flush, EFFECT, .argument = POWER(16)},
    {"flush of 2^24", "iflush, sizes", step_flush, EFFECT, .argument = POWER(24)},
    {"flush of each in a group", "iflush, n or an array", step_flush_group, EFFECT, 5},

    {"NICs that receive", "listen, dev", step_each_device, NEW | FIELD | ROW_NEW_BLOCK},
    {"NICs that send", "connect, dev", .flags = NEW | FIELD},
    {"NICs of unlike devices", "listen or connect, dev", step_crossed_devices, EFFECT},
    {"closeListen frees", "closeListen, listenComm", step_cycles, EFFECT},
    {"closeSend frees", "closeSend, sendComm", .flags = EFFECT},
    {"closeRecv frees", "closeRecv, recvComm", .flags = EFFECT},
    {"deregMr frees", "deregMr, mhandle", .flags = EFFECT},
    {"cycles leave open", "deregMr or a close", .flags = EFFECT},
    {"deregMr and close", "deregMr or a close", step_end},
    {"finalize", "finalize", .since = 11},
    {"finalize leaves open", "finalize, ctx", NULL, EFFECT, 11},
    {"accept with no peer", "accept", step_accept_alone, STEP_ALONE, 5},
    {"merged device", "makeVDevice, props", step_virtual_device, EFFECT | STEP_ALONE, 9},
    {"contexts", "listen, connect or finalize, ctx", step_contexts, NEW | STEP_ALONE, 11},

    {"isend below 2^31", "isend, size", step_huge_send, TROUBLE | ROW_NEW_BLOCK,
     .argument = INT_MAX},
    {"isend past 2^31", "isend, size", step_huge_send, TROUBLE, 9,
     .argument = POWER(31) + SCRIPT_SHORT},
    {"isend past 2^32", "isend, size", step_huge_send, TROUBLE, 9,
     .argument = POWER(32) + SCRIPT_SHORT},
    {"send beyond its receive", "irecv, sizes", step_oversized_send, TROUBLE},
    {"init that fails", "init, its result", step_failed_init, TROUBLE | STEP_BEFORE_INIT},
    {"unknown device", "getProperties, its result", step_unknown_device, TROUBLE},
    {"listen that fails", "listen, its result", step_failed_listen, TROUBLE},
    {"connect that fails", "connect, its result", step_failed_set_up, TROUBLE, 5},
    {"accept that fails", "accept, its result", step_failed_set_up, TROUBLE, 5, .argument = 1},
    {"regMr that fails", "regMr, its result", step_failed_registration, TROUBLE},
    {"DMA-BUF that fails", "regMrDmaBuf, its result", NULL, TROUBLE, 6},
    {"isend that fails", "isend or test, its result", step_failed_post, TROUBLE},
    {"irecv that fails", "irecv or test, its result", step_failed_post, TROUBLE, .argument = 1},
    {"test that fails", "test, its result", step_failed_completion, TROUBLE},
    {"iflush that fails", "iflush, its result", step_failed_flush, TROUBLE},
    {0},
};

const struct abi_row *abi_row_find(const char *id)
{
    const char *suffix = strstr(id, DEVICE_SUFFIX);
    size_t length = suffix ? (size_t)(suffix - id) : strlen(id);
    for (const struct abi_row *row = abi_rows; row->id; row++)
        if (strncmp(row->id, id, length) == 0 && !row->id[length])
            return row;
    return NULL;
}

struct phrase abi_row_id(const struct abi_row *row, int device)
{
    return device ? phrase("%s" DEVICE_SUFFIX "%d", row->id, device) : phrase("%s", row->id);
}

bool abi_row_applies(const struct abi_row *row, int version, bool simulated)
{
    return row->since <= version && (simulated || !(row->flags & ROW_SIMULATED));
}
