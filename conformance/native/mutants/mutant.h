/* A build of the native library with defects, for proving that the cases can fail. The linker
 * passes calls between the library's files through these wrappers, so the shipped code holds no
 * trace of them. NATIVE_MUTANT names the one defect that is awake; mutants.tsv lists them. */
#ifndef RAILYARD_CONFORMANCE_NATIVE_MUTANT_H
#define RAILYARD_CONFORMANCE_NATIVE_MUTANT_H

#include "core/native/context.h"
#include "core/native/driving/drive.h"

#include <stdlib.h>
#include <string.h>

/* Declares __wrap_NAME, which build.mk puts in the place of NAME, and the original, __real_NAME. */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

static inline bool mutant(const char *name)
{
    const char *awake = getenv("NATIVE_MUTANT");
    return awake && strcmp(awake, name) == 0;
}

/* The one-sided defects that show when a request starts. */
void spoil_access(ry_request *request);

#endif
