/* Failures that the user has accepted, each with a reason. docs/check.md describes the file. */
#ifndef RAILYARD_CONFORMANCE_WAIVERS_H
#define RAILYARD_CONFORMANCE_WAIVERS_H

#include "conformance/runner/ledger.h"

enum {
    MOST_WAIVERS = 4096,
    WAIVER_LINE_MAX = 4096
};

struct waiver {
    const struct rule *rule;
    int first_abi, last_abi;
    const struct check_case *check; /* NULL for any */
    char *reason;
    unsigned line;
    bool used;
};

struct waivers {
    const char *path;
    size_t count;
    struct waiver entries[MOST_WAIVERS];
};

/* NULL, with the line and the cause, for a bad file. */
struct waivers *waivers_read(const char *path, struct error *error);
void waivers_free(struct waivers *waivers);

/* The reason for which this failure is waived, or NULL. */
const char *waivers_use(struct waivers *waivers, const struct rule *rule, const struct job *job);
/* Whether the check tried what the waiver covers, and found nothing to waive. */
bool waiver_is_unneeded(const struct waiver *waiver, const struct ledger *ledger);

#endif
