/* Reads a file as users bring it: gzipped or not, UTF-8 or UTF-16, with any line endings. */
#ifndef RAILYARD_TRACES_TEXT_INPUT_H
#define RAILYARD_TRACES_TEXT_INPUT_H

#include "common/error.h"

#include <stdint.h>

enum {
    INPUT_MAX_LINE = 16 << 20
};

struct input {
    char *path;
    int64_t line;      /* the last one given out */
    bool unterminated; /* that line has no ending: the file may have been cut short */
    bool too_long;     /* that line was cut at INPUT_MAX_LINE; its rest follows */
    bool cut;          /* the compressed data ends early */
    const char *fault; /* why reading stopped before the end, or NULL */
    struct input_buffer *buffer;
};

/* "-" is standard input. */
bool input_open(struct input *input, const char *path, struct error *error);
void input_close(struct input *input);

/* The unread bytes at hand: at least `wanted` unless the file ends first. A zero follows them. */
char *input_peek(struct input *input, size_t wanted, size_t *length);
void input_skip(struct input *input, size_t length);
/* The next line, with a zero for its ending; NULL at the end. It lasts until the next read. */
char *input_line(struct input *input, size_t *length);

/* "PATH:LINE: cause", without a line of 0. Returns false. */
bool input_fail(const struct input *input, struct error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
