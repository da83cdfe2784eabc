/* Wording that the reports share. */
#ifndef RAILYARD_CONFORMANCE_WORDS_H
#define RAILYARD_CONFORMANCE_WORDS_H

#include "conformance/runner/scorecard.h"

/* "v2-v4, v8", from a bit for each version; bit 0 is the native API. */
struct phrase words_versions(unsigned mask);
/* "v2-v12, GIN and RMA v11-v16" */
struct phrase words_tables(const struct check_plan *plan);
struct phrase words_case_versions(const struct check_case *check);
/* "simulated p5, efa-direct, 4 rails" or "live, tcp". */
struct phrase words_world(const struct check_plan *plan);
/* "v8, rdma", and with the fabric "v8, rdma, efa-direct, 4 rails". */
struct phrase words_variant(const struct check_plan *plan, const struct result *result);
struct phrase words_setting(const struct check_plan *plan, const struct case_score *record);
struct phrase words_totals(const struct scorecard *scorecard);
/* What a record that is no failure has to say; may be empty. */
void words_remark(FILE *out, const struct case_score *record);
/* The indented lines under a failure's heading. The last is the command that repeats it. */
void words_failure(FILE *out, const struct scorecard *scorecard, const struct case_score *record);

#endif
