# shellcheck shell=bash disable=SC2154
# For the tests of findings, after scripts/testing.sh.

input=$scratch/input

# finds FINDINGS [PATH...]: "KIND RANKS HOSTS" for each, parted by "; ". "-" is an empty list.
finds() {
    local found
    expect_status 0 railyard show "${2:-$input}" "${@:3}" --json "$scratch/show.json"
    found=$(jq -r 'def listed: if . == [] then "-" else map(tostring) | join(",") end;
        [.findings[] | "\(.kind) \(.ranks | listed) \(.hosts | listed)"] | join("; ")' "$scratch/show.json")
    [[ $found == "$1" ]] || fail "found '$found', not '$1': $(head -n 30 "$scratch/output")"
}

# says RANK TEXT: a line of NCCL's log, from a job with two ranks on each of hosts h0, h1, ...
says() { echo "h$(($1 / 2)):$((100 + $1)):7 [$(($1 % 2))] ${*:2}"; }
informs() { says "$1" NCCL INFO "${@:2}"; }

# starts RANKS [NETWORK]
starts() {
    local rank
    for ((rank = 0; rank < $1; rank++)); do
        informs $rank "Bootstrap: Using eth0:10.0.0.$((rank / 2))<0>"
        informs $rank "Using network ${2:-IB}"
        informs $rank "ncclCommInitRank comm 0xa0 rank $rank nranks $1 cudaDev $((rank % 2)) commId 0x7 - Init COMPLETE"
    done
}

# issues RANK OP_COUNT NAME COUNT [TYPE [ROOT]], in a job of four.
issues() {
    informs "$1" "$3: opCount $2 sendbuff 0x1 recvbuff 0x2 count $4 datatype ${5:-7} op 0 root ${6:-0}" \
        "comm 0xa0 [nranks=4] stream 0x3"
}

# heading PROGRAM HOST...: of an nccl-tests run from 1 to 16 MiB, with a rank on each host.
heading() {
    local rank=0 host
    echo "# Collective test starting: $1"
    echo "# nThread 1 nGpus 1 minBytes 1048576 maxBytes 16777216 step: 4(factor) warmup iters: 5 iters: 30"
    for host in "${@:2}"; do
        echo "#  Rank  $((rank++)) Group  0 Pid  7$rank on $host device  0 [0000:18:00] NVIDIA H100"
    done
    echo "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
}

# rows GB_PER_SECOND [SIZES [WRONG]]
rows() {
    local i bytes figures
    for ((i = 0; i < ${2:-3}; i++)); do
        bytes=$((1048576 << 2 * i))
        figures="$((bytes / $1 / 1000)).00 $1.00 $1.00 $((i ? ${3:-0} : 0))"
        echo "$bytes $((bytes / 4)) float sum -1 $figures $figures"
    done
}

# table GB_PER_SECOND HOST...: a whole all-reduce.
table() {
    heading all_reduce_perf "${@:2}"
    rows "$1"
    printf '# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1\n'
}
