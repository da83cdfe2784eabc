/* A finished check, for people and for programs. */
#ifndef RAILYARD_CONFORMANCE_REPORT_H
#define RAILYARD_CONFORMANCE_REPORT_H

#include "conformance/runner/scorecard.h"

#include <jansson.h>

/* What is about to be checked, and where. */
void report_heading(FILE *out, const struct check_plan *plan);
void report_text(FILE *out, const struct scorecard *scorecard);
json_t *report_json(const struct scorecard *scorecard);
void report_junit(FILE *out, const struct scorecard *scorecard);
void report_html(FILE *out, const struct scorecard *scorecard);

/* The selected rules and their cases, without running any. */
void report_list(FILE *out, const struct check_options *options);
json_t *report_list_json(const struct check_options *options);
/* All of them as Markdown: docs/rules.md. */
void report_rule_book(FILE *out);

/* What the runs reached: in a few lines, in figures, and line by line as an LCOV tracefile. */
void report_reach(FILE *out, const struct scorecard *scorecard);
json_t *report_reach_json(const struct scorecard *scorecard);
void report_lcov(FILE *out, const struct scorecard *scorecard);

#endif
