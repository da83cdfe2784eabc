/* Makes each shown failure as small as will still fail, and records its last steps. */
#ifndef RAILYARD_CONFORMANCE_SHRINK_H
#define RAILYARD_CONFORMANCE_SHRINK_H

#include "conformance/runner/scorecard.h"

/* Only simulated failures repeat reliably enough to be shrunk. */
void shrink_failures(struct scorecard *scorecard);
void narrate_failures(struct scorecard *scorecard);

#endif
