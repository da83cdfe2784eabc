#include "conformance/runner/preload.h"

#include "core/base/signals.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fabric.h>

enum {
    MOST_VARIABLES = 4096
};

/* The library's path and then each variable, all ending in a zero byte. */
static char *remembered;
static size_t remembered_size;

void preload_observe(struct rank *rank)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return;
    rank_result(rank, map->l_name, strlen(map->l_name) + 1);
    for (char **variable = environ; *variable; variable++)
        rank_result(rank, *variable, strlen(*variable) + 1);
}

void preload_remember(const struct world_result *result)
{
    bool has_devices = access("/dev/infiniband", F_OK) == 0 || access("/dev/nvidiactl", F_OK) == 0;
    if (remembered || has_devices || !result->size || !(remembered = malloc(result->size)))
        return;
    memcpy(remembered, result->data, remembered_size = result->size);
}

static void start_libfabric(const char *path)
{
    void *library = dlopen_keeping_signals(path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(fi_getparams) *list = library ? dlsym(library, "fi_getparams") : NULL;
    __typeof__(fi_freeparams) *release = library ? dlsym(library, "fi_freeparams") : NULL;
    struct fi_param *parameters;
    int count;
    /* The one call that starts every provider and opens nothing. */
    if (list && release && list(&parameters, &count) == 0)
        release(parameters);
}

void preload_apply(void)
{
    static char *variables[MOST_VARIABLES + 1];
    static bool applied;
    if (applied || !remembered)
        return;
    applied = true;
    char *next = remembered;
    for (size_t count = 0; (next += strlen(next) + 1) < remembered + remembered_size; count++) {
        if (count == MOST_VARIABLES)
            return;
        variables[count] = next;
    }
    char **own = environ;
    environ = variables;
    start_libfabric(remembered);
    environ = own;
}
