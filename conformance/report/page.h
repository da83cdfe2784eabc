/* What the reports of `check` and `abi` share: the frames of an HTML page and of a JUnit file. */
#ifndef RAILYARD_CONFORMANCE_PAGE_H
#define RAILYARD_CONFORMANCE_PAGE_H

#include <stdio.h>

/* Up to and with the heading. End the page with </html>. */
void page_begin(FILE *out, const char *command, const char *subject);

struct junit_totals {
    size_t tests, failures, errors, skipped;
    double seconds;
};

void junit_begin(FILE *out, const char *command, const char *subject, struct junit_totals totals);
/* A test case with an error, for CI to show. */
void junit_no_verdict(FILE *out, const char *cause);
void junit_end(FILE *out);

#endif
