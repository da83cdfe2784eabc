# shellcheck shell=bash
# Our plugin on real tcp, over links from 20 Mbit/s to 1 Gbit/s with 1 to 2,100 connections each way:
# every byte arrives, with no warning, and the links carry at most 1.1 times the payload. Left alone,
# one direction takes at most 1.15 times the ideal time, so run this on an idle machine. Both at once
# are not timed: acknowledgements wait in the other direction's queue, which slows bare tcp as much.
# Then all of it again beside eight busy processes on each core.
# LIBFABRICS lists, parted by spaces, each libfabric.so.1 to try besides the host's. RATES,
# CONNECTIONS and BUSY replace those lists.
source conformance/load/links.sh
failed=0

# About 3 s of the link's time, but at least two messages of up to 60 kB on each connection.
run_cell() {
    local mbit=$1 connections=$2 largest=$((1 << 20))
    local each=$((mbit * 375000 / connections))
    ((each >= 4 * largest)) || largest=200000
    ((each >= 4 * largest)) || largest=60000
    ((each >= largest / 4)) || largest=30000
    # The mean message is about 0.36 of the largest.
    local messages=$((each * 100 / (largest * 36)))
    carry "$mbit" "$connections" $((messages < 2 ? 2 : messages)) "$largest" "${@:3}"
}

is_quick() {
    jq -e '.time_over_ideal <= 1.15' "$scratch/load.json" >/dev/null ||
        { echo "that is more than 1.15 times the ideal time" && return 1; }
}

for LIBFABRIC in "" ${LIBFABRICS:-}; do
    for processes in ${BUSY:-0 8}; do
        echo "${LIBFABRIC:-the libfabric of this host}, with $processes busy processes on each core"
        start_busy "$processes"
        for mbit in ${RATES:-20 100 1000}; do
            for connections in ${CONNECTIONS:-1 64 512 2100}; do
                run_cell "$mbit" "$connections" || failed=$((failed + 1))
                ((processes == 0)) || continue
                echo -n "one way, "
                run_cell "$mbit" "$connections" 0s && is_quick || failed=$((failed + 1))
            done
        done
        echo "a receiver that stops for 12 s"
        carry 1000 4 40 60000 12s || failed=$((failed + 1))
        stop_busy
    done
done
((failed == 0)) || fail "$failed runs failed"
