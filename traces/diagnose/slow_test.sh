#!/usr/bin/env bash
# Stragglers and slow rails in simulated jobs. scripts/soak.d/slow-jobs.sh runs many more.
source scripts/testing.sh
source traces/diagnose/testing.bash

printf 'version = 2\nbase = p4d\nnic_gbps = 5\n' >"$scratch/platform"

# simulate KIND WIDTH SLOW_RANK SLOWDOWN [OPTION...], with four ranks.
simulate() {
    LD_LIBRARY_PATH=$BUILD/lib expect_status 0 railyard run --ranks 4 --platform "$scratch/platform" "${@:5}" -- \
        "$BUILD/test/traces/measure/slow_job.so" "$scratch" "$1" "$2" 1 "$3" "$4"
    {
        echo '{"format":"railyard-trace","version":1,"ranks":4}'
        jq -nc --argjson width "$2" '[range(4)] as $all | ($all[] | {type: "rank", rank: ., host: "h\(.)"}),
            ([$all] + ($all | group_by(. / $width | floor) + group_by(. % $width)) | to_entries[] |
                {type: "comm", comm: .key, size: (.value | length), members: .value})'
        cat "$scratch"/rank?
    } >"$input"
}

simulate ddp 1 0 1; finds ''
simulate ddp 1 2 1.3; finds 'straggler 2 h2' "$input" --html "$scratch/page"
expect_output 'late in 12 of 12 steps'
for section in 'Who waits for whom' 'Lateness by rank and step' 'Bus bandwidth by size' Hosts; do
    grep -q "<h2>$section" "$scratch/page" || fail "the page lacks '$section'"
done
simulate fsdp 1 0 1.3; finds 'straggler 0 h0'
# Rank 2 comes late to its data-parallel group too, since it waits for rank 3.
simulate tensor 2 3 1.3; finds 'straggler 3 h3'
simulate pipeline 1 0 1; finds ''
simulate pipeline 1 1 1.5; finds 'straggler 1 h1'
simulate pipeline 1 3 1.25; finds ''
expect_output 'as a heavier stage'
simulate fsdp 1 0 1 --fault slow-rail:rank=1:factor=3; finds 'slow-host 1 h1'

# timed DURATION: four ranks' 20 all-reduces, in ms, by a jq expression of $rank and $step.
timed() {
    jq -nc "{format: \"railyard-trace\", version: 1, ranks: 4}, {type: \"comm\", comm: 0, size: 4},
        (range(4) as \$rank | range(20) as \$step | {type: \"collective\", comm: 0, op: \"all_reduce\", rank: \$rank,
            seq: \$step, bytes: 8, time_ns: (\$rank * 7e9 + \$step * 1e8), duration_ns: (($1) * 1e6)})" >"$input"
}
# shellcheck disable=SC2016
{
    timed 'if $step == 0 and $rank != 1 then 90 else 5 end'; finds ''
    timed 'if $step % 4 == 0 and $rank != 1 then 50 else 5 end'; finds 'straggler 1 -'
    expect_output 'late in 5 of 20 steps'
    timed 'if $step % 4 != $rank then 50 else 5 end'; finds ''
}
