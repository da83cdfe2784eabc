/* What is wrong with a job, from every trace and fact that there is of it. */
#ifndef RAILYARD_TRACES_DIAGNOSE_DIAGNOSIS_H
#define RAILYARD_TRACES_DIAGNOSE_DIAGNOSIS_H

#include "traces/format/fact.h"
#include "traces/import/import.h"
#include "traces/summary/summary.h"

/* The most serious first. */
enum finding_kind {
    FINDING_WRONG_VALUES,
    FINDING_MISMATCH,
    FINDING_NETWORK_ERROR,
    FINDING_UNRESPONSIVE,
    FINDING_STALL,
    FINDING_CUT_SHORT,
    FINDING_SOCKET_FALLBACK,
    FINDING_SLOW_HOST,
    FINDING_STRAGGLER,
    FINDING_NO_GPU_DIRECT,
    FINDING_SEPARATE_JOBS
};

enum confidence {
    CONFIDENCE_CERTAIN,
    CONFIDENCE_LIKELY,
    CONFIDENCE_POSSIBLE
};

/* One failure leaves many signs. Only those nearest its cause are reported; the rest are echoes. */
enum depth {
    DEPTH_APART, /* no sign of a failure, so it neither hides another nor is hidden */
    DEPTH_DIVERGENCE,
    DEPTH_UNPLACED_DIVERGENCE,
    DEPTH_PROCESS, /* it died, froze, or was idle while the others waited */
    DEPTH_NETWORK,
    DEPTH_BEHIND,
    DEPTH_SILENCE,
    DEPTH_TIMEOUT, /* somebody waited, and nothing shows for whom */
    DEPTH_FAILURE
};

struct text_list {
    const char **items;
    size_t count, capacity;
};

struct finding {
    enum finding_kind kind;
    enum confidence confidence;
    enum depth depth;
    const char *text;
    struct rank_list ranks; /* the culprits, with `hosts` */
    struct text_list hosts;
    struct rank_list suspects; /* where the evidence cannot tell which of them it is */
    struct text_list suspect_hosts;
    struct rank_list waiting; /* for the culprits */
    struct text_list evidence;
    const char *advice;
    const char *to_settle; /* the evidence that would remove the doubt, or NULL */
};

struct fact_list {
    const struct trace_event **items;
    size_t count, capacity;
};

/* How much longer than its peers each rank kept others waiting. */
struct lateness {
    const struct timings *timings; /* NULL if no ranks could be compared */
    double **excess_ns;            /* by rank and window; NULL for a rank without times */
};

struct diagnosis {
    VECTOR(struct summary *) traces;
    const struct summary *main; /* the one whose operations are listed */
    struct import_report report;
    int64_t rank_count;
    const char **hosts; /* by rank; equal names are one pointer */
    struct fact_list facts[FACT_KINDS];
    struct table texts, addresses;

    VECTOR(struct finding *) findings;
    struct text_list notes;
    struct lateness lateness;
    struct table slowness; /* of double, by host: its best time over the usual, where compared */
};

/* Call diagnosis_free whatever the result. */
bool diagnose(struct diagnosis *diagnosis, const char *const *paths, size_t count,
              const struct import_options *options, struct error *error);
void diagnosis_free(struct diagnosis *diagnosis);

#endif
