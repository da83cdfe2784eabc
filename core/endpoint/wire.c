#include "core/endpoint/wire.h"

void wire_text(char *to, size_t to_size, const void *from, size_t from_size)
{
    const unsigned char *bytes = from;
    size_t length = 0;
    for (; length + 1 < to_size && length < from_size && bytes[length]; length++)
        to[length] = bytes[length] >= ' ' && bytes[length] <= '~' ? (char)bytes[length] : '?';
    to[length] = '\0';
}

struct probe_frame wire_disown(const struct probe_frame *ping, uint64_t identity)
{
    return (struct probe_frame){
        .header = {.version = WIRE_VERSION,
                   .kind = FRAME_PONG,
                   .flags = ping->header.target ? 0 : FRAME_UNWELCOME,
                   .target = ping->session},
        .from = identity,
        .to = ping->from,
    };
}
