/*
 * Which variables the code under test reads. This program defines getenv, so every library's call
 * comes here, in either world. The names go into memory that all processes of one command share.
 */
#include "harness/runtime/child.h"
#include "harness/stack.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_VARIABLES = 1024
};

static struct variables {
    _Atomic size_t count;
    struct {
        atomic_bool written;
        char name[127];
    } entries[MOST_VARIABLES];
} * seen;

static bool watching;
static int (*running_rank)(void);

void variables_watch(int (*simulated_rank)(void))
{
    running_rank = simulated_rank;
    watching = true;
}

void variables_share(void)
{
    void *memory =
        mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    seen = memory == MAP_FAILED ? NULL : memory;
}

const char *world_variable_read(size_t index)
{
    if (!seen || index >= seen->count || index >= MOST_VARIABLES)
        return NULL;
    return seen->entries[index].written ? seen->entries[index].name : "";
}

bool world_variable_was_read(const char *setting)
{
    size_t length = strcspn(setting, "=");
    const char *name;
    for (size_t i = 0; (name = world_variable_read(i)); i++)
        if (strncmp(name, setting, length) == 0 && !name[length])
            return true;
    return false;
}

static void note(const char *name, const void *caller)
{
    Dl_info file;
    if (!seen || !watching || (running_rank && running_rank() < 0) ||
        strncmp(name, "HWLOC_", 6) == 0 || world_variable_was_read(name) ||
        !dladdr(caller, &file) || !code_is_under_test(file.dli_fname))
        return;
    size_t index = seen->count++;
    if (index >= MOST_VARIABLES)
        return;
    snprintf(seen->entries[index].name, sizeof seen->entries->name, "%s", name);
    seen->entries[index].written = true;
}

static char *look_up(const char *name)
{
    size_t length = strlen(name);
    for (char **setting = environ; setting && *setting; setting++)
        if (**setting == *name && strncmp(*setting, name, length) == 0 && (*setting)[length] == '=')
            return *setting + length + 1;
    return NULL;
}

__attribute__((visibility("default"))) char *getenv(const char *name)
{
    note(name, __builtin_return_address(0));
    return look_up(name);
}

__attribute__((visibility("default"))) char *secure_getenv(const char *name)
{
    note(name, __builtin_return_address(0));
    return getauxval(AT_SECURE) ? NULL : look_up(name);
}
