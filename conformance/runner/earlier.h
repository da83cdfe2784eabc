/* Holds a check to an earlier one's --json: what passed then may not be skipped now. */
#ifndef RAILYARD_CONFORMANCE_EARLIER_H
#define RAILYARD_CONFORMANCE_EARLIER_H

#include "conformance/runner/scorecard.h"

#include <jansson.h>

/* NULL, with the cause, for a file that is no finished check, or one made in another world. */
json_t *earlier_read(const char *path, const struct check_plan *plan, struct error *error);
/* Enters a failure for each case that passed then, and is skipped or gone now. */
void earlier_compare(const json_t *earlier, struct scorecard *scorecard);

#endif
