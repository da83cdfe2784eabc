#include "traces/import/pytorch.h"

#include "traces/import/names.h"

#include <string.h>

enum {
    MAX_DIMENSIONS = 64,
    MAX_TENSORS = 1 << 16
};

struct group *pytorch_group(struct roster *roster, const char *name, const char *description)
{
    struct group *group = roster_group(roster, name, strlen(name));
    group->is_subgroup = strcmp(name, "0") != 0;
    if (description && *description && strcmp(description, "undefined") != 0) {
        char title[256];
        snprintf(title, sizeof title, "%s (%s)", name, description);
        if (!group->name || strcmp(group->name, name) == 0)
            group->name = roster_text(roster, title);
    } else if (!group->name) {
        group->name = roster_text(roster, name);
    }
    return group;
}

bool pytorch_set_ranks(struct group *group, const struct value *ranks)
{
    if (group->ranks.count)
        return true;
    for (size_t i = 0; i < value_length(ranks); i++)
        *vector_push(&group->ranks) = value_count(value_item(ranks, i));
    return group->ranks.count || group_set_ranks(group, value_text(ranks));
}

int64_t pytorch_tensor_bytes(const struct value *shapes, const struct value *types)
{
    if (!shapes || value_length(shapes) > MAX_TENSORS)
        return TRACE_NONE;
    int64_t total = 0;
    for (size_t i = 0; i < value_length(shapes); i++) {
        const struct value *shape = value_item(shapes, i);
        const struct value *name = value_item(types, i < value_length(types) ? i : 0);
        const struct datatype *type = datatype_named(name ? value_text(name) : "float");
        int64_t bytes = type ? type->size : TRACE_NONE;
        for (size_t j = 0; j < value_length(shape) && j < MAX_DIMENSIONS; j++)
            bytes = size_product(bytes, value_count(value_item(shape, j)));
        if (bytes < 0 || (total += bytes) > TRACE_MAX_BYTES)
            return TRACE_NONE;
    }
    return total;
}

int32_t pytorch_peer(const char *name)
{
    int64_t peer = number_after(name, strstr(name, "->") ? "->" : "<-");
    return peer < TRACE_MAX_RANKS ? peer : TRACE_NONE;
}

const char *pytorch_host(struct roster *roster, const struct value *document)
{
    const struct value *host = value_member(document, "host_name");
    return roster_text(roster, value_text(host ? host : value_member(document, "hostname")));
}
