#!/usr/bin/env bash
# Findings from NCCL's log.
source scripts/testing.sh
source traces/diagnose/testing.bash

# job ODD_RANK NAME COUNT [TYPE [ROOT]]: its second collective is a broadcast of 71 floats on the rest.
job() {
    starts 4
    for rank in 0 1 2 3; do
        issues "$rank" 0 AllReduce 8
        if [[ $1 == *$rank* ]]; then issues "$rank" 1 "${@:2}"; else issues "$rank" 1 Broadcast 71; fi
    done
}

job none >"$input"; finds ''
for odd in 'AllReduce 71:operation' 'Broadcast 72:size' 'Broadcast 71 2:type' 'Broadcast 71 7 3:root'; do
    read -ra call <<<"${odd%:*}"
    job 0 "${call[@]}" >"$input"; finds 'mismatch 0 h0'
    expect_output "a mismatch of ${odd#*:}\."
done
job 01 Broadcast 72 >"$input"; finds 'mismatch - -'
expect_json "$scratch/show.json" '.findings[0].suspect_ranks == [0, 1, 2, 3]'

# The culprit runs on, and its peers' connections fail: both are echoes. So it is after `import`.
{
    job 2 AllReduce 71
    issues 2 2 AllReduce 9
    says 3 'net.cc:1 NCCL WARN socketProgress: Connection closed by remote peer h0<4000>'
} >"$input"
finds 'mismatch 2 h1'
expect_json "$scratch/show.json" '.stalled_ranks == [2]'
railyard import "$input" -o "$scratch/trace" >/dev/null
finds 'mismatch 2 h1' "$scratch/trace"

job none | grep -v '103:.*Broadcast' >"$input"; finds 'stall 3 h1'
job none | grep -v '10[123]:.*Broadcast' >"$input"; finds 'stall - -'
{ job none && issues 1 2 Recv 5 7 2; } >"$input"; finds 'stall 2 h1'
{ job none && issues 1 2 Recv 5 7 2 && issues 2 2 Send 6 7 1; } >"$input"; finds 'mismatch - -'
starts 4 | grep -v ':103:' | sed 's/COMPLETE/START/' >"$input"; finds 'stall 3 -'

# Where opCount stands still, a lost line or a log's cut head must not look like a mismatch.
for rank in 0 1 2 3; do for count in 1 2 3 1 2 3 1 2 3 1 2 3; do issues "$rank" 0 AllReduce "$count"; done; done >"$scratch/calls"
{ starts 4 && sed 14d "$scratch/calls"; } >"$input"; finds ''
sed 1d "$scratch/calls" >"$input"; finds ''
# Nor must groups that an old log does not tell apart.
for rank in 0 1 2 3; do
    informs "$rank" "comm 0xa0 rank $((rank / 2)) nranks 2 cudaDev $((rank % 2)) - Init COMPLETE"
    issues "$rank" 0 AllReduce $((rank % 3 ? 5 : 6)) | sed 's/nranks=4/nranks=2/'
done >"$input"
finds ''

fails() { says "$1" "net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.$2<41110> with ${3:-status=12 opcode=0}"; }
for status in 'error 12, opcode 0' 'status=12 opcode=0' 'status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)'; do
    { starts 8 && fails 2 2 "$status" && fails 6 2 "$status"; } >"$input"; finds 'network-error 4,5 h2'
    expect_output 'h1 and h3 lost 10.0.0.2, which is h2: retries ran out'
done
{ starts 8 && fails 0 1 && fails 1 3; } >"$input"; finds 'network-error 0,1 h0'
{ starts 8 && fails 0 1 && fails 2 0; } >"$input"; finds 'network-error - -'
{ starts 8 && fails 0 1 && fails 2 2 && fails 4 3; } >"$input"; finds 'network-error 6,7 h3'
{ starts 8 && fails 0 1 'status=5 opcode=0' && fails 2 0 'status=4 opcode=0'; } >"$input"; finds 'network-error 2,3 h1'
{ job none | grep -v '100:.*Broadcast' && fails 0 1; } >"$input"; finds 'network-error 2,3 h1'
{ fails 0 9 && fails 2 9; } >"$input"; finds 'network-error - 10.0.0.9'
for pair in '0 1' '2 0' '4 1'; do
    fails "${pair% *}" "${pair#* }" "status=12 (Send) localGid ::ffff:9.0.0.$((${pair% *} / 2)) remoteGids::ffff:9.0.0.${pair#* }"
done >"$input"
finds 'network-error - h1'
for rank in 0 2; do
    says "$rank" 'cq:1 NCCL WARN NET/OFI Request 0x1 completed with error. RC: 103. Error: 4126 (Unresponsive receiver' \
        "My EFA addr: fi_addr_efa://[fe80::$rank]:0:1 My host id: i-$rank Peer EFA addr: fi_addr_efa://[fe80::9]:0:1 Peer host id: i-9)"
done >"$input"
finds 'network-error - i-9'
{ starts 4 && says 2 'ib.cc:1 NCCL WARN NET/IB : mlx5_3:1 Got async event : port error'; } >"$input"; finds ''
fails 0 1 >>"$input"; finds 'network-error 2,3 h1'
{ starts 6 && says 0 'socket.cc:1 NCCL WARN socketProgress: Connection closed by remote peer h2.example<40>'; } >"$input"
finds 'unresponsive - h2'

starts 4 >"$input"; finds ''
starts 4 Socket >"$input"; finds 'socket-fallback - h0,h1'
informs 0 'NCCL_NET set by environment to Socket' >>"$input"; finds ''
starts 2 Socket >"$input"; finds ''
starts 6 | sed '/^h1/s/network IB/network Socket/' >"$input"; finds 'socket-fallback 2,3 h1'
# each TEXT ODD_TEXT: what the ranks of h0 and h1, and of h2, say.
each() { starts 6 && for rank in 0 2; do informs "$rank" "$1"; done && informs 4 "$2"; }
via='Channel 00/0 : 0[0] -> 2[0] [receive] via NET/IB/0'
each "$via/GDRDMA" "$via/GDRDMA" >"$input"; finds ''
each "$via/GDRDMA" "$via" >"$input"; finds 'no-gpu-direct 4,5 h2'
each "$via" "$via" >"$input"; finds 'no-gpu-direct - h0,h1,h2'
each 'NCCL version 2.27.5+cuda12.8' 'NCCL version 2.21.5+cuda12.4' >"$input"; finds 'mismatch 4,5 h2'
each 'NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB' 'NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB' >"$input"
finds 'slow-host 4,5 h2'
each 'NCCL_ALGO set by environment to Ring' 'NCCL_ALGO set by environment to Tree' >"$input"; finds 'mismatch 4,5 h2'
{ starts 2 && starts 2 | sed 's/^h0/h5/; s/commId 0x7/commId 0x8/'; } >"$input"; finds 'separate-jobs - -'

{ job none && informs 0 'NCCL_NET_TOKEN set by environment to hunter2'; } >"$input"
railyard import "$input" -o - 2>&1 | { ! grep -q hunter2; } || fail "a secret reached the trace"
informs 0 'comm 0xa0 rank 0 nranks 1048577 cudaDev 0 - Init COMPLETE' >"$input"
expect_status 2 railyard show "$input"
expect_output 'more than 1048576 ranks'
