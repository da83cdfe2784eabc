/* The face of a run whose sockets carry its data. They need nothing that other runs lack. */
#include "sim/face.h"

#include <string.h>

static bool check(const struct sim_config *config, char *error, size_t size)
{
    bool plain = !strcmp(config->profile, "sockets") && !config->libfabric;
    if (!plain)
        snprintf(error, size, "a transport on plain sockets takes no --provider or --libfabric");
    return plain;
}

const struct face sockets_face = {.symbols = (const struct sim_symbol[]){{0}}, .check = check};
