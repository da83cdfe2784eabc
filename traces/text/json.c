#include "traces/text/json.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <yajl/yajl_parse.h>

enum {
    MAX_DEPTH = 64,
    MAX_HELD = 256 << 20, /* bytes of one record, or of all that is no record */
    MAX_TOKEN = 64 << 20, /* bytes of one string or number */
    MAX_EXACT_DIGITS = 19
};

#define TOO_LONG "one string takes more than 64 MiB"

struct json_reader {
    yajl_handle parser;
    const struct json_records *records;
    const char *list;    /* the list of records that is open */
    size_t record_depth; /* the depth inside it, or 0 */
    struct arena arenas[2];
    size_t held[2]; /* both: outside and inside a record */
    VECTOR(struct value) stack;
    size_t starts[MAX_DEPTH], depth;
    size_t stalled; /* bytes fed since a piece of input last gave a value */
    const char *refusal;
};

static bool in_record(const struct json_reader *reader)
{
    return reader->record_depth != 0;
}

static int push(struct json_reader *reader, struct value value)
{
    reader->stalled = 0;
    if (in_record(reader) && reader->depth == reader->record_depth) {
        bool taken = reader->records->take(reader->records->context, reader->list, &value);
        arena_reset(&reader->arenas[1]);
        reader->held[1] = 0;
        return taken;
    }
    if ((reader->held[in_record(reader)] += 2 * sizeof value) > MAX_HELD) {
        reader->refusal = "one value takes more than 256 MiB";
        return false;
    }
    if (reader->stack.count == reader->stack.capacity)
        *vector_push(&reader->stack) = value;
    else
        reader->stack.items[reader->stack.count++] = value;
    return true;
}

static int on_null(void *reader)
{
    return push(reader, (struct value){VALUE_NULL});
}

static int on_boolean(void *reader, int truth)
{
    return push(reader, (struct value){VALUE_BOOLEAN, .integer = truth});
}

static int on_number(void *context, const char *digits, size_t length)
{
    struct json_reader *reader = context;
    size_t at = *digits == '-';
    uint64_t whole = 0;
    while (at < length && digits[at] >= '0' && digits[at] <= '9')
        whole = whole * 10 + (digits[at++] - '0');
    if (at == length && length <= MAX_EXACT_DIGITS && whole <= INT64_MAX)
        return push(reader, (struct value){VALUE_INTEGER,
                                           .integer = (int64_t)whole * (*digits == '-' ? -1 : 1)});
    reader->held[in_record(reader)] += length;
    double real = strtod(arena_text(&reader->arenas[in_record(reader)], digits, length), NULL);
    return push(reader, (struct value){VALUE_REAL, .real = real});
}

static int on_text(void *context, const unsigned char *text, size_t length)
{
    struct json_reader *reader = context;
    if (length > MAX_TOKEN) {
        reader->refusal = TOO_LONG;
        return false;
    }
    reader->held[in_record(reader)] += length;
    char *copy = arena_text(&reader->arenas[in_record(reader)], (const char *)text, length);
    return push(reader, (struct value){VALUE_TEXT, length, .text = copy});
}

static int on_map(void *context)
{
    struct json_reader *reader = context;
    if (reader->depth == MAX_DEPTH) {
        reader->refusal = "values are nested more than 64 deep";
        return false;
    }
    reader->starts[reader->depth++] = reader->stack.count;
    return true;
}

static const char *records_starting(const struct json_reader *reader)
{
    if (!reader->records || in_record(reader) || reader->depth > 1)
        return NULL;
    if (reader->depth == 0)
        return "";
    const char *key = reader->stack.items[reader->stack.count - 1].text;
    for (const char *const *list = reader->records->lists; *list; list++)
        if (strcmp(*list, key) == 0)
            return *list;
    return NULL;
}

static int on_list(void *context)
{
    struct json_reader *reader = context;
    const char *list = records_starting(reader);
    if (list) {
        reader->list = list;
        reader->record_depth = reader->depth + 1;
    }
    return on_map(reader);
}

static int close_container(struct json_reader *reader, enum value_kind kind)
{
    if (reader->depth == reader->record_depth)
        reader->record_depth = 0;
    size_t start = reader->starts[--reader->depth], count = reader->stack.count - start;
    struct value *items = arena_take(&reader->arenas[in_record(reader)], count * sizeof *items);
    if (count)
        memcpy(items, reader->stack.items + start, count * sizeof *items);
    reader->stack.count = start;
    return push(reader, (struct value){kind, count, .items = items});
}

