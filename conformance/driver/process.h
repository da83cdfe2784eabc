/* Holds a library to leaving a live rank's process as it found it. */
#ifndef RAILYARD_CONFORMANCE_DRIVER_PROCESS_H
#define RAILYARD_CONFORMANCE_DRIVER_PROCESS_H

#include "conformance/case.h"

struct process_state;

/* Sets handlers and a mask as an application would, and then loads the library with a plain dlopen,
 * where the harness would have shielded the process. */
struct process_state *process_load_library(struct rank *rank, const char *path);
/* Handlers, the mask and the application's descriptors are as they were. It then changes the
 * handlers, so that a library which puts back what it once saw is caught too. */
void process_check_running(struct process_state *state, const char *step);
/* Once every other handle of the library is closed: the same, and no descriptor is left. */
void process_unload_library(struct process_state *state);

#endif
