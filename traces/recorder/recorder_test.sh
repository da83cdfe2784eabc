# shellcheck shell=bash disable=SC2016 # inner shells expand what is in single quotes
# `record` loses no recording, and mixes no two jobs.
source scripts/testing.sh

export NCCL_SOCKET_IFNAME=lo LD_LIBRARY_PATH=$BUILD/lib
export NCCL_NET_PLUGIN=$BUILD/lib/libnccl-net-railyard.so
export JOB=$BUILD/test/traces/record/ring-job PAUSING=$BUILD/test/traces/record/native-job
export PATH=$BUILD/bin:$PATH
cd "$scratch"

all_reduces() {
    railyard show "$1" --json - 2>/dev/null | jq -e ".operations.all_reduce == $2" >/dev/null
}
has_parts() { (($(compgen -G "$1.parts/*.record" | wc -l) == $2)); }

# While a job runs, another is refused. Tasks of the same job are not.
"$BUILD/bin/railyard" record -o t -- sh -c '"$JOB" 5 2 7; until [ -e go ]; do sleep 0.05; done' &
recorder=$!
trap 'touch "$scratch/go"; sleep 0.1; rm -rf "$scratch"' EXIT
eventually all_reduces t 7
expect_status 2 railyard record -o t -- "$JOB" 5 2 3
expect_output 'another job is being recorded'
RANK=1 SLURM_STEP_ID=0 SLURM_JOB_ID=2 expect_status 2 railyard record -o t -- "$JOB" 5 2 3
RANK=1 expect_status 0 railyard record -o t -- true

# A killed job's parts survive a command that cannot start, one that records nothing, and a rerun.
kill -KILL $recorder
expect_status 137 wait $recorder
touch go
expect_status 2 railyard record -o t -- ./no-such-command
expect_status 1 railyard record -o t -- true
all_reduces t 7 || fail "a job that recorded nothing moved or deleted the earlier recording"
expect_status 0 railyard record -o t -- "$JOB" 5 2 3
expect_output 'earlier recording is kept as t\.1'
NCCL_PROFILER_PLUGIN=theirs expect_status 0 railyard record -o t -- "$JOB" 5 2 4
expect_output 'yours in NCCL_PROFILER_PLUGIN is off'
{ all_reduces t.1 7 && all_reduces t.2 3 && all_reduces t 4; } || fail "a recording is lost: $(ls)"
[[ $(echo t*) == 't t.1.parts t.2' ]] || fail "unexpected files: $(echo t*)"

# Ranks that outlive their launcher are waited for.
launcher='railyard run -- "$PAUSING" "$0" & until [ "$(ls "$0".parts | wc -l)" = 2 ]; do sleep 0.05; done
    echo >"$0.launched"'
"$BUILD/bin/railyard" record -o late -- sh -c "$launcher" late 2>late.log &
recorder=$!
eventually test -e late.launched
sleep 0.2
touch late.resume
wait $recorder || fail "$(cat late.log)"
(($(grep -c '"barrier"' late) == 2)) || fail "the end of the job is missing: $(cat late.log)"
[[ ! -e late.parts ]] || fail "the parts of a whole recording were left"

# If the user will not wait, the trace says so, and the parts stay.
"$BUILD/bin/railyard" record -o cut -- sh -c "$launcher" cut 2>cut.log &
recorder=$!
eventually grep -q 'waiting for 2 recorded processes' cut.log
kill -TERM $recorder
wait $recorder || fail "$(cat cut.log)"
touch cut.resume
head -n 1 cut | grep -q 'cut short: 2 recorded processes' || fail "no note in $(head -n 1 cut)"
has_parts cut 2 || fail "the parts are gone"

# Reading the parts leaves nothing in TMPDIR, even when it is killed.
mkdir tmp && mkfifo blocked
TMPDIR=$PWD/tmp "$BUILD/bin/railyard" show cut.parts --timeline blocked &
reader=$!
holds_a_file() { find "/proc/$reader/fd" -lname "$PWD/tmp/* (deleted)" | grep -q .; }
eventually holds_a_file
kill -KILL $reader
expect_status 137 wait $reader
[[ -z $(ls tmp) ]] || fail "left in TMPDIR: $(ls tmp)"

# A full disk is named.
mkdir small
if unshare --map-root-user --mount mount -t tmpfs none small 2>/dev/null; then
    expect_status 1 unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size=64k none small &&
        railyard record -o small/t -- sh -c "cat /dev/zero >small/filler; $JOB 5 2 3"'
    expect_output 'no process could write in .*; is the disk full'
else
    echo "skip  a full disk: this needs leave to make a mount namespace"
fi
