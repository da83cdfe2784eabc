# shellcheck shell=bash
# What a release stored opens whole today. Each folder holds files that that release wrote, and they
# never change: traces, the recordings behind two of them, and the `totals` that it showed for them.
source scripts/testing.sh

# Each field of each line of the first trace is in the second too.
same_lines() {
    jq -en --slurpfile old "$1" --slurpfile new "$2" '($old | length) == ($new | length) and
        all(range(1; $old | length); $new[.] + $old[.] == $new[.])' >/dev/null ||
        fail "$1 now imports as: $(cat "$2")"
}

for release in cli/released/*/; do
    while read -r trace totals; do
        expect_status 0 railyard show "$release$trace" --json "$scratch/shown"
        expect_json "$scratch/shown" ". + $totals == ."
        expect_status 0 railyard replay "$release$trace"
    done <"$release/totals"

    tar -xzf "$release/recordings.tar.gz" -C "$scratch" --no-same-owner
    for parts in "$scratch"/*.parts; do
        expect_status 0 railyard import "$parts" -o "$scratch/merged"
        same_lines "$release$(basename "$parts" .parts)" "$scratch/merged"
        rm -r "$parts"
    done

    expect_status 0 railyard replay "$release/timed.trace" --platform "$release/fitted.platform" \
        --against "$release/replay.json" --json "$scratch/compared"
    expect_json "$scratch/compared" ".against == $(cat "$release/replay.json")"
    (($(grep -c '^  all_reduce ' "$scratch/output") == 3)) || fail "rows are missing from the comparison"

    expect_status 0 railyard abi "$BUILD/test/libnccl-net-mutant.so" --against "$release/abi.json"
    expect_output 'Saved again, it would add'
    NCCL_NET_MUTANT=v8-speed-in-gigabits expect_status 1 railyard abi "$BUILD/test/libnccl-net-mutant.so" \
        --against "$release/abi.json"
    expect_output '^    \+ unlike other versions \(100\)'

    NCCL_NET_MUTANT=init-once railyard check "$BUILD/test/libnccl-net-mutant.so" --rule VER-4 --abi 12 \
        --brief --no-shrink --waive "$release/waivers" --json "$scratch/checked" >/dev/null || (($? == 1))
    expect_json "$scratch/checked" 'any(.results[]; .rule == "VER-4" and .status == "waived"
        and (.waiver | tostring | test("init fails after finalize")))'
done
