/* A one-sided histogram: the bins are spread over the ranks, and whoever draws a sample adds to its
 * bin, wherever that is. Rank 0 then gets every bin.
 *
 *   cc histogram.c -lrailyard -o histogram && railyard run --ranks 4 --on live -- ./histogram */
#include <railyard.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    BINS_A_RANK = 8,
    SAMPLES = 1000
};

static void must(ry_result result)
{
    if (result != RY_OK) {
        fprintf(stderr, "histogram: %s: %s\n", ry_result_name(result), ry_last_error());
        exit(1);
    }
}

static int bin_of(int rank, int sample, int ranks)
{
    uint32_t hash = (uint32_t)(rank * SAMPLES + sample) * 2654435761U;
    return (int)((hash >> 8) % (uint32_t)(ranks * BINS_A_RANK));
}

static int count_wrong_bins(ry_comm *comm, ry_window *window, int ranks)
{
    int bins = ranks * BINS_A_RANK, wrong = 0;
    uint64_t *counts = calloc(bins, sizeof *counts);
    if (!counts)
        return bins;
    for (int bin = 0; bin < bins; bin++)
        must(ry_get(comm, &counts[bin], sizeof *counts, window, bin / BINS_A_RANK,
                    bin % BINS_A_RANK * sizeof *counts, RY_OPTIONS(.flags = RY_UNORDERED), NULL));
    must(ry_flush(comm, RY_ALL_PEERS, RY_OPTIONS(.flags = RY_BLOCKING), NULL));

    for (int rank = 0; rank < ranks; rank++)
        for (int sample = 0; sample < SAMPLES; sample++)
            counts[bin_of(rank, sample, ranks)]--;
    for (int bin = 0; bin < bins; bin++)
        wrong += counts[bin] != 0;
    printf("histogram: %d samples in %d bins, %d wrong\n", ranks * SAMPLES, bins, wrong);
    free(counts);
    return wrong;
}

int main(void)
{
    ry_context *context;
    ry_comm *comm;
    ry_window *window;
    uint64_t mine[BINS_A_RANK] = {0};
    must(ry_context_create(NULL, &context));
    must(ry_comm_create(context, &comm));
    must(ry_window_create(comm, mine, sizeof mine, RY_SECONDS(30), &window));
    int rank = ry_rank(context), ranks = ry_ranks(context);

    must(ry_group_start(comm));
    for (int sample = 0; sample < SAMPLES; sample++) {
        int bin = bin_of(rank, sample, ranks);
        must(ry_signal(comm, window, bin / BINS_A_RANK, bin % BINS_A_RANK * sizeof *mine, 1, NULL,
                       NULL));
    }
    must(ry_group_end(comm));
    must(ry_barrier(comm, RY_OPTIONS(.flags = RY_BLOCKING), NULL));

    int wrong = rank == 0 ? count_wrong_bins(comm, window, ranks) : 0;

    /* The others serve rank 0's gets while they wait here. */
    must(ry_barrier(comm, RY_OPTIONS(.flags = RY_BLOCKING), NULL));
    must(ry_context_destroy(context));
    return wrong != 0;
}
