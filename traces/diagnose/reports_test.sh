#!/usr/bin/env bash
# Findings from PyTorch's watchdog, from launchers and from NCCL's RAS.
source scripts/testing.sh
source traces/diagnose/testing.bash

# times_out RANK SEQ [OP [ELEMENTS [GROUP POSITION]]]
times_out() {
    echo "[rank$1]:[E203 04:15:06.1 ProcessGroupNCCL.cpp:632] [Rank ${6:-$1}] Watchdog caught collective operation timeout:" \
        "WorkNCCL(SeqNum=$2, OpType=${3:-ALLREDUCE}, NumelIn=${4:-8}, NumelOut=${4:-8}, Timeout(ms)=600000) ran for 600011 milliseconds before timing out."
    echo "[rank$1]:[E203 04:15:06.2 ProcessGroupNCCL.cpp:2271] [PG ID 1 PG GUID ${5:-0}(pg) Rank ${6:-$1}]  failure detected by" \
        "watchdog at work sequence id: $2 PG status: last enqueued work: $2, last completed work: $(($2 - 1))"
}
# dumps RANK ENQUEUED COMPLETED
dumps() {
    echo "[rank$1]:[E203 04:15:07.1 ProcessGroupNCCL.cpp:1746] [PG ID 0 PG GUID 0(pg) Rank $1] Received a dump signal due to" \
        "a collective timeout from  rank 1. Last enqueued NCCL work: $2, last completed NCCL work: $3.This is most likely"
}
all() { for rank; do times_out "$rank" 31; done; }
# exits RANK CODE
exits() { printf '  host      : h%d\n  rank      : %d (local_rank: 0)\n  exitcode  : %d (pid: 5)\n' $(($1 / 2)) "$1" "$2"; }

{ all 0 1 3 && dumps 2 30 30; } >"$input"; finds 'stall 2 -'
starts 4 >>"$input"; finds 'stall 2 h1'
{ all 0 1 3 && dumps 2 31 30; } >"$input"; finds 'stall - -'
{ all 0 1 3 && dumps 2 31 31; } >"$input"; finds 'stall - -'
all 0 1 2 3 >"$input"; finds 'stall - -'
all 1 2 3 >"$input"; finds 'stall 0 -'
{ dumps 0 31 30 && dumps 1 30 30 && dumps 2 33 30; } >"$input"; finds 'stall 1 -'
# A line that is wrapped, or joined to another, is no silence.
{ all 0 1 3 && all 2 | sed -n 1p | fold -w 135; } >"$input"; finds 'stall - -'
{ all 0 1 && all 2 3 | grep Watchdog | tr -d '\n' && echo && all 4; } >"$input"; finds 'stall - -'
all 3 6 >"$input"; finds 'stall - -'
all 8 9 10 11 12 13 14 15 >"$input"; finds 'stall - -'
{ all 0 1 3 && times_out 2 31 BROADCAST; } >"$input"; finds 'mismatch 2 -'
{ all 0 1 3 && times_out 2 31 ALLREDUCE 9; } >"$input"; finds 'mismatch 2 -'
sed -i '/PG status/d; s/^\[rank.\]://' "$input"; finds 'mismatch 2 -'
for rank in 0 1 2; do times_out "$rank" 31 ALLTOALL_BASE $((rank ? 5 : 6)); done >"$input"; finds 'stall - -'
# Rank 1 is idle in the default group only because it waits in another, and groups may differ.
{ all 0 2 3 && times_out 1 7 BROADCAST 8 5 0 && dumps 1 30 30; } >"$input"; finds 'stall - -'
{ times_out 0 7 ALLREDUCE 8 4 0 && times_out 1 7 ALLREDUCE 8 4 1 && times_out 2 7 BROADCAST 9 5 0; } >"$input"
finds 'stall - -'

{ exits 0 -15 && exits 3 -9; } >"$input"; finds 'unresponsive 3 h1'
{ all 0 1 2 3 && exits 0 -6 && exits 3 -9; } >"$input"; finds 'stall - -'
echo '[rank1]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error' >"$input"
finds 'cut-short - -'
printf '[rank1]: Last error:\n[rank1]: socketStartConnect: Connect to 10.0.0.7<5> failed : No route to host\n' >>"$input"
finds 'network-error - 10.0.0.7'

# A rank's own exception is the cause, unless it follows its timeout, or most ranks raise one.
raises() { for rank in "${@:2}"; do echo "[rank$rank]: $1"; done; }
{ raises 'torch.OutOfMemoryError: CUDA out of memory.' 2 && all 3 5; } >"$input"; finds 'cut-short 2 -'
all 2 >>"$input"; finds 'stall - -'
{ raises 'KeyError: 3' 0 1 3 && raises '    raise ValueError: no' 2; } >"$input"; finds 'cut-short - -'
{ raises 'RuntimeError: Connection reset by peer' 1 && all 3 5; } >"$input"; finds 'stall - -'
{ echo '[rank1]:[E] [PG 0 Rank 1] Process group watchdog thread terminated with exception: CUDA error: ECC' && all 4; } >"$input"
finds 'cut-short 1 -'
for pair in 0:5:2:6 1:5:2:6 2:6:0:5; do
    IFS=: read -r rank own other theirs <<<"$pair"
    call='is running collective: CollectiveFingerPrint(SequenceNumber=4, OpType=ALLREDUCE, TensorShape=[2,'
    echo "[rank$rank]: RuntimeError: Detected mismatch between collectives on ranks. Rank $rank $call $own]), but Rank $other $call $theirs])."
