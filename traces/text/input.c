#include "traces/text/input.h"

#include "traces/text/table.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK = 128 << 10
};

struct input_buffer {
    gzFile file;
    iconv_t decoder; /* NULL unless the file is UTF-16 */
    char wide[CHUNK / 2];
    size_t wide_length;
    char *bytes;
    size_t start, end, capacity;
    bool ended;
};

static size_t read_raw(struct input *input, char *to, size_t size)
{
    int code, count = gzread(input->buffer->file, to, size);
    if (count > 0)
        return count;
    gzerror(input->buffer->file, &code);
    input->buffer->ended = true;
    input->cut = code == Z_BUF_ERROR;
    if (count < 0 && !input->cut)
        input->fault = code == Z_ERRNO ? strerror(errno) : "the gzip data is damaged";
    return 0;
}

static size_t read_wide(struct input *input, char *to)
{
    struct input_buffer *buffer = input->buffer;
    buffer->wide_length += read_raw(input, buffer->wide + buffer->wide_length,
                                    sizeof buffer->wide - buffer->wide_length);
    char *from = buffer->wide;
    size_t room = CHUNK;
    if (iconv(buffer->decoder, &from, &buffer->wide_length, &to, &room) == (size_t)-1 &&
        errno == EILSEQ) {
        input->fault = "the UTF-16 text is damaged";
        buffer->ended = true;
    }
    memmove(buffer->wide, from, buffer->wide_length);
    return CHUNK - room;
}

static void read_more(struct input *input)
{
    struct input_buffer *buffer = input->buffer;
    if (buffer->start) {
        buffer->end -= buffer->start;
        memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end);
        buffer->start = 0;
    }
    if (buffer->end + CHUNK >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->end + CHUNK);
        buffer->bytes = must_have(realloc(buffer->bytes, buffer->capacity));
    }
    char *to = buffer->bytes + buffer->end;
    buffer->end += buffer->decoder ? read_wide(input, to) : read_raw(input, to, CHUNK);
    buffer->bytes[buffer->end] = '\0';
}

static void read_byte_order_mark(struct input *input)
{
    struct input_buffer *buffer = input->buffer;
    char *first = buffer->bytes;
    buffer->end = read_raw(input, first, 3);
    first[buffer->end] = '\0';
    if (strcmp(first, "\xef\xbb\xbf") == 0)
        buffer->start = 3;
    if (strncmp(first, "\xff\xfe", 2) != 0 && strncmp(first, "\xfe\xff", 2) != 0)
        return;
    buffer->decoder = iconv_open("UTF-8", "UTF-16");
    if (buffer->decoder == (iconv_t)-1)
        buffer->decoder = NULL;
    memcpy(buffer->wide, first, buffer->end);
    buffer->start = buffer->wide_length = buffer->end;
}

bool input_open(struct input *input, const char *path, struct error *error)
{
    *input = (struct input){0};
    gzFile file = strcmp(path, "-") == 0 ? gzdopen(dup(STDIN_FILENO), "r") : gzopen(path, "re");
    if (!file)
        return error_set(error, "cannot read %s: %m", path);
    input->path = must_have(strdup(path));
    input->buffer = must_have(calloc(1, sizeof *input->buffer));
    input->buffer->file = file;
    input->buffer->bytes = must_have(malloc(input->buffer->capacity = 2 * CHUNK));
    read_byte_order_mark(input);
    if (!input->fault)
        return true;
    error_set(error, "cannot read %s: %s", path, input->fault);
    input_close(input);
    return false;
}

void input_close(struct input *input)
{
    if (input->buffer) {
        gzclose(input->buffer->file);
        if (input->buffer->decoder)
            iconv_close(input->buffer->decoder);
        free(input->buffer->bytes);
    }
    free(input->buffer);
    free(input->path);
    *input = (struct input){0};
}

char *input_peek(struct input *input, size_t wanted, size_t *length)
{
    struct input_buffer *buffer = input->buffer;
    while (buffer->end - buffer->start < wanted && !buffer->ended)
        read_more(input);
    *length = buffer->end - buffer->start;
    return buffer->bytes + buffer->start;
}

void input_skip(struct input *input, size_t length)
{
    input->buffer->start += length;
}

/* The index of the first line ending from `at` on, or `available`. */
static size_t find_ending(const char *text, size_t at, size_t available)
{
    while ((at += strcspn(text + at, "\r\n")) < available && text[at] == '\0')
        at++;
    return at;
}

char *input_line(struct input *input, size_t *length)
{
    size_t available, at = 0;
    char *text;
    do { /* One byte past the ending tells CR from CRLF. */
        text = input_peek(input, at + 2, &available);
        at = find_ending(text, at, available);
    } while (at + 2 > available && at < INPUT_MAX_LINE && !input->buffer->ended);
    if (available == 0)
        return NULL;
    input->line += !input->too_long;
    input->too_long = at == available && !input->buffer->ended;
    input->unterminated = at == available;
    input_skip(input, at == available ? at : at + 1 + (text[at] == '\r' && text[at + 1] == '\n'));
    text[at] = '\0';
    *length = at;
    return text;
}

bool input_fail(const struct input *input, struct error *error, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    if (input->line)
        return error_set(error, "%s:%lld: %s", input->path, (long long)input->line, cause.text);
    return error_set(error, "%s: %s", input->path, cause.text);
}
