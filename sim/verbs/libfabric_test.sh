# shellcheck shell=bash
# A sample of --libfabric, on the installed library. scripts/soak.d/real-efa.sh runs all of it.
source scripts/testing.sh
library=$(pkg-config --variable=libdir libfabric)/libfabric.so.1
release=$(pkg-config --modversion libfabric)
grep -qa efadv_query_device "$library" || skip "$library was built without the efa provider"
real=(--libfabric "$library" --platform p4d)

trace=$scratch/ring.trace
railyard generate all_reduce --ranks 2 --ranks-per-node 1 --bytes 1MiB --channels 1 -o "$trace" >/dev/null
digest() { railyard replay "$trace" "${real[@]}" --fault reorder --seed "$1" --json - | jq -er .digest; }
first=$(digest 1)
[[ $(digest 1) == "$first" ]] || fail "one seed gave two runs"
[[ $(digest 2) != "$first" ]] || fail "two seeds gave one run"

expect_status 0 railyard check "${real[@]}" --abi 12 --brief --case every-call --case abort-and-linger \
    --case receives-end-in-error --case silent-receiver --json "$scratch/check.json"
expect_output "efa, 1 rail, libfabric $release"
expect_json "$scratch/check.json" ".libfabric == \"$release\" and .passed == 8"

expect_status 0 railyard replay "$trace" "${real[@]}" --json "$scratch/replay.json"
expect_output "simulated on p4d, efa, libfabric $release, seed 1"
expect_json "$scratch/replay.json" ".libfabric == \"$release\" and .provider == \"efa\""

# The device says what holds a hang up, and the command that repeats it names the library.
expect_status 1 railyard replay "$trace" "${real[@]}" --fault rail-late:after=20:for=9s --timeout 1s
expect_output 'NIC 0, queue pair [0-9]+: send of [0-9]+ B to rank [01] is held by a dead rail'
expect_output "repeat .*--libfabric $library"

refused() {
    expect_status 2 railyard replay "$trace" --libfabric "${@:2}"
    expect_output "$1"
    (($(wc -l <"$scratch/output") == 1)) || fail "more than one line: $(<"$scratch/output")"
}
LC_ALL=C sed 's/efadv_/other_/g' "$library" >"$scratch/libfabric.so.1"
refused 'was built without the efa provider' "$scratch/libfabric.so.1"
refused 'is not libfabric' "$BUILD/lib/libnccl-net-railyard.so"
refused 'No such file' "$scratch/absent"
refused 'needs a platform with EFA' "$library" --platform tcp
refused 'runs only with --provider efa or efa-direct' "$library" --provider tcp
refused 'needs the simulator' "$library" --on live
