#include "common/html.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of the character at `text`, or 0 if XML 1.0 does not allow it. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return (*text >= ' ' && *text != 0x7f) || *text == '\n' || *text == '\t';
    size_t length = *text >= 0xf8   ? 0
                    : *text >= 0xf0 ? 4
                    : *text >= 0xe0 ? 3
                    : *text >= 0xc0 ? 2
                                    : 0;
    uint32_t code = *text & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool excluded = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    return code >= least[length] && code <= 0x10ffff && !excluded ? length : 0;
}

void html_write(FILE *out, const char *text)
{
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else if (length)
            fwrite(text, 1, length, out);
        else
            fputc('?', out);
        text += length ?: 1;
    }
}

void html_print(FILE *out, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    html_write(out, text ?: "?");
    free(text);
}

/* Gathered until the close, since a write may end inside a character. */
struct gathered {
    FILE *out, *memory;
    char *text;
    size_t size;
};

static ssize_t gather(void *cookie, const char *bytes, size_t size)
{
    struct gathered *gathered = cookie;
    for (size_t i = 0; i < size; i++)
        fputc(bytes[i] ?: '?', gathered->memory);
    return (ssize_t)size;
}

static int release(void *cookie)
{
    struct gathered *gathered = cookie;
    int result = fclose(gathered->memory);
    html_write(gathered->out, result == 0 ? gathered->text : "?");
    free(gathered->text);
    free(gathered);
    return result;
}

FILE *html_open(FILE *out)
{
    struct gathered *gathered = calloc(1, sizeof *gathered);
    if (!gathered || !(gathered->memory = open_memstream(&gathered->text, &gathered->size))) {
        free(gathered);
        return NULL;
    }
    gathered->out = out;
    return fopencookie(gathered, "w", (cookie_io_functions_t){.write = gather, .close = release});
}
