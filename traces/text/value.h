/* Data read from JSON or a pickle. Values live in an arena. Every function takes NULL. */
#ifndef RAILYARD_TRACES_TEXT_VALUE_H
#define RAILYARD_TRACES_TEXT_VALUE_H

#include "traces/text/table.h"

enum value_kind {
    VALUE_NULL,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_MAP
};

struct value {
    enum value_kind kind;
    uint32_t count; /* bytes of a text; items of a list; keys and values, in turn, of a map */
    union {
        int64_t integer;
        double real;
        const char *text;
        struct value *items;
    };
};

const struct value *value_member(const struct value *map, const char *key);
size_t value_length(const struct value *list);
const struct value *value_item(const struct value *list, size_t index);
/* NULL if it is no text. */
const char *value_text(const struct value *value);
/* A number that is not negative, also from a text of digits; else -1. */
int64_t value_count(const struct value *value);
/* Such a number, whole or not, times 1000: for changing to a finer unit of time. */
int64_t value_thousandfold(const struct value *value);

#endif
