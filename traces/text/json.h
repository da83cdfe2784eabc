/* JSON too long to hold, read with YAJL: a line at a time, or a document a record at a time. */
#ifndef RAILYARD_TRACES_TEXT_JSON_H
#define RAILYARD_TRACES_TEXT_JSON_H

#include "traces/text/input.h"
#include "traces/text/value.h"

#include <jansson.h>

struct json_reader;

struct json_reader *json_reader_create(void);
void json_reader_destroy(struct json_reader *reader);

/* The one object or list on a line, which lasts until the next call. After a NULL, which leaves the
 * cause in `error`, the reader is of no further use. */
const struct value *json_read_line(struct json_reader *reader, const char *line, size_t length,
                                   struct error *error);

/* Records are the items of an outermost list, or of the lists with these names in an outermost
 * object. Each is handed over and forgotten. Returning false stops the reading. */
struct json_records {
    const char *const *lists; /* ends with NULL */
    bool (*take)(void *context, const char *list, const struct value *record);
    void *context;
};

/* The document without its records. If the file ends early: the outermost members that were whole,
 * with input->cut set. Keeps input->line up to date. */
const struct value *json_read_document(struct json_reader *reader, struct input *input,
                                       const struct json_records *records, struct error *error);

/* Any bytes as a JSON string, or null for NULL. What is not UTF-8 becomes '?'. */
json_t *json_text(const char *text);
/* The same as text. Free the result. */
char *json_quoted(const char *text);

#endif
