#include "common/interfaces.h"

#include <string.h>

bool interface_is_selected(const char *list, const char *name)
{
    bool exclude = *list == '^';
    list += exclude;
    bool whole = *list == '=';
    for (list += whole; *list; list += *list == ',') {
        size_t length = strcspn(list, ",");
        if (length && strncmp(name, list, length) == 0 && (!whole || !name[length]))
            return !exclude;
        list += length;
    }
    return exclude;
}

bool interface_is_private(const char *name)
{
    return strcmp(name, "lo") == 0 || interface_is_selected("docker,virbr,podman,lxcbr", name);
}
