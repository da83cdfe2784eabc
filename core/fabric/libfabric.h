/*
 * libfabric is opened at run time, because a library that is linked runs its constructors before
 * any code of ours can protect the process from them. libfabric.c defines the few functions that
 * libfabric exports, for this library alone, so the rest of the core calls them by their own names.
 */
#ifndef RAILYARD_CORE_FABRIC_LIBFABRIC_H
#define RAILYARD_CORE_FABRIC_LIBFABRIC_H

#include "core/base/cause.h"

/* Must have succeeded before any call to libfabric. */
int libfabric_load(struct cause *cause);

#endif
