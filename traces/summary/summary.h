/* What a trace holds, gathered in one pass. */
#ifndef RAILYARD_TRACES_SUMMARY_SUMMARY_H
#define RAILYARD_TRACES_SUMMARY_SUMMARY_H

#include "traces/summary/divergence.h"
#include "traces/summary/links.h"
#include "traces/summary/stall.h"
#include "traces/summary/timings.h"

enum {
    SIZE_CLASSES = 52 /* class N holds sizes above 2^(N-1), up to 2^N */
};

struct tally {
    int64_t count, sized, smallest, largest, timed;
    double bytes, duration_ns;
};

/* A collective counts once, however many of its members the trace shows. */
struct level {
    struct tally ops[TRACE_OPS];
    int64_t sizes[SIZE_CLASSES];
    int64_t count;
};

struct rank_summary {
    int64_t collectives, sends, receives;
    double bytes_sent;
};

struct summary {
    struct trace_header header;
    struct layout layout;
    struct level collectives, calls;
    struct rank_summary *ranks;
    int64_t failed_calls, cancelled_calls, ended_calls, marks;
    int64_t first_ns, last_ns; /* TRACE_NONE without times */
    struct stall of_collectives, of_calls;
    struct stall *stall; /* the one that applies */
    struct divergences divergences;
    struct timings timings;
    struct links links;
    VECTOR(struct trace_event) facts;
    VECTOR(int64_t) shared; /* by comm: its collectives that name no rank */
};

struct summary *summary_create(const struct trace_header *header);
void summary_add(struct summary *summary, const struct trace_event *event);
bool summary_finish(struct summary *summary, struct error *error);
void summary_destroy(struct summary *summary);

#endif
