# shellcheck shell=bash
# RANKS simulated ranks start, pass a word round a ring, meet and close. Each may have few peers.
source scripts/testing.sh

cc -shared -fPIC -I"$BUILD/include" -x c - -L"$BUILD/lib" -lrailyard -o "$scratch/ring.so" <<'C'
#include <railyard.h>
#include <stdio.h>

int main(void)
{
    const ry_options *blocking = RY_OPTIONS(.flags = RY_BLOCKING);
    ry_context *context;
    ry_comm *comm;
    ry_info info = {.size = sizeof info};
    if (ry_context_create(NULL, &context) || ry_comm_create(context, &comm))
        return puts(ry_last_error()), 1;
    int rank = ry_rank(context), ranks = ry_ranks(context), before = (rank + ranks - 1) % ranks, heard;
    if (ry_send(comm, &rank, sizeof rank, (rank + 1) % ranks, 0, NULL, NULL) ||
        ry_recv(comm, &heard, sizeof heard, before, 0, blocking, NULL) ||
        ry_barrier(comm, blocking, NULL) || ry_context_info(context, &info))
        return puts(ry_last_error()), 1;
    if (rank == 0)
        printf("%d ranks; rank 0, which has the most peers, has %d\n", ranks, (int)info.peers);
    return heard != before || info.peers > 14 || ry_context_destroy(context);
}
C
expect_status 0 railyard run --on sim --ranks "${RANKS:-4096}" -- "$scratch/ring.so"
cat "$scratch/output"
