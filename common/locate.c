#include "common/locate.h"

#include <stdlib.h>
#include <string.h>

bool locate_library(const char *name, char path[PATH_MAX], struct error *error)
{
    char folder[PATH_MAX], candidate[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return error_set(error, "cannot find the running program: %m");
    *strrchr(folder, '/') = '\0';

    /* The command is one folder below the root of its tree, and test programs are deeper. */
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        snprintf(candidate, sizeof candidate, "%s/lib/%s", folder, name);
        if (realpath(candidate, path))
            return true;
        snprintf(candidate, sizeof candidate, "%s/lib/railyard/%s", folder, name);
        if (realpath(candidate, path))
            return true;
        if (!strstr(folder, "/test"))
            break;
    }
    return error_set(error, "%s is not in the lib folder beside this program", name);
}
