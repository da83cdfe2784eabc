# shellcheck shell=bash
source scripts/testing.sh

expect_status 0 railyard --version
expect_output '^railyard [0-9]+\.[0-9]+\.[0-9]+$'
expect_status 2 railyard
expect_output '^Usage: railyard COMMAND'

# Every command has help with an example, and a place in the manual page.
railyard help --man >"$scratch/manual"
commands=$(railyard --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
[[ $commands == *bench*doctor* ]] || fail "no commands in the overview"
for command in $commands; do
    expect_status 0 railyard "$command" --help
    expect_output "^  .*railyard $command"
    grep -q "^.SS railyard $command" "$scratch/manual" || fail "$command is not in the manual page"
done

refused() {
    expect_status 2 railyard "${@:2}"
    expect_output "$1"
    (($(wc -l <"$scratch/output") == 1)) || fail "more than one line: $(cat "$scratch/output")"
}
refused "did you mean 'bench'" bnech
refused 'did you mean --rounds' bench --ronuds 3
refused 'did you mean --on' bench -on sim
refused "'simm' is not one of sim.live" bench --on simm
refused '--rounds: needs a value' bench --rounds --on sim
refused "'-1' is not a whole number" bench --rounds -1
refused "'0' is less than 1" bench --rounds=0
refused "'1T' is more than 256 MiB" bench --large 1T
refused 'takes no value' bench --verbose=yes
refused 'cannot go with --on live' bench --on live --platform p5
refused "unexpected argument 'b'" doctor a b
refused 'cannot write .*/no/such.json' bench --json "$scratch/no/such.json"
refused 'No such file' bench "$scratch/absent.so"
refused 'is not a shared library' bench Makefile
refused 'is not a shared library' bench "$scratch"
refused 'exports no ncclNetPlugin' bench "$BUILD/lib/librailyard.so"
head -c 5000 "$BUILD/lib/libnccl-net-railyard.so" >"$scratch/cut.so"
refused 'cannot load' bench "$scratch/cut.so"
refused 'would overwrite the input' bench "$scratch/cut.so" --json "$scratch/./cut.so"
refused 'the command comes first' --on sim bench
PMI_SIZE=2 PMI_RANK=0 expect_status 2 railyard bench
expect_output 'needs PMIx'

completions() {
    COMP_WORDS=(railyard "$@") COMP_CWORD=$#
    _railyard railyard "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}
eval "$(railyard help --bash)"
[[ $(completions doc) == doctor ]] || fail "commands do not complete"
[[ $(completions bench --rou) == --rounds ]] || fail "options do not complete"
[[ $(completions bench --on '') == 'sim live' ]] || fail "choices do not complete"

# Ctrl-C ends the ranks, and leaves no file behind.
mkdir "$scratch/out"
env --default-signal=INT "$BUILD/bin/railyard" bench --time 60s --json "$scratch/out/json" &
parent=$! ranks=()
while ((${#ranks[@]} < 2)); do
    kill -0 $parent || fail "bench ended by itself"
    mapfile -t ranks < <(grep -ls "^PPid:.$parent$" /proc/[0-9]*/status)
done
kill -INT $parent
expect_status 130 wait $parent
for rank in "${ranks[@]}"; do
    for ((tries = 0; tries < 500; tries++)); do
        grep -qs '^State:.[RSDT]' "$rank" || continue 2
        sleep 0.02
    done
    fail "a rank outlived the command: $rank"
done
[[ -z $(ls "$scratch/out") ]] || fail "a file was left: $(ls "$scratch/out")"
