#!/usr/bin/env bash
# The examples, live and simulated, and what `railyard run` says of programs that go wrong.
source scripts/testing.sh
examples=$BUILD/examples

expect_status 0 railyard run --ranks 3 -- "$examples/halo"
expect_output 'rank 2 of 3 has 0 wrong'
expect_status 0 railyard run --ranks 2 -- "$examples/histogram"
expect_output '2000 samples in 16 bins, 0 wrong'
expect_status 0 railyard run --ranks 4 --ranks-per-node 2 --fault random --seeds 3 -- "$examples/histogram.so"
expect_status 0 railyard run --ranks 5 --fault random --seeds 2 -- "$examples/hash_table.so"
expect_output '100 keys on 5 ranks, 0 wrong'

for run in first second; do
    expect_status 0 railyard run --ranks 5 --fault random --seed 7 --json "$scratch/$run" -- "$examples/halo.so"
done
expect_json "$scratch/first" '.status == "passed" and .ranks == 5'
expect_status 0 cmp "$scratch/first" "$scratch/second"

expect_status 2 railyard run --on sim -- "$examples/halo"
expect_output 'shared object'
expect_status 2 railyard run -- "$scratch/nothing"
expect_output 'No such file'
# shellcheck disable=SC2016 # each rank's shell expands it
expect_status 1 railyard run --ranks 3 -- sh -c 'exit $((RAILYARD_RANK == 1 ? 7 : 0))'
expect_output 'rank 1 exited with status 7'
expect_status 1 railyard run --timeout 50ms -- sleep 60
expect_output '2 of 2 ranks were still running'

# What follows leaks: it ends ranks in mid-run, or unloads LTTng, which keeps a block.
[[ -z ${SANITIZED:-} ]] || exit 0

expect_status 0 railyard run -- "$examples/halo.so"
expect_output 'rank 1 of 2 has 0 wrong'

expect_status 1 railyard run --ranks 3 --fault kill:rank=1:after=100 -- "$examples/halo.so"
expect_output 'rank 1 is lost'
expect_output 'repeat .*railyard run --ranks 3 .*--fault kill'

cat >"$scratch/stuck.c" <<'END'
#include <railyard.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words)
{
    ry_context *context;
    ry_comm *comm;
    if (count > 1 && atoi(words[1]) == atoi(getenv("RAILYARD_RANK")))
        return 0;
    ry_context_options options = {.size = sizeof options, .timeout_ns = RY_MILLISECONDS(500)};
    if (ry_context_create(&options, &context) || ry_comm_create(context, &comm))
        return puts(ry_last_error()), 1;
    if (getenv("POLLS") && !ry_recv(comm, NULL, 0, !ry_rank(context), 43, NULL, NULL))
        while (!ry_progress(comm))
            continue;
    return ry_recv(comm, NULL, 0, !ry_rank(context), 42, RY_OPTIONS(.flags = RY_BLOCKING), NULL);
}
END
cc -shared -fPIC "-I$BUILD/include" "$scratch/stuck.c" "-L$BUILD/lib" -lrailyard -o "$scratch/stuck.so"
expect_status 1 railyard run --on sim --stall 2s -- "$scratch/stuck.so"
expect_output 'rank 0 waits for rank 1: a receive with tag 42'
POLLS=1 expect_status 1 railyard run --on sim --stall 100ms -- "$scratch/stuck.so"
expect_output 'rank 0 waits for rank 1: a receive with tag 43'
expect_status 1 railyard run -- "$scratch/stuck.so" 1
expect_output 'rank 1 never came'

# A rank that exits without closing delivers what was reported sent, and is then lost to its peer.
cc "-I$BUILD/include" -o "$scratch/exits" -x c - "-L$BUILD/lib" -lrailyard <<'END'
#include <railyard.h>
#include <stdio.h>

int main(void)
{
    const ry_options *blocking = RY_OPTIONS(.flags = RY_BLOCKING);
    ry_context *context;
    ry_comm *comm;
    int count = 0;
    if (ry_context_create(NULL, &context) || ry_comm_create(context, &comm))
        return 1;
    for (int i = 0; ry_rank(context) == 0 && i < 20; i++)
        ry_send(comm, &i, sizeof i, 1, 0, NULL, NULL);
    for (int i; ry_rank(context) == 1 && !ry_recv(comm, &i, sizeof i, 0, 0, blocking, NULL);)
        count++;
    return ry_rank(context) == 1 && printf("%d arrived; %s\n", count, ry_last_error()) < 0;
}
END
expect_status 0 railyard run -- "$scratch/exits"
expect_output '20 arrived; rank 0 is lost: .*exited without closing'
