/* Worker processes that run a plan's jobs side by side. */
#ifndef RAILYARD_CONFORMANCE_CREW_H
#define RAILYARD_CONFORMANCE_CREW_H

#include "conformance/runner/scorecard.h"

/* Fills the scorecard. False only if a worker could not be started or was lost. */
bool crew_run(struct scorecard *scorecard, struct error *error);

#endif
