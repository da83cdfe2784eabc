/* Who waits for whom, from group membership and sequence numbers.
 *
 * A rank is blocked by its earliest unfinished operation that some member has not issued. The
 * stalled ranks are those that somebody is blocked by, and that are not held up themselves. */
#ifndef RAILYARD_TRACES_SUMMARY_STALL_H
#define RAILYARD_TRACES_SUMMARY_STALL_H

#include "traces/summary/layout.h"

enum {
    STALL_MAX_ABSENCES = 1 << 22 /* of members from unfinished collectives, in all */
};

/* One unfinished collective, send or receive. */
struct wait {
    int64_t comm, seq, bytes; /* each may be TRACE_NONE */
    enum trace_op op;
    struct rank_list entered, absent;
    struct rank_list different; /* entered with another operation or size than most did */
    bool blocks;                /* it is what some rank is blocked by */
    bool is_cause;              /* it lacks a stalled rank */
    int64_t lead;               /* for the vote on its operation and size */
    bool is_delayed;
};

struct stall {
    const struct layout *layout;
    bool trusts_silence; /* a member of which the trace has nothing counts as absent */
    struct table positions, pairs, fronts;
    VECTOR(struct unfinished) unfinished;

    /* Set by stall_diagnose. */
    struct table waits;
    struct rank_list stalled;
    struct rank_list held_up; /* by ranks that are not stalled themselves */
    struct rank_list waiting; /* all that are blocked */
    struct rank_list inside;  /* stalled, but in an operation of their own that lacks nobody */
    int64_t absences;
    int64_t majority; /* in a deadlock: by how many the others outnumber them */
    bool is_deadlock; /* everybody waits for somebody: the fewer are taken for stalled */
};

void stall_init(struct stall *stall, const struct layout *layout, bool trusts_silence);
void stall_free(struct stall *stall);

/* Takes collectives and progress lines, in the trace's order. */
void stall_add(struct stall *stall, const struct trace_event *event);
/* For a trace without collectives: takes each call as it ends, and lastly those that never did. */
void stall_add_call(struct stall *stall, int64_t rank, const struct open_call *call);
/* False past STALL_MAX_ABSENCES. */
bool stall_diagnose(struct stall *stall);
/* Replaces the verdict, where it is only the echo of a mismatch by these ranks. */
void stall_overrule(struct stall *stall, const struct rank_list *culprits);

#endif
