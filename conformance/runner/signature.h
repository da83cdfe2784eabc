/*
 * Names a failure by its cause, as far as a run shows that. Waiver files hold these names, so they
 * leave out what changes between seeds and builds: numbers, addresses, ranks and lines.
 */
#ifndef RAILYARD_CONFORMANCE_SIGNATURE_H
#define RAILYARD_CONFORMANCE_SIGNATURE_H

#include "conformance/runner/finding.h"

struct defect_id signature_of_outcome(const struct check_case *check,
                                      const struct world_outcome *outcome);
struct defect_id signature_of_misuse(const struct world_entry *misuse);
/* For a setting, NAME=VALUE, under which even plain traffic hangs. */
struct defect_id signature_of_hang_with(const char *setting);
/* For what has no run behind it. */
struct defect_id signature_of_text(const char *kind, const char *text);

/* The innermost function and line of the code under test, or "". */
struct phrase signature_place(const char *stack);

#endif