static int on_map_end(void *reader)
{
    return close_container(reader, VALUE_MAP);
}

static int on_list_end(void *reader)
{
    return close_container(reader, VALUE_LIST);
}

struct json_reader *json_reader_create(void)
{
    static const yajl_callbacks callbacks = {
        on_null, on_boolean, NULL,       NULL,    on_number,   on_text,
        on_map,  on_text,    on_map_end, on_list, on_list_end,
    };
    struct json_reader *reader = must_have(calloc(1, sizeof *reader));
    reader->parser = must_have(yajl_alloc(&callbacks, NULL, reader));
    yajl_config(reader->parser, yajl_dont_validate_strings, 1);
    yajl_config(reader->parser, yajl_allow_multiple_values, 1);
    return reader;
}

void json_reader_destroy(struct json_reader *reader)
{
    yajl_free(reader->parser);
    arena_free(&reader->arenas[0]);
    arena_free(&reader->arenas[1]);
    free(reader->stack.items);
    free(reader);
}

/* A reader of records that stops the parser has set the error itself. */
static bool feed(struct json_reader *reader, const char *text, size_t length, struct error *error)
{
    yajl_status status = yajl_parse(reader->parser, (const unsigned char *)text, length);
    if (status == yajl_status_error) {
        unsigned char *cause = yajl_get_error(reader->parser, 0, NULL, 0);
        error_set(error, "bad JSON: %.*s", (int)strcspn((char *)cause, "\n"), cause);
        yajl_free_error(reader->parser, cause);
    } else if (reader->refusal) {
        error_set(error, "%s", reader->refusal);
    }
    return status == yajl_status_ok;
}

const struct value *json_read_line(struct json_reader *reader, const char *line, size_t length,
                                   struct error *error)
{
    arena_reset(&reader->arenas[0]);
    reader->stack.count = reader->held[0] = 0;
    if (!feed(reader, line, length, error))
        return NULL;
    if (reader->depth == 0 && reader->stack.count == 1)
        return reader->stack.items;
    error_set(error, reader->depth ? "the line is cut short" : "a line must hold one JSON object");
    return NULL;
}

/* Closes the outermost container of a file that ends early, dropping its unfinished member. */
static void close_early(struct json_reader *reader)
{
    bool listing = in_record(reader), bare_list = reader->record_depth == 1;
    if (reader->depth > 1)
        reader->stack.count = reader->starts[1];
    reader->depth = 1;
    reader->record_depth = 0;
    if (listing && !bare_list)
        push(reader, (struct value){.kind = VALUE_LIST});
    reader->stack.count -= reader->stack.count % 2;
    close_container(reader, bare_list ? VALUE_LIST : VALUE_MAP);
}

/* YAJL scans an unfinished string again with each piece, so the pieces double while one lasts. */
static size_t piece_size(const struct json_reader *reader)
{
    return MIN(reader->stalled, MAX_TOKEN - reader->stalled) + 1;
}

const struct value *json_read_document(struct json_reader *reader, struct input *input,
                                       const struct json_records *records, struct error *error)
{
    reader->records = records;
    input->line++;
    size_t length;
    for (const char *text; text = input_peek(input, piece_size(reader), &length), length;) {
        if (!reader->depth && reader->stack.count && strncmp(text, "```", 3) == 0)
            break; /* it was pasted in Markdown */
        const char *ending = memchr(text, '\n', length);
        length = ending ? (size_t)(ending + 1 - text) : length;
        reader->stalled = ending ? 0 : reader->stalled + length;
        if (!feed(reader, text, length, error) ||
            (reader->stalled > MAX_TOKEN && !error_set(error, TOO_LONG))) {
            input_fail(input, error, "%s", error->text);
            return NULL;
        }
        input_skip(input, length);
        input->line += ending != NULL;
    }
    input->cut = reader->depth > 0;
    if (input->cut)
        close_early(reader);
    if (!input->fault && reader->stack.count == 1)
        return reader->stack.items;
    input_fail(input, error, "%s", input->fault ? input->fault : "expected one JSON document");
    return NULL;
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (!string) {
        char *plain = must_have(strdup(text));
        for (char *at = plain; *at; at++)
            *at = *at & 0x80 ? '?' : *at;
        string = json_string(plain);
        free(plain);
    }
    return string;
}

char *json_quoted(const char *text)
{
    json_t *string = json_text(text);
    char *quoted = must_have(json_dumps(string, JSON_ENCODE_ANY));
    json_decref(string);
    return quoted;
}
