#include "sim/guest/loader/search.h"

#include "sim/guest/internal.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_FOLDERS "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64"

static bool search_folders(const char *folders, const char *origin, const char *name, char *path)
{
    for (int length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = (int)strcspn(folders, ":");
        int token = !strncmp(folders, "$ORIGIN", 7) ? 7 : !strncmp(folders, "${ORIGIN}", 9) ? 9 : 0;
        int prefix = token && *origin ? (int)(strrchr(origin, '/') - origin) : 0;
        snprintf(path, PATH_MAX, "%.*s%.*s/%s", prefix, origin, length - token, folders + token,
                 name);
        if (!access(path, R_OK))
            return true;
    }
    return false;
}

bool search_library(const char *name, const struct image *user, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name);
    if (search_folders(getenv("LD_LIBRARY_PATH"), "", name, path) ||
        (user && search_folders(user->search_path, user->path, name, path)) ||
        search_folders(sim_config()->libraries, "", name, path) ||
        search_folders(SYSTEM_FOLDERS, "", name, path))
        return true;

    /* Only the dynamic linker reads its cache, and it does so only to load, constructors and all.
     */
    struct link_map *map;
    void *handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map)) {
        guest_error_set("%s", dlerror());
        return false;
    }
    return snprintf(path, PATH_MAX, "%s", map->l_name);
}
