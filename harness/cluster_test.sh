# shellcheck shell=bash
# The promises of world_test.c, between two hosts; and what a cluster alone can get wrong.
source scripts/hosts.sh
make_hosts 2

TMPDIR=$scratch NCCL_SOCKET_IFNAME=admin expect_status 0 "${mpirun[@]}" --host host1,host2 \
    "$BUILD/test/harness/world_test"
[[ -z ${SANITIZED:-} ]] || exit 0

# One task gives up before the run: the other says so, and does not wait for ever.
# shellcheck disable=SC2016
sed -i '$i [ "$host" != host2 ] || mount --bind /dev/null '"$scratch/plugin.so" "$scratch/enter"
sed -i 's|^#!/bin/sh$|#!/usr/bin/env -S unshare --mount sh|' "$scratch/enter"
cp "$BUILD/lib/libnccl-net-railyard.so" "$scratch/plugin.so"
# mpirun kills all tasks when one fails, so each stays until both have had their say.
# shellcheck disable=SC2016
TMPDIR=$scratch NCCL_SOCKET_IFNAME=admin expect_status 2 "${mpirun[@]}" --host host1,host2 sh -c '
    "$0" bench "$1/plugin.so"
    status=$?
    echo >>"$1/ended"
    until [ "$(wc -l <"$1/ended")" = 2 ]; do sleep 0.05; done
    exit $status' "$BUILD/bin/railyard" "$scratch"
expect_output '^railyard bench on host2: .*plugin.so is not a shared library'
expect_output '^railyard bench: lost contact with task 1 of the cluster, on host2'

# A host with a stale trace is named before anything runs.
railyard generate all_reduce --ranks 6 --ranks-per-node 2 --bytes 64K -o "$scratch/trace" >/dev/null
railyard generate all_reduce --ranks 6 --ranks-per-node 2 --bytes 32K -o "$scratch/stale" >/dev/null
sed -i "s|/dev/null $scratch/plugin.so|$scratch/stale $scratch/trace|" "$scratch/enter"
expect_status 2 on_hosts host1:2,host2 replay "$scratch/trace" --on live
expect_output 'trace differs on host2 \(task 2\)'

# Results name the hosts that ran them, whatever the trace says.
expect_status 0 railyard replay "$scratch/trace" --on live --json "$scratch/json"
expect_output '6 ranks on 1 node, .* live on launcher$'
expect_json "$scratch/json" '.hosts == ["launcher"] and .nodes == 1 and .trace_nodes == 3'

# A task is killed in mid-check. What had been found is written, and its repeat line has the launcher.
# shellcheck disable=SC2016 # the inner shell expands it
WRAPPER_DOES=crash-in-second-init,kill-task expect_status 0 env TMPDIR="$scratch" "${mpirun[@]}" \
    --mca orte_abort_on_non_zero_status 0 -x WRAPPER_DOES -x NCCL_SOCKET_IFNAME=admin \
    --host host1,host2 bash -c '"$@"; echo "status $?"' - "$BUILD/bin/railyard" check \
    "$BUILD/test/libnccl-net-wrapper.so" --on live --case init-twice --case listen-alone --json "$scratch/json"
expect_output '^  repeat +mpirun -H host1:1,host2:1 -np 2 --bind-to none env .*WRAPPER_DOES='
expect_json "$scratch/json" '.hosts == ["host1", "host2"] and .defects[0].rules == ["VER-6"] and
    (.stopped | test("lost contact with task 1 of the cluster, on host2"))'
