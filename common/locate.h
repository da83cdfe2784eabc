/* Finds Railyard's own files relative to the running program, built or installed. */
#ifndef RAILYARD_COMMON_LOCATE_H
#define RAILYARD_COMMON_LOCATE_H

#include "common/error.h"

#include <limits.h>

#define LOCATE_PLUGIN "libnccl-net-railyard.so"

/* The absolute path of lib/NAME, or failing that of lib/railyard/NAME. */
bool locate_library(const char *name, char path[PATH_MAX], struct error *error);

#endif
