#include "traces/format/trace.h"

#include "traces/format/fields.h"
#include "traces/text/json.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED_NAME "\"" TRACE_FORMAT_NAME "\""

enum {
    HEADER_BYTES =
        1024 /* how far to look for the name, to tell a damaged trace from another file */
};

struct trace_reader {
    struct input input;
    struct json_reader *json;
    struct trace_header header;
    struct arena texts, lists; /* of the header; of the current event */
    VECTOR(int32_t) comm_sizes;
    VECTOR(int64_t) listed_on;    /* for each rank, the last line that listed it as a member */
    uint64_t needed[TRACE_TYPES]; /* a bit for each field */
};

/* NULL on bad input, and at the end with an empty error. */
static const struct value *next_object(struct trace_reader *reader, struct error *error)
{
    size_t length;
    const char *line;
    do
        line = input_line(&reader->input, &length);
    while (line && *line != '{' && strspn(line, " \t") == length);
    *error->text = '\0';
    if (reader->input.fault)
        error_set(error, "%s", reader->input.fault);
    else if (!line && reader->input.cut)
        error_set(error, "the gzip data is cut short");
    else if (reader->input.too_long)
        error_set(error, "the line is longer than %d MiB", INPUT_MAX_LINE >> 20);
    if (!line || *error->text)
        return NULL;
    const struct value *object = json_read_line(reader->json, line, length, error);
    if (!object || object->kind == VALUE_MAP)
        return object;
    error_set(error, "a line must hold one JSON object");
    return NULL;
}

static const char *header_text(struct trace_reader *reader, const struct value *value)
{
    return value_text(value) ? arena_text(&reader->texts, value->text, value->count) : NULL;
}

static bool read_header(struct trace_reader *reader, struct error *error)
{
    size_t length;
    const char *start = input_peek(&reader->input, HEADER_BYTES, &length);
    bool meant = memmem(start, length < HEADER_BYTES ? length : HEADER_BYTES, QUOTED_NAME,
                        strlen(QUOTED_NAME));
    const struct value *object = next_object(reader, error);
    const char *format = value_text(value_member(object, "format"));
    if (!object && meant && !reader->input.fault)
        return error_set(error, "the header, which must be the first line, is damaged: %s",
                         error->text);
    if (reader->input.fault)
        return false;
    if (!reader->input.line)
        return error_set(error, "the file is empty");
    if (!format || strcmp(format, TRACE_FORMAT_NAME) != 0)
        return error_set(error, "not a Railyard trace: it has no header. "
                                "`railyard import` converts other tools' files");
    int64_t version = value_count(value_member(object, "version"));
    if (version < 1)
        return error_set(error, "the header has no version");
    if (version > TRACE_VERSION)
        return error_set(error, "trace version %lld is too new: this Railyard reads up to %d",
                         (long long)version, TRACE_VERSION);
    reader->header.ranks = value_count(value_member(object, "ranks"));
    if (reader->header.ranks < 1 || reader->header.ranks > TRACE_MAX_RANKS)
        return error_set(error, "the header's \"ranks\" must be from 1 to %d", TRACE_MAX_RANKS);
    const char *source = header_text(reader, value_member(object, "source"));
    reader->header.source = source ? source : "unknown";
    reader->header.note = header_text(reader, value_member(object, "note"));
    return true;
}

struct trace_reader *trace_reader_adopt(struct input *input, struct error *error)
{
    struct trace_reader *reader = must_have(calloc(1, sizeof *reader));
    reader->input = *input;
    *input = (struct input){0};
    reader->json = json_reader_create();
    for (int type = 0; type < TRACE_TYPES; type++)
        for (const struct field *field = trace_fields; field->name; field++)
            reader->needed[type] |= (uint64_t)(field->needed_by >> type & 1)
                                    << (field - trace_fields);
    if (read_header(reader, error))
        return reader;
    input_fail(&reader->input, error, "%s", error->text);
    trace_reader_close(reader);
    return NULL;
}

struct trace_reader *trace_reader_open(const char *path, struct error *error)
{
    struct input input;
    return input_open(&input, path, error) ? trace_reader_adopt(&input, error) : NULL;
}

static bool read_number(const struct field *field, const struct value *value, int64_t most,
                        int64_t *number, struct error *error)
{
    /* Tools that keep numbers as doubles write large ones with an exponent. */
    *number = value->kind == VALUE_INTEGER || value->kind == VALUE_REAL ? value_count(value) : -1;
    if (*number >= 0 && *number <= most &&
        (value->kind == VALUE_INTEGER || value->real == (double)*number))
        return true;
    return error_set(error, "\"%s\" must be a whole number from 0 to %lld", field->name,
                     (long long)most);
}

static bool read_list(struct trace_reader *reader, const struct field *field,
                      const struct value *value, struct trace_list *list, struct error *error)
{
    if (value->kind != VALUE_LIST)
        return error_set(error, "\"%s\" must be a list", field->name);
    int64_t *items = arena_take(&reader->lists, value->count * sizeof *items);
    *list = (struct trace_list){items, value->count};
    for (size_t i = 0; i < value->count; i++)
        if (!read_number(field, &value->items[i], INT64_MAX, &items[i], error))
            return false;
    return true;
}

