/* The stored fields of an event, for the reader and the writer. */
#ifndef RAILYARD_TRACES_FORMAT_FIELDS_H
#define RAILYARD_TRACES_FORMAT_FIELDS_H

#include "traces/format/event.h"

#define TRACE_FORMAT_NAME "railyard-trace"

enum field_kind {
    FIELD_TYPE,
    FIELD_OP,
    FIELD_STATE,
    FIELD_NUMBER,
    FIELD_RANK,
    FIELD_TEXT,
    FIELD_LIST
};

struct field {
    const char *name;
    size_t length, offset;
    enum field_kind kind;
    int64_t most;       /* of a number */
    uint64_t needed_by; /* a bit for each type */
};

/* In the order of writing; ends with a NULL name. */
extern const struct field trace_fields[];

#endif
