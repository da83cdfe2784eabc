/* Settles a plan's world and transports with a trial run, before any case depends on them. */
#ifndef RAILYARD_CONFORMANCE_SURVEY_H
#define RAILYARD_CONFORMANCE_SURVEY_H

#include "conformance/runner/plan.h"

bool survey(struct check_plan *plan, struct error *error);

#endif
