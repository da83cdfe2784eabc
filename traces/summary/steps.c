#include "traces/summary/steps.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_PERIOD = 4096
};

/* Only the end is compared, since a run starts with operations that set it up. */
static size_t period_of(const uint64_t *kinds, size_t count)
{
    size_t compared = count / 2 < LONGEST_PERIOD ? count / 2 : LONGEST_PERIOD;
    size_t best = 0, most = 0;
    for (size_t period = 1; period <= compared && most < compared; period++) {
        size_t matches = 0;
        for (size_t i = count - compared; i < count; i++)
            matches += kinds[i] == kinds[i - period];
        if (matches > most + compared / 200) {
            best = period;
            most = matches;
        }
    }
    return 4 * most >= 3 * compared ? best : 0;
}

size_t steps_count(const uint64_t *kinds, size_t count)
{
    size_t period = period_of(kinds, count), first = 0;
    while (period && first < count / 2 && kinds[first] != kinds[first + period])
        first++;
    return period ? (count - first + period / 2) / period : 0;
}

static int64_t lowest_joined(int64_t *joined, int64_t rank)
{
    while (joined[rank] != rank)
        rank = joined[rank] = joined[joined[rank]];
    return rank;
}

void steps_find_stages(struct timings *timings)
{
    int64_t ranks = timings->layout->rank_count;
    int64_t *joined = must_have(calloc(ranks, sizeof *joined));
    int64_t *stages = must_have(calloc(ranks, sizeof *stages));
    for (int64_t rank = 0; rank < ranks; rank++)
        joined[rank] = rank;
    for (size_t i = 0; i < table_count(&timings->pairs); i++) {
        int64_t pair[2];
        memcpy(pair, table_key(&timings->pairs, i), sizeof pair);
        int64_t a = lowest_joined(joined, pair[0]), b = lowest_joined(joined, pair[1]);
        joined[a > b ? a : b] = a > b ? b : a;
        timings->ranks[pair[0]].peers++;
    }
    for (int64_t rank = 0; rank < ranks; rank++)
        timings->ranks[rank].stage = stages[lowest_joined(joined, rank)]++;
    free(joined);
    free(stages);
}
