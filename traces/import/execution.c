/* The nodes of PyTorch's execution traces, which Chakra starts from. They have no times.
 *
 * A record_param_comms node's inputs have grown with each release, around one fixed point:
 * [tensors,] seq, group, rank, NAME, in splits, out splits [, first rank, stride] [, size] */
#include "traces/import/sighting.h"

#include "traces/text/json.h"

#include <string.h>

enum {
    TENSOR_FIELDS = 6, /* id, storage, offset, elements, element size, device */
    ELEMENTS = 3,
    ELEMENT_SIZE = 4
};

/* Schema 1.0.1 has "inputs" and "input_types"; later ones have both within "inputs". */
static const struct value *part_of(const struct value *node, const char *side, const char *part,
                                   const char *old_name)
{
    const struct value *whole = value_member(node, side);
    return whole && whole->kind == VALUE_MAP ? value_member(whole, part)
                                             : value_member(node, old_name);
}

/* Of a tensor, or of lists of them. */
static int64_t bytes_in(const struct value *value)
{
    if (value_length(value) == TENSOR_FIELDS && value_text(value_item(value, TENSOR_FIELDS - 1)))
        return size_product(value_count(value_item(value, ELEMENTS)),
                            value_count(value_item(value, ELEMENT_SIZE)));
    int64_t total = value_length(value) ? 0 : TRACE_NONE;
    for (size_t i = 0; total >= 0 && i < value_length(value); i++) {
        int64_t bytes = bytes_in(value_item(value, i));
        total = bytes < 0 || total + bytes > TRACE_MAX_BYTES ? TRACE_NONE : total + bytes;
    }
    return total;
}

static void read_tensors(struct sighting *sighting, const struct value *node)
{
    int64_t in = bytes_in(value_item(part_of(node, "inputs", "values", "inputs"), 0));
    int64_t out = bytes_in(value_item(part_of(node, "outputs", "values", "outputs"), 0));
    const char *types = value_text(value_item(part_of(node, "inputs", "types", "input_types"), 0));
    char name[40];
    sighting->bytes = in > out ? in : out;
    if (types && strstr(types, "Tensor(") &&
        sscanf(strstr(types, "Tensor("), "Tensor(%39[^)]", name) == 1)
        sighting->type = datatype_named(name);
}

static void read_description(struct profile *profile, const struct value *node, int64_t id)
{
    const struct value *inputs = part_of(node, "inputs", "values", "inputs");
    size_t at = 2, count = value_length(inputs);
    while (at < count && !value_text(value_item(inputs, at)))
        at++;
    const char *name = value_text(value_item(inputs, at));
    enum trace_op op = name ? op_within(name, strlen(name)) : TRACE_OP_UNKNOWN;
    if (!op || strcasestr(name, "unique"))
        return;
    struct sighting sighting = sighting_of(DESCRIBED, op, id);
    read_tensors(&sighting, node);
    const struct value *group = value_item(inputs, at - 2);
    const char *group_name = value_text(value_item(group, 0));
    int64_t size = count > at + 3 ? value_count(value_item(inputs, count - 1)) : TRACE_NONE;
    bool has_stride = count > at + 5;
    sighting_set_group(profile, &sighting, group_name, value_text(value_item(group, 1)), size,
                       has_stride ? value_count(value_item(inputs, at + 3)) : TRACE_NONE,
                       has_stride ? value_count(value_item(inputs, at + 4)) : TRACE_NONE);
    /* The rank is the peer's for a send or a receive. */
    int64_t position = value_count(value_item(inputs, at - 1));
    if (op_is_transfer(op) && position < TRACE_MAX_RANKS)
        sighting.peer = position;
    else if (sighting.group >= 0 && profile->rank < 0)
        profile->rank = group_rank(table_value(&profile->roster->groups, sighting.group), position);
    profile_add_call(profile, &sighting);
}

static void read_groups(struct profile *profile, const struct value *node)
{
    const struct value *text = value_item(part_of(node, "inputs", "values", "inputs"), 0);
    if (!value_text(text))
        return;
    struct json_reader *reader = json_reader_create();
    profile_read_groups(profile,
                        json_read_line(reader, text->text, text->count, &(struct error){0}));
    json_reader_destroy(reader);
}

void profile_node(struct profile *profile, const struct value *node)
{
    profile->events++;
    const char *name = value_text(value_member(node, "name")) ?: "";
    int64_t id = value_count(value_member(node, "id"));
    if (strcmp(name, "record_param_comms") == 0) {
        read_description(profile, node, id);
    } else if (strstr(name, "process_group:init")) {
        read_groups(profile, node);
    } else if (strncmp(name, "nccl:", 5) == 0 && op_within(name, strlen(name))) {
        struct sighting sighting = sighting_of(ANNOTATION, op_within(name, strlen(name)), id);
        read_tensors(&sighting, node);
        sighting.peer = pytorch_peer(name);
        profile_add_call(profile, &sighting);
    }
}
