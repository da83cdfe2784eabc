/* Coverage of code that is not instrumented: a breakpoint on each line that no run has reached. */
#ifndef RAILYARD_SIM_GUEST_LOADER_BREAKPOINTS_H
#define RAILYARD_SIM_GUEST_LOADER_BREAKPOINTS_H

#include "sim/guest/loader/image.h"

/* In the copy at `base`, if this is the library that is covered. Gives a flag for each, or null. */
bool *breakpoints_set(const struct image *image, char *base);
/* If one of those is at the instruction, counts it and takes it out. */
bool breakpoints_pass(const struct image *image, char *base, bool *armed, char *instruction);

#endif
