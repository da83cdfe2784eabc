/* A halo exchange with groups: heat spreads around a ring that is cut into one strip a rank.
 *
 *   cc halo.c -lrailyard -o halo && railyard run --ranks 4 --on live -- ./halo
 *
 * Each rank also works the whole ring out alone, and compares. */
#include <railyard.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CELLS = 16,
    STEPS = 50,
    LEFTWARD = 0,
    RIGHTWARD = 1
};

static void must(ry_result result)
{
    if (result != RY_OK) {
        fprintf(stderr, "halo: %s: %s\n", ry_result_name(result), ry_last_error());
        exit(1);
    }
}

/* cells[0] and cells[count + 1] are the halo. */
static void diffuse(double *cells, int count)
{
    double left = cells[0];
    for (int i = 1; i <= count; i++) {
        double here = cells[i];
        cells[i] = (left + 2 * here + cells[i + 1]) / 4;
        left = here;
    }
}

static void exchange(ry_comm *comm, double *strip, int left, int right)
{
    const size_t cell = sizeof *strip;
    ry_request *requests[4];

    must(ry_group_start(comm));
    must(ry_send(comm, &strip[1], cell, left, LEFTWARD, NULL, &requests[0]));
    must(ry_send(comm, &strip[CELLS], cell, right, RIGHTWARD, NULL, &requests[1]));
    must(ry_recv(comm, &strip[0], cell, left, RIGHTWARD, NULL, &requests[2]));
    must(ry_recv(comm, &strip[CELLS + 1], cell, right, LEFTWARD, NULL, &requests[3]));
    must(ry_group_end(comm));

    must(ry_wait_all(comm, requests, 4, RY_SECONDS(30), NULL));
    for (int i = 0; i < 4; i++)
        must(ry_request_release(requests[i]));
}

int main(void)
{
    ry_context *context;
    ry_comm *comm;
    must(ry_context_create(NULL, &context));
    must(ry_comm_create(context, &comm));
    int rank = ry_rank(context), ranks = ry_ranks(context), total = ranks * CELLS;

    double strip[CELLS + 2], *ring = calloc(total + 2, sizeof *ring);
    if (!ring)
        return 1;
    for (int i = 1; i <= total; i++)
        ring[i] = i * i % 97;
    memcpy(strip, &ring[rank * CELLS], sizeof strip);

    for (int step = 0; step < STEPS; step++) {
        exchange(comm, strip, (rank + ranks - 1) % ranks, (rank + 1) % ranks);
        diffuse(strip, CELLS);

        ring[0] = ring[total];
        ring[total + 1] = ring[1];
        diffuse(ring, total);
    }

    int wrong = 0;
    for (int i = 1; i <= CELLS; i++)
        wrong += strip[i] != ring[rank * CELLS + i];
    printf("halo: rank %d of %d has %d wrong cells after %d steps\n", rank, ranks, wrong, STEPS);

    free(ring);
    must(ry_context_destroy(context));
    return wrong != 0;
}
