/* Where the members of a communicator first disagree on what they issue. */
#ifndef RAILYARD_TRACES_SUMMARY_DIVERGENCE_H
#define RAILYARD_TRACES_SUMMARY_DIVERGENCE_H

#include "traces/summary/layout.h"

/* What must be the same on every member. What is not known agrees with anything. */
struct signature {
    int64_t op, bytes, root;
    const char *datatype;
};

struct side {
    struct signature signature;
    struct rank_list ranks;
};

struct divergence {
    int64_t comm, seq;
    VECTOR(struct side) sides; /* the largest first */
};

struct divergences {
    struct layout *layout;
    bool from_log; /* which shows what was issued, with each call's own arguments */
    bool pairs_transfers;
    struct table parties, series, blocks, signatures;
    VECTOR(struct divergence) found; /* by divergences_finish */
};

void divergences_init(struct divergences *divergences, struct layout *layout, const char *source);
void divergences_free(struct divergences *divergences);

/* Takes one rank's collective. True unless another member has shown it already. */
bool divergences_add(struct divergences *divergences, const struct trace_event *event);
/* Also marks, in the layout, the comms whose lines seem to be lost or out of step. */
void divergences_finish(struct divergences *divergences);

/* Adds the ranks that differ from most, if most agree. */
bool divergence_culprits(const struct divergence *divergence, struct rank_list *ranks);

#endif
