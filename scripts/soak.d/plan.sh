# shellcheck shell=bash
# railyard plan on each released NCCL in TEST_NCCL, a list with colons. With aws-ofi-nccl in
# TEST_OFI_PLUGIN, our plugin must get at least what that one gets, and that one what a real p5 logged.
source scripts/testing.sh
[[ ${TEST_NCCL:-} ]] || skip "TEST_NCCL names no libnccl.so.2"
ours=$BUILD/lib/libnccl-net-railyard.so
real=../shared/samples/timing/p5-efa/n2-all_reduce.txt.gz

# plan NAME ARGUMENT...
plan() { expect_status 0 railyard plan --nccl "$nccl" --json "$scratch/$1" "${@:2}"; }
routes() {
    grep -aE 'Channel [0-9]+/16 :|via NET|INFO Trees' | sed -E 's/.*NCCL INFO //; s,NET/[^/]*/,NET/,; s/ +/ /g' |
        sort -u
}

IFS=: read -ra libraries <<<"$TEST_NCCL"
for nccl in "${libraries[@]}"; do
    plan own --platform ib
    expect_json "$scratch/own" '.gpu_direct and .network == "IB" and .net_gbps > 350'
    NCCL_NET_GDR_LEVEL=LOC NCCL_ALGO=Ring plan own --platform ib --ranks-per-node 2
    expect_json "$scratch/own" '(.gpu_direct | not) and (.gpus[0].why | test("GDR_LEVEL")) and
        all(.choices[]; .algorithm // "ring" | . == "ring")'
    for platform in p4d p5 p5en p6; do
        plan ours --platform $platform --plugin "$ours"
        expect_json "$scratch/ours" '.gpu_direct'
        [[ ${TEST_OFI_PLUGIN:-} ]] || continue
        plan theirs --platform $platform --plugin "$TEST_OFI_PLUGIN" --log "$scratch/log"
        jq -s . "$scratch/ours" "$scratch/theirs" >"$scratch/both"
        expect_json "$scratch/both" '.[1].gpu_direct and
            (map([.net_gbps, .ring_gbps, .channels, .nvls_channels, .p2p_channels]) | transpose | all(.[0] >= .[1]))
            and (map([.choices[].protocol]) | .[1] - .[0] == [])'
        jq -r --arg platform $platform '"\(.[0].nccl) \($platform): \(map(.net_gbps)) Gbit/s, " +
            "\(map(.channels)) channels, \(map(.choices | map(del(.nccl_estimate_us))) | transpose |
            "\(map(select(.[0] == .[1])) | length) of \(length)") choices alike"' "$scratch/both"
        # The log is of 2.22.3, and later releases lay other rings.
        if [[ $platform == p5 && -e $real ]] && jq -e '.nccl < "2.27"' "$scratch/theirs" >/dev/null; then
            comm -23 <(routes <"$scratch/log") <(zcat $real | routes) >"$scratch/other"
            [[ $(routes <"$scratch/log" | wc -l) -ge 72 && ! -s $scratch/other ]] ||
                fail "a real p5 did not log: $(head -n 3 "$scratch/other")"
        fi
    done
done
