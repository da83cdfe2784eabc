#include "traces/text/value.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const struct value *value_member(const struct value *map, const char *key)
{
    if (!map || map->kind != VALUE_MAP)
        return NULL;
    size_t length = strlen(key);
    for (const struct value *at = map->items; at < map->items + map->count; at += 2)
        if (at->count == length && at->kind == VALUE_TEXT && memcmp(at->text, key, length) == 0)
            return at + 1;
    return NULL;
}

size_t value_length(const struct value *list)
{
    return list && list->kind == VALUE_LIST ? list->count : 0;
}

const struct value *value_item(const struct value *list, size_t index)
{
    return index < value_length(list) ? &list->items[index] : NULL;
}

const char *value_text(const struct value *value)
{
    return value && value->kind == VALUE_TEXT ? value->text : NULL;
}

static int64_t rounded(double real)
{
    return real >= 0 && real < 0x1p63 ? (int64_t)(real + 0.5) : -1;
}

int64_t value_count(const struct value *value)
{
    if (!value)
        return -1;
    if (value->kind == VALUE_INTEGER || value->kind == VALUE_BOOLEAN)
        return value->integer < 0 ? -1 : value->integer;
    if (value->kind == VALUE_REAL)
        return rounded(value->real);
    if (value->kind != VALUE_TEXT)
        return -1;
    char *end;
    errno = 0;
    int64_t count = strtoll(value->text, &end, 10);
    return errno || *end || end == value->text || count < 0 ? -1 : count;
}

int64_t value_thousandfold(const struct value *value)
{
    if (value && value->kind == VALUE_REAL)
        return rounded(value->real * 1000);
    if (value && value->kind == VALUE_TEXT && strchr(value->text, '.'))
        return rounded(strtod(value->text, NULL) * 1000);
    int64_t count = value_count(value);
    return count < 0 || count > INT64_MAX / 1000 ? -1 : count * 1000;
}
