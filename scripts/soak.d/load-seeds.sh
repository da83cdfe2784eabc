# shellcheck shell=bash
# Both transports, through the plugin and the native API, on every profile, under the load and the
# faults that each seed chooses. SEEDS runs in all, 100,000 unless set, from seed FIRST on.
source scripts/testing.sh
runs=${SEEDS:-100000} first=${FIRST:-1}
export RAILYARD_TRANSPORT
failed=0 total=0

# Each line: its percent of the runs, the transport, the case, the graver faults, and the machines.
while read -r percent RAILYARD_TRANSPORT case graver machines; do
    count=$((runs * percent / 100))
    # A tcp interface is a device of its own unless the user groups them, and cannot fail over.
    grouping=()
    [[ $machines != *provider\ tcp* ]] || grouping=(RAILYARD_RAILS=4)
    [[ $machines != *+workers ]] || grouping+=(RAILYARD_WORKERS=4)
    # shellcheck disable=SC2086 # the machines are several words
    env "${grouping[@]}" "$BUILD/bin/railyard" check --case "$case" --seed "$first" --seeds "$count" \
        --fault "random,random-load,$graver" ${machines%+workers} ${JOBS:+--jobs "$JOBS"} --no-shrink \
        >"$scratch/output" 2>&1 || { failed=1 && sed -n '/^FAIL/,$p' "$scratch/output"; }
    echo "$RAILYARD_TRANSPORT $case $graver $machines: $(tail -n 2 "$scratch/output" | tr '\n' ' ')"
    first=$((first + count)) total=$((total + count))
done <<'RUNS'
8 rdma random-load none --provider efa-direct
6 rdma random-load none --provider efa
8 rdma random-load none --platform tcp
4 rdma random-load none --platform tcp +workers
4 rdma random-load none --provider tcp --ranks 3
4 rdma random-load none --provider efa-direct --ranks 3
6 rdma random-load random-rail --provider efa-direct
4 rdma random-load random-rail --provider efa
3 rdma random-load random-rail --provider tcp
2 rdma random-load random-rail --provider tcp +workers
3 rdma random-load random-fatal --provider efa-direct --ranks 3
3 rdma random-load random-fatal --provider efa
3 rdma random-load random-fatal --platform tcp
1 rdma random-load random-fatal --platform tcp +workers
5 sendrecv random-load none --provider efa
6 sendrecv random-load none --platform tcp
2 sendrecv random-load random-fatal --provider efa
2 sendrecv random-load random-fatal --platform tcp
5 rdma random-native-load none --provider efa-direct
4 rdma random-native-load none --platform tcp
2 rdma random-native-load none --platform tcp +workers
2 rdma random-native-load none --provider efa --ranks 3
3 rdma random-native-load random-rail --provider efa-direct
2 rdma random-native-load random-rail --provider tcp
2 rdma random-native-load random-fatal --platform tcp --ranks 3
2 rdma random-native-load random-fatal --provider efa-direct
2 sendrecv random-native-load none --provider efa
2 sendrecv random-native-load none --platform tcp
RUNS
((!failed)) || fail "some of $total seeds failed"
echo "$total seeds passed"