static bool read_text(const struct field *field, const struct value *value,
                      struct trace_event *event, struct error *error)
{
    if (value->kind != VALUE_TEXT)
        return error_set(error, "\"%s\" must be a string", field->name);
    bool known = true;
    if (field->kind == FIELD_TYPE)
        known = (event->type = trace_type_named(value->text, value->count)) != TRACE_TYPES;
    else if (field->kind == FIELD_OP)
        known = (event->op = trace_op_named(value->text, value->count)) != TRACE_OPS;
    else if (field->kind == FIELD_STATE)
        known = (event->state = trace_state_named(value->text, value->count)) != TRACE_STATES;
    else
        *(const char **)((char *)event + field->offset) = value->text;
    return known || error_set(error, "unknown %s \"%.40s\"", field->name, value->text);
}

static bool read_field(struct trace_reader *reader, const struct field *field,
                       const struct value *value, struct trace_event *event, struct error *error)
{
    void *target = (char *)event + field->offset;
    if (field->kind == FIELD_NUMBER)
        return read_number(field, value, field->most, target, error);
    if (field->kind == FIELD_RANK)
        return read_number(field, value, reader->header.ranks - 1, target, error);
    if (field->kind == FIELD_LIST)
        return read_list(reader, field, value, target, error);
    return read_text(field, value, event, error);
}

static const struct field *field_from(const struct field *field, const struct value *key)
{
    for (; field->name; field++)
        if (field->length == key->count && *field->name == *key->text &&
            memcmp(field->name, key->text, key->count) == 0)
            return field;
    return NULL;
}

static bool read_fields(struct trace_reader *reader, const struct value *object,
                        struct trace_event *event, struct error *error)
{
    *event = trace_event_of(TRACE_TYPES);
    arena_reset(&reader->lists);
    uint64_t given = 0;
    const struct field *likely = trace_fields;
    for (const struct value *key = object->items; key < object->items + object->count; key += 2) {
        const struct field *field = field_from(likely, key);
        field = field ? field : field_from(trace_fields, key);
        if (!field || key[1].kind == VALUE_NULL)
            continue;
        if (!read_field(reader, field, key + 1, event, error))
            return false;
        given |= UINT64_C(1) << (field - trace_fields);
        likely = field + 1;
    }
    if (event->type == TRACE_TYPES)
        return error_set(error, value_member(object, "format")
                                    ? "a second header: traces cannot be joined end to end"
                                    : "the line has no \"type\"");
    uint64_t missing = reader->needed[event->type] & ~given;
    return !missing || error_set(error, "a %s needs \"%s\"", trace_type_name(event->type),
                                 trace_fields[__builtin_ctzll(missing)].name);
}

static bool check_members(struct trace_reader *reader, const struct trace_list *members,
                          int64_t size, int64_t bound, struct error *error)
{
    if ((int64_t)members->count != size)
        return error_set(error, "%zu members are listed for a comm of %lld", members->count,
                         (long long)size);
    for (size_t i = 0; i < members->count; i++) {
        long long member = members->items[i];
        if (member >= bound)
            return error_set(error, "member %lld is not below %lld", member, (long long)bound);
        int64_t *line = vector_at(&reader->listed_on, member);
        if (*line == reader->input.line)
            return error_set(error, "member %lld is listed twice", member);
        *line = reader->input.line;
    }
    return true;
}

static bool check_comm(struct trace_reader *reader, const struct trace_event *event,
                       struct error *error)
{
    if (event->comm == TRACE_NONE)
        return true;
    int32_t *size = vector_at(&reader->comm_sizes, event->comm);
    if (event->type != TRACE_COMM && !*size)
        return error_set(error, "comm %lld is not declared", (long long)event->comm);
    if (event->type == TRACE_RING)
        return check_members(reader, &event->members, *size, *size, error);
    if (event->type != TRACE_COMM)
        return true;
    if (*size)
        return error_set(error, "comm %lld is declared twice", (long long)event->comm);
    if (event->size < 1 || event->size > reader->header.ranks)
        return error_set(error, "a comm's size must be from 1 to the trace's %lld ranks",
                         (long long)reader->header.ranks);
    *size = event->size;
    return !event->members.items ||
           check_members(reader, &event->members, *size, reader->header.ranks, error);
}

static bool check_meaning(const struct trace_event *event, struct error *error)
{
    bool transfer = event->op == TRACE_SEND || event->op == TRACE_RECV;
    if ((event->type == TRACE_CONNECTION && !transfer) ||
        (event->type == TRACE_COLLECTIVE && event->op > TRACE_RECV) ||
        (event->type == TRACE_CALL && event->op < TRACE_BARRIER))
        return error_set(error, "a %s cannot have the op %s", trace_type_name(event->type),
                         trace_op_name(event->op));
    for (size_t i = 0; i < event->after.count; i++)
        if (event->after.items[i] >= event->id)
            return error_set(error, "\"after\" names call %lld, which is not an earlier one",
                             (long long)event->after.items[i]);
    return true;
}

int trace_reader_next(struct trace_reader *reader, struct trace_event *event, struct error *error)
{
    const struct value *object = next_object(reader, error);
    if (!object && !*error->text)
        return 0;
    if (object && read_fields(reader, object, event, error) && check_comm(reader, event, error) &&
        check_meaning(event, error))
        return 1;
    input_fail(&reader->input, error, "%s", error->text);
    return -1;
}

const struct trace_header *trace_reader_header(const struct trace_reader *reader)
{
    return &reader->header;
}

int64_t trace_reader_line(const struct trace_reader *reader)
{
    return reader->input.line;
}

void trace_reader_close(struct trace_reader *reader)
{
    if (!reader)
        return;
    input_close(&reader->input);
    json_reader_destroy(reader->json);
    arena_free(&reader->texts);
    arena_free(&reader->lists);
    free(reader->comm_sizes.items);
    free(reader->listed_on.items);
    free(reader);
}
