#!/usr/bin/env bash
source scripts/testing.sh

command -v lttng-sessiond >/dev/null || skip "lttng-tools is not installed"
[[ -z ${SANITIZED:-} ]] || skip "LTTng's probes are preloaded, which the sanitiser forbids"

# Root's daemon would be the machine's own, so the test runs as another user, or in its own /run.
if ((EUID == 0)) && [[ -z ${LTTNG_TEST_ISOLATED:-} ]]; then
    unshare --mount true 2>/dev/null || skip "root needs a mount namespace for a private daemon"
    # shellcheck disable=SC2016
    LTTNG_TEST_ISOLATED=1 unshare --mount sh -c \
        'mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && exec bash "$0"' "$0"
    exit
fi

export LTTNG_HOME=$scratch
lttng-sessiond --no-kernel --quiet &
daemon=$!
trap 'kill "$daemon"; wait "$daemon" || true; rm -rf "$scratch"' EXIT
lttng() { command lttng --no-sessiond "$@"; }
for _ in {1..200}; do
    lttng list >/dev/null 2>&1 && break
    sleep 0.05
done

railyard generate all_reduce --ranks 2 --bytes 4M --protocol simple -o "$scratch/traffic" >/dev/null
expect_status 0 lttng create job --output "$scratch/lttng"
expect_status 0 lttng enable-event --userspace 'railyard:*'
expect_status 0 lttng start
LD_PRELOAD=$BUILD/lib/librailyard-lttng.so:liblttng-ust-fork.so.1 RAILYARD_RAILS=2 \
    expect_status 0 railyard replay "$scratch/traffic" --on live --json "$scratch/live.json"
expect_status 0 lttng destroy

expect_status 0 railyard import "$scratch/lttng" -o "$scratch/trace"
expect_status 0 railyard show "$scratch/trace" --json "$scratch/show.json" --timeline "$scratch/timeline.json"
messages=$(jq .messages "$scratch/live.json")
expect_json "$scratch/show.json" ".source == \"lttng\" and .ranks == 2 and .calls.send == $messages
    and .call_bytes.send == 8388608 and .stalled_ranks == []"
expect_json "$scratch/timeline.json" '[.traceEvents[].args.name] | index("rail 0") and index("rail 1")'
expect_status 0 railyard replay "$scratch/trace" --json "$scratch/again.json"
expect_json "$scratch/again.json" ".messages == $messages"

find "$scratch/lttng" -name metadata -exec truncate --size 900 {} +
expect_status 2 railyard import "$scratch/lttng" -o "$scratch/damaged"
expect_output 'cannot decode the LTTng recording: its metadata file is cut short'
