/* A survey and its comparison, for people and for CI. */
#ifndef RAILYARD_CONFORMANCE_ABI_REPORT_H
#define RAILYARD_CONFORMANCE_ABI_REPORT_H

#include "conformance/abi/baseline.h"

struct abi_report {
    const char *plugin, *world;
    json_t *survey, *findings;
    bool saving;
    /* With a baseline: */
    const char *against;
    const struct abi_baseline *baseline;
    json_t *changes;
    enum plugin_interface table;
    const struct abi_report *next; /* of the plugin's next kind of table */
};

bool abi_any_version_works(json_t *survey);
/* These, and the three that write, take in the reports that follow. */
bool abi_report_passes(const struct abi_report *report);

void abi_print_table(FILE *out, enum plugin_interface table, json_t *survey, json_t *findings);
/* Each takes a `struct abi_report`. */
void abi_report_text(FILE *out, const void *report);
void abi_report_junit(FILE *out, const void *report);
void abi_report_html(FILE *out, const void *report);

bool abi_is_flagged(json_t *findings, const struct abi_row *row);

#endif
