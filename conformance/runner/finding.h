/* What one run of one case showed. */
#ifndef RAILYARD_CONFORMANCE_FINDING_H
#define RAILYARD_CONFORMANCE_FINDING_H

#include "conformance/case.h"
#include "harness/world.h"

/* In rising weight: a rule takes the heaviest that any of its cases gave. */
enum status {
    STATUS_SKIP,
    STATUS_PASS,
    STATUS_UNJUDGED, /* another rule failed first, which no other case's pass makes up for */
    STATUS_NOTE,
    STATUS_NO_VERDICT, /* the run could not be made or finished, through no fault of the plugin's */
    STATUS_MISSED,     /* a note on a rule that does not bind */
    STATUS_WAIVED,
    STATUS_FAIL,
    STATUSES
};

/* What tells one defect from another. */
struct defect_id {
    /* The same for every seed, version and build that shows the defect. Empty if there is none. */
    char signature[80];
    char where[240]; /* the function and line, as far as symbols tell */
    bool located;    /* the signature stands for a place in the code, and not only for a symptom */
};

enum {
    MOST_MISUSES = 4,
    MOST_SLIPS = 2
};

/* Its texts are printable ASCII; only `detail` and `struck` have several lines. */
struct case_finding {
    enum status status;         /* of the case's own rule */
    const struct rule *charged; /* another rule that the failure breaks, or NULL */
    enum world_verdict verdict;
    bool inexcusable;    /* a crash, or a call that never returned */
    bool only_unflushed; /* it failed on GPU memory that a flush did not make visible */
    uint64_t digest, wall_ns, cpu_ns;
    uint64_t offer;      /* a hash of the devices and features that the plugin offered */
    uint64_t novelties;  /* in a search: what no run had reached before */
    uint64_t next_round; /* of a sweep that has more to try, or 0 */
    struct defect_id id;
    char expected[256];
    char observed[768]; /* or the notes, or the reason for a skip */
    char detail[3072];
    char struck[768]; /* the faults that did */
    struct finding_misuse {
        char text[512];
        struct defect_id id;
    } misuses[MOST_MISUSES]; /* the first distinct ones that the fake fabric or GPU saw */
    int misuse_count;
    struct finding_slip {
        char rule[16], expected[128], observed[128];
    } slips[MOST_SLIPS]; /* against rules that hold everywhere, and that did not end the run */
    int slip_count;
};

/* Appends, and replaces whatever could upset a terminal, XML or JSON. */
void text_append(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
#define APPEND(field, ...) text_append(field, sizeof(field), __VA_ARGS__)

/* Fills in all but the status and the rule charged. */
void finding_describe(struct case_finding *finding, const struct check_case *check,
                      const struct world_outcome *outcome);

/* Whether messages got through, so that other cases are worth running in the same setup. */
bool finding_shows_traffic(const struct case_finding *finding);

/* "pass", "fail", "skip", "waived" or "note". */
const char *status_name(enum status status);

#endif
