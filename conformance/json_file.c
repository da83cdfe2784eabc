#include "conformance/json_file.h"

#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

json_t *json_file_read(const char *path, size_t most_bytes, const char *what, struct error *error)
{
    FILE *in = fopen(path, "re");
    char *text = in ? calloc(1, most_bytes + 1) : NULL;
    size_t size = text ? fread(text, 1, most_bytes + 1, in) : 0;
    size_t skip = text && strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    json_t *document = NULL;
    json_error_t fault;
    if (!text || ferror(in))
        error_set(error, "%s: %m", path);
    else if (size > most_bytes)
        error_set(error, "%s: over %zu MiB, so no %s", path, most_bytes >> 20, what);
    else if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        error_set(error, "%s: saved as UTF-16; save it as UTF-8", path);
    else if (!(document = json_loadb(text + skip, size - skip, JSON_REJECT_DUPLICATES, &fault)))
        error_set(error, "%s:%d: no %s: %s", path, fault.line, what, fault.text);
    free(text);
    if (in)
        fclose(in);
    return document;
}
