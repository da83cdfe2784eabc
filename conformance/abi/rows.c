#include "conformance/abi/abi.h"

#include <string.h>

const struct abi_row abi_rows[] = {
    {.id = "handle limit", ABI_LAYOUT},
    {.id = "table bytes", ABI_LAYOUT},
    {.id = "properties bytes", ABI_LAYOUT, 3},
    {.id = "message size bits", ABI_LAYOUT},
    {.id = "regMr size bits", ABI_LAYOUT},

    {.id = "plugin name", ABI_DESCRIBE},
    {.id = "init", ABI_DESCRIBE},
    {.id = "required slots", ABI_DESCRIBE},
    {.id = "regMrDmaBuf", ABI_DESCRIBE, 6},
    {.id = "getDeviceMr", ABI_DESCRIBE, 7},
    {.id = "irecvConsumed", ABI_DESCRIBE, 7},
    {.id = "makeVDevice", ABI_DESCRIBE, 9},
    {.id = "setNetAttr", ABI_DESCRIBE, 11},
    {.id = "devices", ABI_DESCRIBE, .of_host = true},
    {.id = "getProperties", ABI_DESCRIBE},
    {.id = "name", ABI_DESCRIBE, 3, .of_host = true},
    {.id = "pciPath", ABI_DESCRIBE, .of_host = true},
    {.id = "guid", ABI_DESCRIBE, 3, .of_host = true},
    {.id = "host memory", ABI_DESCRIBE},
    {.id = "GPU memory", ABI_DESCRIBE, .of_host = true},
    {.id = "DMA-BUF", ABI_DESCRIBE, 6, .of_host = true},
    {.id = "regIsGlobal", ABI_DESCRIBE, 8},
    {.id = "forceFlush", ABI_DESCRIBE, 9},
    {.id = "speed", ABI_DESCRIBE, 3, .of_host = true},
    {.id = "port", ABI_DESCRIBE, 3, .of_host = true},
    {.id = "latency", ABI_DESCRIBE, 5, .of_host = true},
    {.id = "maxComms", ABI_DESCRIBE, 3, .of_host = true},
    {.id = "maxRecvs", ABI_DESCRIBE, 5},
    {.id = "netDeviceType", ABI_DESCRIBE, 7},
    {.id = "netDeviceVersion", ABI_DESCRIBE, 7},
    {.id = "vProps", ABI_DESCRIBE, 9, .of_host = true},
    {.id = "maxP2pBytes", ABI_DESCRIBE, 9},
    {.id = "maxCollBytes", ABI_DESCRIBE, 9},
    {.id = "maxMultiRequestSize", ABI_DESCRIBE, 11},
    {.id = "railId", ABI_DESCRIBE, 12, .of_host = true},
    {.id = "planeId", ABI_DESCRIBE, 12, .of_host = true},
    {.id = "handle bytes written", ABI_DESCRIBE, .changes_at = 5},
    {.id = "closeListen", ABI_DESCRIBE},

    {.id = "accept with no peer", ABI_LONE_ACCEPT, 5},
    {.id = "connect and accept", ABI_TRANSFER},
    {.id = "regMr", ABI_TRANSFER},
    {.id = "short send reports", ABI_TRANSFER},
    {.id = "short receive reports", ABI_TRANSFER},
    {.id = "empty send reports", ABI_TRANSFER},
    {.id = "empty receive reports", ABI_TRANSFER},
    {.id = "1 MiB send reports", ABI_TRANSFER},
    {.id = "1 MiB receive reports", ABI_TRANSFER},
    {.id = "test without sizes", ABI_TRANSFER},
    {.id = "group of two reports", ABI_TRANSFER, 5},
    {.id = "flush of host memory", ABI_TRANSFER},
    {.id = "deregMr and close", ABI_TRANSFER},
    {.id = "finalize", ABI_TRANSFER, 11},

    {.id = "regMr past 2^31", ABI_REGISTER_2G, 8},
    {.id = "regMr past 2^32", ABI_REGISTER_4G, 8},
    {.id = "irecv past 2^32", ABI_RECEIVE_4G, 9},
    {0},
};

const struct abi_row *abi_row_find(const char *id)
{
    for (const struct abi_row *row = abi_rows; row->id; row++)
        if (strcmp(row->id, id) == 0)
            return row;
    return NULL;
}
