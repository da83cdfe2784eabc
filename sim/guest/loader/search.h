#ifndef RAILYARD_SIM_GUEST_LOADER_SEARCH_H
#define RAILYARD_SIM_GUEST_LOADER_SEARCH_H

#include "sim/guest/loader/image.h"

#include <limits.h>

/* Finds a library as the dynamic linker would for `user`, which may be null. The linker cannot do
 * it: a copy has lost its $ORIGIN. False, with the cause in guest_error, if there is none. */
bool search_library(const char *name, const struct image *user, char path[PATH_MAX]);

#endif
