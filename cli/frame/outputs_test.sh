# shellcheck shell=bash
# No command destroys an input, and no report holds a secret.
source scripts/testing.sh
fixtures=$PWD/traces/import/fixtures
cd "$scratch"

mkdir dumps logs
for rank in 0 1 2; do cp "$fixtures/dump_0.json" "dumps/dump_$rank.json"; done
cp "$fixtures/nccl.log" logs/oak.log
cp "$fixtures/nccl-tests.txt" logs/pine.txt
railyard generate all_reduce --ranks 2 --bytes 8 --max-bytes 64K -o t
printf 'version = 1\nbase = p5\n' >p
echo 'PROP-1 a reason' >w
cp "$BUILD/lib/libnccl-net-railyard.so" x.so
ln -s t link
mkdir job.parts && echo part >job.parts/1
contents() { cksum dumps/* logs/* job.parts/* t p w x.so; }
before=$(contents)

refused() {
    expect_status 2 railyard "$@"
    expect_output 'would overwrite'
    [[ $(contents) == "$before" ]] || fail "a file was changed by: $*"
}
refused import -o dumps/*
refused import -o logs/*
refused import dumps -o dumps/dump_0.json
refused import logs/oak.log -o new --json logs/oak.log
refused show --json dumps/dump_[01].json
refused show dumps --json dumps/dump_0.json
refused show dumps --timeline dumps/dump_0.json
refused show job --json job.parts/1
# shellcheck disable=SC2094 # the slip under test
refused show - --json t <t
refused replay t -o link
refused replay t --timeline t
refused replay t --platform p --json p
refused replay t --against w --json w
refused replay t --plugin ./x.so --json x.so
refused calibrate t --platform p5 -o t
refused calibrate t --platform p5 -o new --plot t
refused calibrate t --platform p -o p
refused check --waive w --json w
refused check ./x.so --junit x.so
refused check --html x.so
refused record -o w -- cat w
expect_status 2 railyard check --junit new --html ./new
expect_output 'would both write'
[[ ! -e new ]] || fail "a refused command left a file"

# An option that says that it writes is declared as an output.
tried=0
for command in $(railyard --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p'); do
    help=$(railyard "$command" --help)
    arguments=(t)
    [[ $help =~ OPTION...\]\ [^$'\n'] ]] || arguments=()
    while read -r option; do
        refused "$command" "${arguments[@]}" "$option" x.so
        tried=$((tried + 1))
    done < <(sed -En 's/^  (-., )?(--[a-z-]+) (FILE|TRACE) +(also )?(write|draw|the .* to write).*/\2/p' \
        <<<"$help")
done
((tried >= 15)) || fail "only $tried options were found"

# A command may be run again, over its own earlier output.
mkdir again && cd again && cp "$fixtures/nccl.log" z.log
for _ in 1 2; do
    expect_status 0 railyard import -o a.trace z.log
    expect_status 0 railyard import . -o a.trace
    expect_status 0 railyard generate barrier --ranks 2 -o ../barrier
    expect_status 0 railyard show --json 0.json a.trace
done

# The variable is named, and neither it nor the plugin's log gives the value away.
export NCCL_MYNET_TOKEN=swordfish RAILYARD_LINGER_MS=900
NCCL_NET_MUTANT=init-once expect_status 1 railyard check "$BUILD/test/libnccl-net-mutant.so" \
    --rule VER-4 --abi 12 --brief --no-shrink --junit r.xml --html r.html --json r.json
expect_output 'NCCL_MYNET_TOKEN="\$\{NCCL_MYNET_TOKEN\?\}" '
expect_output 'RAILYARD_LINGER_MS=900 '
grep -q NCCL_MYNET_TOKEN= r.xml || fail "the variable is not named in JUnit"
RAILYARD_TRANSPORT=swordfish expect_status 1 railyard bench --on sim --only latency --json r.bench
cp "$scratch/output" r.txt
expect_output "TRANSPORT is '\*{9}'"
! grep -l swordfish r.* || fail "a secret was written"
