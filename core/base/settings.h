/* Every RAILYARD_* variable of the transport. */
#ifndef RAILYARD_CORE_BASE_SETTINGS_H
#define RAILYARD_CORE_BASE_SETTINGS_H

#include "core/base/cause.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    RAILS_MAX = 4,
    SETTING_TEXT_SIZE = 512,
    SETTING_UNSET = 1 << 30,
};

/* An empty text or 0 rails means "choose". */
struct settings {
    char transport[SETTING_TEXT_SIZE];
    char provider[SETTING_TEXT_SIZE];
    char interfaces[SETTING_TEXT_SIZE];
    unsigned rails;
    unsigned workers; /* or SETTING_UNSET */
    unsigned gpu_direct;
    unsigned gin;
    unsigned direct_access;
    unsigned rail_timeout_ms;
    unsigned peer_timeout_ms;
    unsigned connect_timeout_ms;
    unsigned linger_ms;
    unsigned mesh_ranks;
    unsigned verbose;
    bool has_windows; /* no variable: a client that has them says so */
};

struct setting {
    const char *name;
    const char *help;
    size_t offset; /* in struct settings */
    enum {
        SETTING_TEXT,
        SETTING_NUMBER
    } kind;
    unsigned initial, least, most;
};

/* Ends with an entry that has no name. */
extern const struct setting settings_table[];

int settings_read(struct settings *settings, struct cause *cause);

#endif
