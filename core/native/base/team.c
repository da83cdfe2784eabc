#include "core/native/base/team.h"

#include "core/native/context.h"

#include <stdlib.h>

static int by_context_rank(const void *a, const void *b)
{
    return ((const struct team_member *)a)->context_rank -
           ((const struct team_member *)b)->context_rank;
}

static ry_result list_members(struct team *team, const ry_context *context,
                              const int *context_ranks)
{
    team->context_ranks = calloc(team->ranks, sizeof *team->context_ranks);
    team->sorted = calloc(team->ranks, sizeof *team->sorted);
    if (!team->context_ranks || !team->sorted)
        return report_no_memory();
    for (int rank = 0; rank < team->ranks; rank++) {
        ry_result result = context_check_rank(context, context_ranks[rank]);
        if (result)
            return result;
        team->context_ranks[rank] = context_ranks[rank];
        team->sorted[rank] = (struct team_member){context_ranks[rank], rank};
    }
    qsort(team->sorted, team->ranks, sizeof *team->sorted, by_context_rank);
    for (int i = 1; i < team->ranks; i++)
        if (team->sorted[i].context_rank == team->sorted[i - 1].context_rank)
            return report(RY_INVALID, "rank %d is in the team twice", team->sorted[i].context_rank);
    team->rank = team_from_context(team, context->rank);
    return team->rank < 0 ? report(RY_INVALID, "this rank, %d, is not in the team", context->rank)
                          : RY_OK;
}

ry_result team_create(const ry_context *context, uint32_t id, const int *context_ranks,
                      size_t count, struct team **made)
{
    if (id < 1 || id > RY_TEAM_MAX)
        return report(RY_INVALID, "a team's id is from 1 to %d, not %u", RY_TEAM_MAX, id);
    if (context_ranks && (count < 1 || count > (size_t)context->ranks))
        return report(RY_INVALID, "a team has from 1 to %d ranks, not %zu", context->ranks, count);
    struct team *team = malloc(sizeof *team);
    if (!team)
        return report_no_memory();
    *team = (struct team){id, context->rank, context_ranks ? (int)count : context->ranks};
    ry_result result = context_ranks ? list_members(team, context, context_ranks) : RY_OK;
    if (result)
        team_free(team);
    else
        *made = team;
    return result;
}

void team_free(struct team *team)
{
    free(team->context_ranks);
    free(team->sorted);
    free(team);
}

int team_from_context(const struct team *team, int context_rank)
{
    if (!team->sorted || context_rank < 0)
        return context_rank;
    const struct team_member *member = bsearch(&(struct team_member){context_rank}, team->sorted,
                                               team->ranks, sizeof *team->sorted, by_context_rank);
    return member ? member->rank : -1;
}
