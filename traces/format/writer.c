#include "traces/format/trace.h"

#include "common/output.h"
#include "traces/format/fields.h"
#include "traces/text/json.h"
#include "traces/text/spool.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_SIZE = 256 << 10,
    MAX_TEXT = 4096,
    FIELD_ROOM = 6 * MAX_TEXT + 64
};

/* The header counts the ranks, which an importer learns last, so the events wait in a spool. */
struct trace_writer {
    FILE *output, *spool;
    struct table quoted; /* of char *, by text */
    bool has_facts, has_steps;
    void (*take)(void *context, const struct trace_event *event);
    void *context;
    char *at;
    char buffer[BUFFER_SIZE];
};

static void drain(struct trace_writer *writer)
{
    fwrite(writer->buffer, 1, writer->at - writer->buffer, writer->spool);
    writer->at = writer->buffer;
}

static void make_room(struct trace_writer *writer)
{
    if (writer->buffer + BUFFER_SIZE - writer->at < FIELD_ROOM)
        drain(writer);
}

/* printf here would double the time of a large import. */
static void put_number(struct trace_writer *writer, uint64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = '0' + number % 10;
    while (number /= 10);
    writer->at = mempcpy(writer->at, first, digits + sizeof digits - first);
}

static void put_key(struct trace_writer *writer, const struct field *field)
{
    make_room(writer);
    *writer->at++ = field == trace_fields ? '{' : ',';
    *writer->at++ = '"';
    writer->at = stpcpy(mempcpy(writer->at, field->name, field->length), "\":");
}

static void put_name(struct trace_writer *writer, const struct field *field, const char *name)
{
    put_key(writer, field);
    *writer->at++ = '"';
    writer->at = stpcpy(stpcpy(writer->at, name), "\"");
}

static void put_text(struct trace_writer *writer, const struct field *field, const char *text)
{
    size_t length = strnlen(text, MAX_TEXT);
    char **quoted = table_get(&writer->quoted, text, length, NULL);
    if (!*quoted)
        *quoted = json_quoted(table_intern(&writer->quoted, text, length));
    put_key(writer, field);
    writer->at = stpcpy(writer->at, *quoted);
}

static void put_list(struct trace_writer *writer, const struct field *field,
                     const struct trace_list *list)
{
    put_key(writer, field);
    for (size_t i = 0; i < list->count; i++) {
        make_room(writer);
        *writer->at++ = i ? ',' : '[';
        put_number(writer, list->items[i]);
    }
    *writer->at++ = ']';
}

/* A figure past the format's limit is one that the source did not really give. */
static bool is_given(const struct field *field, int64_t number)
{
    return (uint64_t)number <= (uint64_t)(field->most ? field->most : INT64_MAX);
}

static void put_field(struct trace_writer *writer, const struct field *field,
                      const struct trace_event *event)
{
    const void *value = (const char *)event + field->offset;
    switch (field->kind) {
    case FIELD_TYPE:
        put_name(writer, field, trace_type_name(event->type));
        break;
    case FIELD_OP:
        if (event->op || field->needed_by & 1U << event->type)
            put_name(writer, field, trace_op_name(event->op));
        break;
    case FIELD_STATE:
        if (event->state != TRACE_FINISHED)
            put_name(writer, field, trace_state_name(event->state));
        break;
    case FIELD_NUMBER:
    case FIELD_RANK:
        if (is_given(field, *(const int64_t *)value)) {
            put_key(writer, field);
            put_number(writer, *(const int64_t *)value);
        }
        break;
    case FIELD_TEXT:
        if (*(const char *const *)value)
            put_text(writer, field, *(const char *const *)value);
        break;
    case FIELD_LIST:
        if (((const struct trace_list *)value)->count)
            put_list(writer, field, value);
        break;
    }
}

struct trace_writer *trace_writer_open(const char *path, struct error *error)
{
    struct trace_writer *writer = must_have(calloc(1, sizeof *writer));
    writer->quoted = TABLE_OF(char *);
    writer->at = writer->buffer;
    if ((writer->output = output_open(path, error)) && (writer->spool = spool_open(path, error)))
        return writer;
    trace_writer_discard(writer);
    return NULL;
}

struct trace_writer *trace_writer_to(void (*take)(void *context, const struct trace_event *event),
                                     void *context)
{
    struct trace_writer *writer = must_have(calloc(1, sizeof *writer));
    writer->take = take;
    writer->context = context;
    return writer;
}

static void hand_on(struct trace_writer *writer, struct trace_event event)
{
    for (const struct field *field = trace_fields; field->name; field++) {
        int64_t *number = (int64_t *)((char *)&event + field->offset);
        if (field->kind == FIELD_NUMBER && !is_given(field, *number))
            *number = TRACE_NONE;
    }
    writer->take(writer->context, &event);
}

void trace_writer_add(struct trace_writer *writer, const struct trace_event *event)
{
    if (writer->take) {
        hand_on(writer, *event);
        return;
    }
    for (const struct field *field = trace_fields; field->name; field++)
        put_field(writer, field, event);
    writer->at = stpcpy(writer->at, "}\n");
    writer->has_facts |= event->type == TRACE_FACT;
    writer->has_steps |= event->op >= TRACE_CONNECT;
}

static void print_text(FILE *output, const char *key, const char *text)
{
    if (!text)
        return;
    char *quoted = json_quoted(text);
    fprintf(output, ",\"%s\":%s", key, quoted);
    free(quoted);
}

bool trace_writer_commit(struct trace_writer *writer, const struct trace_header *header,
                         struct error *error)
{
    drain(writer);
    bool done = spool_rewind(writer->spool, error);
    if (done) {
        fprintf(writer->output, "{\"format\":\"%s\",\"version\":%d,\"ranks\":%lld",
                TRACE_FORMAT_NAME, writer->has_steps ? 3 : 1 + writer->has_facts,
                (long long)header->ranks);
        print_text(writer->output, "source", header->source);
        print_text(writer->output, "note", header->note);
        fputs("}\n", writer->output);
        for (size_t count; (count = fread(writer->buffer, 1, BUFFER_SIZE, writer->spool));)
            fwrite(writer->buffer, 1, count, writer->output);
        done = !ferror(writer->spool) || error_set(error, "cannot read a temporary file: %m");
    }
    if (done) {
        done = output_commit(writer->output, error);
        writer->output = NULL;
    }
    trace_writer_discard(writer);
    return done;
}

void trace_writer_discard(struct trace_writer *writer)
{
    if (!writer)
        return;
    output_discard(writer->output);
    if (writer->spool)
        fclose(writer->spool);
    for (size_t i = 0; i < table_count(&writer->quoted); i++)
        free(*(char **)table_value(&writer->quoted, i));
    table_free(&writer->quoted);
    free(writer);
}
