# shellcheck shell=bash
# Sourced by the live load tests: two hosts on rate-limited links, in namespaces of the test's own.
# PLUGIN names another plugin than ours, and LIBFABRIC a libfabric.so.1 to use in place of the host's.
source scripts/hosts.sh
join host1 rail0 10.77.1.1
join host2 rail0 10.77.1.2
tc qdisc add dev host1-rail0 root tbf rate 1gbit burst 128k limit 8m 2>/dev/null ||
    skip "this kernel cannot limit a link's rate"

busy=()
trap 'stop_busy; rm -rf "$scratch"' EXIT

# start_busy COUNT: so many processes on each core, until stop_busy.
start_busy() {
    for ((i = 0; i < $1 * $(nproc); i++)); do
        while kill -0 $$; do :; done 2>/dev/null &
        busy+=($!)
    done
}

stop_busy() {
    ((${#busy[@]} == 0)) || kill "${busy[@]}"
    busy=()
}

# carry MBIT CONNECTIONS MESSAGES LARGEST [PAUSE]: runs all_to_all, and leaves its figures in
# $scratch/load.json. False, with the reason, unless every byte arrives, with no warning, and the
# links carry at most 1.1 times the payload, all headers included. Their queues hold 8 MB.
carry() {
    local mbit=$1 status=0 port wire
    shift
    for port in host1-rail0 host2-rail0; do
        tc qdisc del dev "$port" root 2>/dev/null || true
        tc qdisc add dev "$port" root tbf rate "${mbit}mbit" burst 128k limit 8m
    done
    LD_PRELOAD=${LIBFABRIC:-} "$BUILD/test/conformance/load/all_to_all" \
        "${PLUGIN:-$BUILD/lib/libnccl-net-railyard.so}" "$@" >"$scratch/ranks.json" || status=$?
    [[ -s $scratch/ranks.json ]] || return 1
    wire=$(tc -s -j qdisc show | jq '[.[] | select(.kind == "tbf").bytes] | add')
    jq -s --argjson wire "$wire" --argjson mbit "$mbit" 'def rounded: . * 1000 | round / 1000;
        {libfabric: .[0].libfabric, seconds: map(.seconds) | max,
         wire_over_payload: ($wire / (map(.received) | add) | rounded),
         time_over_ideal: ((map(.seconds) | max) / ((map(.received) | max) * 8e-6 / $mbit) | rounded),
         resident_mib: (map(.resident) | max / 1048576 | round)}' "$scratch/ranks.json" >"$scratch/load.json"
    echo "$mbit Mbit/s, $1 connections: $(jq -c . "$scratch/load.json")"
    jq -e '.wire_over_payload <= 1.1' "$scratch/load.json" >/dev/null ||
        { echo "the links carried more than 1.1 times the payload" && return 1; }
    return "$status"
}
