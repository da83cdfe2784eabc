#include "core/base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(field) offsetof(struct settings, field), SETTING_TEXT, 0, 0, 0
#define NUMBER(field, initial, least, most)                                                        \
    offsetof(struct settings, field), SETTING_NUMBER, initial, least, most

enum {
    DAY_MS = 24 * 60 * 60 * 1000
};

const struct setting settings_table[] = {
    {"RAILYARD_TRANSPORT", "rdma or sendrecv; by default rdma where the provider allows it",
     TEXT(transport)},
    {"RAILYARD_PROVIDER",
     "efa-direct, efa, cxi, tcp, sockets or another libfabric provider; by default the first of "
     "those five that is present",
     TEXT(provider)},
    {"RAILYARD_INTERFACES",
     "interfaces or NICs to use, separated by commas; by default all NICs, or for tcp and sockets "
     "what NCCL_SOCKET_IFNAME selects",
     TEXT(interfaces)},
    {"RAILYARD_RAILS", "rails for each device; 0 takes the NICs nearest each GPU, or 2 on tcp",
     NUMBER(rails, 0, 0, RAILS_MAX)},
    {"RAILYARD_WORKERS",
     "threads of each device that copy bulk data on tcp; by default two for each rail, where "
     "processors are spare",
     NUMBER(workers, SETTING_UNSET, 0, 2 * RAILS_MAX)},
    {"RAILYARD_GPU_DIRECT", "0 keeps the NICs out of GPU memory even where they can reach it",
     NUMBER(gpu_direct, 1, 0, 1)},
    {"RAILYARD_GIN", "0 offers NCCL no GIN or RMA, which its device API and windows need",
     NUMBER(gin, 1, 0, 1)},
    {"RAILYARD_DIRECT_ACCESS",
     "0 has the target's processor apply puts and gets even where its NICs could",
     NUMBER(direct_access, 1, 0, 1)},
    {"RAILYARD_RAIL_TIMEOUT_MS", "give up a rail that is silent this long while another answers",
     NUMBER(rail_timeout_ms, 1000, 400, DAY_MS)},
    {"RAILYARD_PEER_TIMEOUT_MS", "give up a peer that is silent this long; 0 waits for ever",
     NUMBER(peer_timeout_ms, 0, 0, DAY_MS)},
    {"RAILYARD_CONNECT_TIMEOUT_MS",
     "give up a peer that could never be reached after this long; 0 waits for ever",
     NUMBER(connect_timeout_ms, 20000, 0, DAY_MS)},
    {"RAILYARD_LINGER_MS", "at shutdown, wait this long without progress for peers to confirm",
     NUMBER(linger_ms, 5000, 0, DAY_MS)},
    {"RAILYARD_MESH_RANKS",
     "a native job of up to so many ranks connects all at the start, and a larger one on first use",
     NUMBER(mesh_ranks, 16, 1, 1 << 20)},
    {"RAILYARD_VERBOSE", "1 makes the native API log its choices; the plugin follows NCCL_DEBUG",
     NUMBER(verbose, 0, 0, 1)},
    {0},
};

static int parse_number(const struct setting *setting, const char *text, unsigned *number,
                        struct cause *cause)
{
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < setting->least || value > setting->most)
        return cause_set(cause, -EINVAL, "%s is '%.40s', not a whole number from %u to %u",
                         setting->name, text, setting->least, setting->most);
    *number = (unsigned)value;
    return 0;
}

static int read_setting(const struct setting *setting, void *field, struct cause *cause)
{
    const char *value = getenv(setting->name);
    if (!value)
        value = "";
    while (isspace((unsigned char)*value))
        value++;
    size_t length = strlen(value);
    while (length > 0 && isspace((unsigned char)value[length - 1]))
        length--;
    if (length >= SETTING_TEXT_SIZE)
        return cause_set(cause, -EINVAL, "%s is longer than %d characters", setting->name,
                         SETTING_TEXT_SIZE - 1);

    char text[SETTING_TEXT_SIZE] = "";
    snprintf(text, sizeof text, "%.*s", (int)length, value);
    if (setting->kind == SETTING_TEXT) {
        memcpy(field, text, sizeof text);
        return 0;
    }
    *(unsigned *)field = setting->initial;
    return length ? parse_number(setting, text, field, cause) : 0;
}

int settings_read(struct settings *settings, struct cause *cause)
{
    settings->has_windows = false;
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        int error = read_setting(setting, (char *)settings + setting->offset, cause);
        if (error)
            return error;
    }
    return 0;
}
