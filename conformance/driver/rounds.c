#include "conformance/driver/rounds.h"

#include "common/random.h"

#include <stdlib.h>
#include <string.h>

bool round_begins_run(struct rank *rank, const struct trial *trial, uint64_t rounds)
{
    if (trial->first_round + 1 < rounds)
        trial_go_on_after(rank, trial->first_round);
    return trial->first_round < rounds;
}

void round_sets(struct rank *rank, const char *settings)
{
    struct phrase copy = phrase("%s", settings);
    for (char *rest = copy.text, *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        setenv(name, value, false);
        if (rank_index(rank) == 0)
            rank_note(rank, "with %s=%s", name, getenv(name));
    }
}

void round_sets_some(struct rank *rank, const char *const *lists, size_t count)
{
    struct random random = random_seeded(rank_seed(rank), count);
    for (size_t i = 0, first = random_below(&random, count); i < count; i++)
        if (!i || random_chance(&random, 0.3))
            round_sets(rank, lists[(first + i) % count]);
}
