/* What a trace holds, gathered in one pass. */
#ifndef RAILYARD_TRACES_SHOW_SUMMARY_H
#define RAILYARD_TRACES_SHOW_SUMMARY_H

#include "traces/show/stall.h"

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
    const struct stall *stall; /* the one that applies */
    struct table counted;      /* of 64 bits, by comm and seq / 64 */
    struct table turns;        /* of int64_t: stand-ins for absent sequence numbers */
    VECTOR(int64_t) shared;    /* by comm: its collectives that name no rank */
};

/* Call summary_free whatever the result. */
bool summary_read(struct summary *summary, const char *path, struct error *error);
void summary_free(struct summary *summary);

/* Reads the trace again, to draw it. */
bool summary_write_timeline(const struct summary *summary, const char *path, const char *output,
                            struct error *error);
void summary_print(FILE *out, const struct summary *summary, const char *title);

#endif