done >"$input"; finds 'mismatch 2 -'
expect_output '12 elements.* 10 elements'
for rank in 0 2 3; do times_out $rank 3 BROADCAST; done >"$input"; finds 'stall - -'
echo 'srun: error: Node failure on h7' >"$input"; finds 'unresponsive - h7'
printf 'h1.example: rank 2 died from signal %d\n' 11 15 >"$input"; finds 'unresponsive 2 h1'
# A warning of any kind is fatal if the error reaches one of NCCL's calls.
{ says 0 'shm.cc:7 NCCL WARN failed to extend /dev/shm/x' && informs 0 'net.cc:9 -> 2'; } >"$input"; finds ''
informs 0 'init.cc:9 -> 2' >>"$input"; finds 'cut-short - -'
expect_output 'evidence .*failed to extend'

# held PARTNER: ranks 0 and 2 are missing from a collective of eight, and 0 is still in one with PARTNER.
held() {
    local entry='{"type":"collective","rank":%d,"comm":%d,"seq":1,"op":"all_reduce","bytes":8,"state":"scheduled"}\n'
    echo '{"format":"railyard-trace","version":1,"ranks":8,"source":"flight-recorder"}'
    printf '{"type":"comm","comm":%d,"size":%d,"members":[%s]}\n' 0 8 0,1,2,3,4,5,6,7 1 2 "0,$1" 2 2 2,3
    # shellcheck disable=SC2059
    printf "$entry" 0 1 "$1" 1 2 2 3 2 1 0 3 0 4 0 5 0 6 0 7 0
}
held 1 >"$input"; finds 'stall 0,2 -'
held 2 >"$input"; finds 'stall - -'

# report LINE...: on 16 GPUs, in one communicator of all and four of four.
report() {
    printf '%s\n' 'Job summary' '(total)   per node  per process    (total)  (total)' '  2  8  1  16  16' \
        '    0         1         2         8        16        16   RUNNING  MISMATCH' \
        '    1         4         1         4         4        16   RUNNING  MISMATCH' "$@"
}
# differs COMM OP OTHERS THEIR_COUNT RANK ITS_COUNT [PROCESS]
differs() {
    printf '%s\n' "#$1 (1c4be07d55a0f39${1: -1}) MISMATCH" "  Communicator ranks have different $2 operation counts" \
        "  $3 ranks have launched up to operation $4" \
        "  Rank $5 has launched up to operation $6 -- GPU 3 managed by process ${7:-51} on node 10.0.0.1"
}
report >"$input"; finds ''
report "$(differs 0-0 AllReduce 15 20 11 19)" >"$input"; finds 'stall 11 10.0.0.1'
report "$(differs 0-0 AllReduce 15 90 11 89)" >>"$input"; finds ''
report "$(differs 0-0 AllReduce 15 20 11 19)" "$(differs 0-0 Broadcast 15 4 11 5)" >"$input"; finds 'mismatch 11 10.0.0.1'
report "$(differs 0-0 collective 15 20 11 19)" >"$input"; finds 'stall 11 10.0.0.1'
report "$(differs 0-0 AllGather 15 20 11 21)" >"$input"; finds 'stall - -'
# A rank of a smaller communicator is not that rank of the job; the log knows the process.
report "$(differs 1-1 AllReduce 3 20 0 19 103)" >"$input"; finds 'stall - 10.0.0.1'
starts 16 >>"$input"; finds 'stall 3 h1'
report '#0-0 (1c4b) INCOMPLETE' '  Missing communicator data from 1 rank' \
    '  Rank 5 -- GPU 5 managed by process 9 on node 10.0.0.2' "$(differs 0-0 AllReduce 14 20 11 19)" >"$input"
finds 'unresponsive 5 10.0.0.2'

member() { echo "{\"rank\": $1, \"host\": \"10.0.0.$1\", \"pid\": 9, \"cuda_dev\": 0, \"nvml_dev\": 0$2}"; }
counted() { member "$1" ", \"collective_counts\": {\"Broadcast\": 1, \"AllReduce\": $2}"; }
# document COUNT MISSING
document() {
    echo "{\"communicators_count\": 1, \"communicators\": [{\"hash\": \"0x1c\", \"size\": 4, \"ranks\": [$(counted 0 7), $(counted 1 7),"
    echo "$(counted 2 "$1")], \"missing_ranks\": [$2]}], \"ras\": {\"timeouts_count\": 0}}"
}
document 7 '' >"$input"; finds ''
document 6 '' >"$input"; finds 'stall 2 10.0.0.2'
# As NCCL 2.28.9 writes it, a comma short.
document 7 "$(member 3 ' "status": {"unresponsive": true, "considered_dead": false}')" >"$input"
finds 'unresponsive 3 10.0.0.3'

# How a rank ended says more than that it no longer answers.
{ cat traces/import/fixtures/ras.json && raises 'KeyError: 1' 3; } >"$input"; finds 'cut-short 3 10.0.0.2'

# JSON whose keys were sorted, and JSON that was pasted in Markdown.
command jq -S . traces/import/fixtures/ras.json | sed 's/^/[1,0]<stdout>:/' >"$input"; finds 'unresponsive 3 10.0.0.2'
{ echo '```json' && cat traces/import/fixtures/nccl-tests.json && printf '\n```\nThanks\n'; } >"$input"; finds ''
