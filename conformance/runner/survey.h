/* Settles a plan's world and transports with a trial run, before any case depends on them. */
#ifndef RAILYARD_CONFORMANCE_SURVEY_H
#define RAILYARD_CONFORMANCE_SURVEY_H

#include "conformance/runner/plan.h"

bool survey(struct check_plan *plan, struct error *error);

/* Runs the case once, to see which variables the plugin reads, and guesses values for them. */
bool survey_settings(struct check_plan *plan, const struct check_case *check, struct error *error);

#endif
