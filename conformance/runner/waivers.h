/* Failures that the user has accepted, each with a reason. docs/check.md describes the file. */
#ifndef RAILYARD_CONFORMANCE_WAIVERS_H
#define RAILYARD_CONFORMANCE_WAIVERS_H

#include "conformance/runner/scorecard.h"

enum {
    MOST_WAIVERS = 4096,
    WAIVER_LINE_MAX = 4096
};

struct waiver {
    const struct rule *rule;                               /* NULL for any */
    char signature[sizeof(struct defect_id){0}.signature]; /* empty for any */
    int first_abi, last_abi;
    const struct check_case *check; /* NULL for any */
    char *reason;
    unsigned line;
    bool used;
};

struct waivers {
    const char *path;
    char *text; /* as it was read */
    size_t count;
    struct waiver entries[MOST_WAIVERS];
};

/* NULL, with the line and the cause, for a bad file. No path gives no waivers. */
struct waivers *waivers_read(const char *path, struct error *error);
void waivers_free(struct waivers *waivers);

/* The reason for which this failure is waived, or NULL. */
const char *waivers_use(struct waivers *waivers, const struct case_run *job,
                        const struct charge *charge);
/* Waives each of the scorecard's failures by its signature, and writes the file: all that `waivers`
 * was read from, and then the new entries. `*added` is their number. */
bool waivers_accept(struct waivers *waivers, struct scorecard *scorecard, const char *path,
                    size_t *added, struct error *error);
/* Whether the check tried what the waiver covers, and found nothing to waive. */
bool waiver_is_unneeded(const struct waiver *waiver, const struct scorecard *scorecard);

#endif
