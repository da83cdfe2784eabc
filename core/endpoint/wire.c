#include "core/endpoint/wire.h"

void wire_text(char *to, size_t to_size, const void *from, size_t from_size)
{
    const unsigned char *bytes = from;
    size_t length = 0;
    for (; length + 1 < to_size && length < from_size && bytes[length]; length++)
        to[length] = bytes[length] >= ' ' && bytes[length] <= '~' ? (char)bytes[length] : '?';
    to[length] = '\0';
}
