#include "conformance/native/mutants/mutant.h"

#include "core/native/collectives/reduce.h"
#include "core/native/onesided/atomic.h"

WRAP(calling_start);
void __wrap_calling_start(ry_context *context)
{
    __real_calling_start(context);
    for (int rank = 0; rank < context->rank && mutant("all-connect-to-all"); rank++)
        remote_use(context, rank);
}

WRAP(relay_note_end);
void __wrap_relay_note_end(struct remote *remote)
{
    if (!mutant("loss-not-relayed"))
        __real_relay_note_end(remote);
}

WRAP(cuda_current_path);
char *__wrap_cuda_current_path(void)
{
    return mutant("nics-by-place-on-host") ? NULL : __real_cuda_current_path();
}

WRAP(atomic_apply);
bool __wrap_atomic_apply(ry_context *context, const struct extent *word,
                         const struct atomic_update *update, uint64_t *previous)
{
    static unsigned applied;
    if (mutant("atomic-repeated") && ++applied == 300)
        __real_atomic_apply(context, word, update, previous);
    struct atomic_update seen = *update;
    if (mutant("compare-ignored") && seen.op == RY_ATOMIC_COMPARE_SWAP)
        seen.op = RY_ATOMIC_SWAP;
    return __real_atomic_apply(context, word, &seen, previous);
}

WRAP(match_find_message);
struct unexpected *__wrap_match_find_message(const struct tag_matcher *matcher, uint32_t space,
                                             int peer, int64_t tag)
{
    struct unexpected *plain = mutant("teams-share-tags") && space % 2 == 0
                                   ? __real_match_find_message(matcher, 0, peer, tag)
                                   : NULL;
    return plain ? plain : __real_match_find_message(matcher, space, peer, tag);
}

WRAP(team_from_context);
int __wrap_team_from_context(const struct team *team, int context_rank)
{
    int rank = __real_team_from_context(team, context_rank);
    return rank < 0 && context_rank >= 0 && mutant("outsiders-count") ? 0 : rank;
}

WRAP(reduce);
void __wrap_reduce(void *into, const void *from, size_t length, ry_type type,
                   ry_reduction reduction)
{
    __real_reduce(into, from, length,
                  type == RY_UINT32 && mutant("unsigned-as-signed") ? RY_INT32 : type, reduction);
}

WRAP(result_from_wire);
ry_result __wrap_result_from_wire(uint64_t result)
{
    return result == RY_PEER_LOST && mutant("loss-not-passed-on") ? RY_OK
                                                                  : __real_result_from_wire(result);
}
