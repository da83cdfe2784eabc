/* Starts a user's own program, written on the native API, as the ranks of a job. */
#ifndef RAILYARD_HARNESS_PROGRAM_H
#define RAILYARD_HARNESS_PROGRAM_H

#include "harness/world.h"

#include <limits.h>

struct program {
    char path[PATH_MAX];
    char **arguments; /* from its name on; ends with NULL */
    int argument_count;
    bool is_shared_object; /* whose main() is called; the only kind that the simulator can run */
};

/* Looks for arguments[0] as a shell would. */
bool program_find(struct program *program, char **arguments, int count, struct error *error);

typedef int program_main(int argument_count, char **arguments, char **environment);

/* As world_run. A rank fails when its main() returns anything but 0. */
bool program_run_simulated(const struct world_options *options, const struct program *program,
                           struct world_outcome *outcome, struct error *error);

/* Runs a process for each rank. Returns false if they could not be started. Otherwise `failure` is
 * empty, or says which rank failed first and how. No process outlives the call. */
bool program_run_live(const struct world_options *options, const struct program *program,
                      struct error *failure, struct error *error);

#endif
