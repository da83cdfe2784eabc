/* Tells the audit how many bytes a case gives the native API to move. */
#ifndef RAILYARD_CONFORMANCE_NATIVE_METERING_H
#define RAILYARD_CONFORMANCE_NATIVE_METERING_H

#include "harness/native_api.h"

/* Replaces the calls that move bytes by ones that count them first. */
void metering_install(struct rank *rank, struct native_api *api);

#endif
