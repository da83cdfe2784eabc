/* The rules for a tuner. */
#include "conformance/gin/tuning.h"

static void expect_success(struct rank *rank, const struct tuning *tuning, void *unused)
{
    (void)unused;
    if (tuning->result != ncclSuccess)
        rank_fail(rank, phrase("%s succeeds", tuning->call).text, "%s returned %s, for %s",
                  tuning->call, plugin_result_name(tuning->result), tuning_words(tuning).text);
}

static void expect_usable_table(struct rank *rank, const struct tuning *tuning, void *unused)
{
    (void)unused;
    if (tuning->result != ncclSuccess)
        return;
    if (tuning->choice < 0)
        rank_fail(rank, "one entry stays usable", "none did, for %s", tuning_words(tuning).text);
    if (tuning->before[tuning->choice] == NCCL_ALGO_PROTO_IGNORE)
        rank_fail(rank, "an entry of -1 is not chosen", "it chose one: %s, for %s",
                  tuning_entry_name(tuning->choice).text, tuning_words(tuning).text);
    if (tuning->channels < 0 || tuning->chunk_bytes == 0)
        rank_fail(rank, "channels are not negative, and a chunk is not empty",
                  "it gave %d channels and chunks of %zu B, for %s", tuning->channels,
                  tuning->chunk_bytes, tuning_words(tuning).text);
}

static void expect_agreement(struct rank *rank, const struct tuning *tuning, void *unused)
{
    (void)unused;
    struct answer {
        int64_t choice, channels, chunk_bytes;
    } mine = {tuning->choice, tuning->channels, (int64_t)tuning->chunk_bytes}, theirs;
    if (rank_index(rank) == 1)
        rank_send(rank, 0, &mine, sizeof mine);
    else if (rank_receive(rank, 1, &theirs, sizeof theirs) != sizeof theirs ||
             theirs.choice != mine.choice || theirs.channels != mine.channels ||
             theirs.chunk_bytes != mine.chunk_bytes)
        rank_fail(rank, "ranks choose alike", "two differ, for %s", tuning_words(tuning).text);
}

static void sweep(struct rank *rank, const struct trial *trial)
{
    static void (*const visitors[])(struct rank *, const struct tuning *, void *) = {
        expect_success, expect_usable_table, expect_agreement};
    struct error error;
    struct plugin *plugin = plugin_open(rank, trial->plugin, PLUGIN_ANY, &error);
    if (!plugin)
        rank_fail(rank, "the library loads", "%s", error.text);
    /* Ranks never ask at the same moment. */
    rank_sleep(rank, (uint64_t)rank_index(rank) * 1234567);
    tuning_sweep(rank, plugin, trial->abi, visitors[trial->check->variant], NULL);
}

static const struct rule rules[] = {
    {"GIN-27", RULE_MUST, "a tuner returns success",
     "Its header promises a fall-back, but an error fails the communicator or the collective."},
    {"GIN-28", RULE_MUST, "a tuner leaves a choice that NCCL can run",
     "The costs are one flat array of the rows that NCCL names. An entry of -1 cannot be run, and "
     "one of the others must stay usable."},
    {"GIN-29", RULE_MUST, "a tuner chooses alike on every rank",
     "Each rank asks its own copy, and NCCL does not compare the answers."},
    {0},
};

static const struct check_case cases[] = {
    {"GIN-27", "tuner-succeeds", "Asks about each collective and size, on 2 to 4,096 ranks.", sweep,
     CASE_NO_FAULTS, .ranks = 1, .variant = 0},
    {"GIN-28", "tuner-table",
     "Asks the same, with entries that the hardware or the user rules out.", sweep, CASE_NO_FAULTS,
     .ranks = 1, .variant = 1},
    {"GIN-29", "tuner-agrees", "Asks two ranks the same, at different times.", sweep,
     CASE_NO_FAULTS, .variant = 2},
    {0},
};

CHECK_TOPIC(.order = 82, .title = "Tuners", .table = INTERFACE_TUNER, .rules = rules,
            .cases = cases);
