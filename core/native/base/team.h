/* The ranks of a communicator, and the space of its tags. The library works in the context's ranks;
 * entry points translate. */
#ifndef RAILYARD_CORE_NATIVE_BASE_TEAM_H
#define RAILYARD_CORE_NATIVE_BASE_TEAM_H

#include "core/native/base/report.h"

struct team_member {
    int context_rank, rank;
};

struct team {
    uint32_t id; /* 0 for the one that a context's plain communicators share */
    int rank, ranks;
    uint32_t collectives;       /* how many have started */
    int *context_ranks;         /* by rank; NULL if they are the same */
    struct team_member *sorted; /* by context rank; likewise */
};

/* Checks the list, which may be NULL for all ranks. Free *made with team_free. */
ry_result team_create(const ry_context *context, uint32_t id, const int *context_ranks,
                      size_t count, struct team **made);
void team_free(struct team *team);

static inline int team_to_context(const struct team *team, int rank)
{
    return team->context_ranks && rank >= 0 ? team->context_ranks[rank] : rank;
}

/* -1 for one that is no member. */
int team_from_context(const struct team *team, int context_rank);

/* Checks a rank that the caller gave, and makes it the context's. */
static inline ry_result team_translate(const struct team *team, int *rank)
{
    if (*rank < 0 || *rank >= team->ranks)
        return report(RY_INVALID, "there is no rank %d among %d", *rank, team->ranks);
    *rank = team_to_context(team, *rank);
    return RY_OK;
}

/* Its collectives' messages match in a space of their own. */
static inline uint32_t team_message_space(const struct team *team)
{
    return 2 * team->id;
}

static inline uint32_t team_collective_space(const struct team *team)
{
    return 2 * team->id + 1;
}

#endif
