/* Joins `check` to `replay`: a failure's calls become a scenario, which is tried and shrunk. */
#ifndef RAILYARD_CLI_SCENARIOS_H
#define RAILYARD_CLI_SCENARIOS_H

#include "conformance/runner/scorecard.h"

/* For each failure that has a story. Sets its `replay`. False if a file could not be written. */
bool cli_save_scenarios(struct scorecard *scorecard, const char *folder, bool shrink,
                        struct error *error);

#endif
