#!/usr/bin/env bash
# The check command itself: selection, reports, shrinking, waivers and bad input.
source scripts/testing.sh

specimen=$BUILD/test/libnccl-net-mutant.so
json=$scratch/check.json

# check STATUS MUTANT ARGUMENT...
check() {
    NCCL_NET_MUTANT=$2 expect_status "$1" "$BUILD/bin/railyard" check "$specimen" --json "$json" "${@:3}"
}

railyard check --rule-book | diff - docs/rules.md >&2 ||
    fail "docs/rules.md is stale: run build/bin/railyard check --rule-book > docs/rules.md"
railyard check --list --json "$json" >/dev/null
expect_json "$json" '[.rules[] | select(.cases == [])] == []'
expect_json "$json" '[.rules[].rule] | length == (unique | length)'
expect_json "$json" '[.rules[].cases[].case] | length == (unique | length)'
own_faults=$(jq -er '[.rules[].cases[].faults // empty] | unique[]' "$json")
for faults in $own_faults; do
    [[ ${SANITIZED:-} ]] || check 0 '' --abi 12 --case close-null --fault "$faults"
done

# A whole id is that rule alone; anything else is a prefix, in any letter case.
check 0 '' --rule conn-1 --rule PROP --abi v8 --brief --own-cases
expect_json "$json" '[.results[] | [.rule, .abi, .status]] ==
    [["PROP-1", 8, "pass"], ["PROP-2", 8, "pass"], ["PROP-3", 8, "pass"], ["PROP-4", 8, "pass"],
    ["CONN-1", 8, "pass"]]'
[[ $(tail -n 1 "$scratch/output") == '5 passed, 0 failed, 0 skipped' ]] || fail "no closing totals"
check 0 '' --rule VER-2 --rule REQ-9 --rule ORD-2 --abi 8
expect_json "$json" '[.results[].status] == ["skip", "skip", "note"]'
check 0 send-size-from-completion --rule SIZE-4 --abi 12
expect_json "$json" '.results[0] | .status == "note" and .missed'

# Which run ends first leaves no mark on the report.
for jobs in 1 16; do
    check 0 '' --rule GRP --rule CONN --own-cases --brief --jobs "$jobs"
    jq 'del(.. | .seconds?)' "$json" >"$scratch/jobs-$jobs.json"
done
cmp "$scratch"/jobs-{1,16}.json || fail "the report depends on --jobs"

for bad in '--rule NOPE' '--case nope' '--abi 5' '--abi 99' '--abi x' '--seeds 0' '--fault nope' \
    '--rule MSG' '--rule ORD --case close-null' "--junit $scratch/no/such.xml" '--waive /no/such'; do
    # shellcheck disable=SC2086 # each holds several words
    check 2 '' $bad
done
expect_status 2 railyard check README.md
(($(wc -l <"$scratch/output") == 1)) || fail "more than one line for what is no plugin"

# A failure is shrunk to its true size, and its last line repeats it event for event.
check 1 group-filled-by-position --case shuffled-groups --abi 12 --fault reorder,slow-cq \
    --junit "$scratch/check.xml" --html "$scratch/check.html"
expect_output '^FAIL GRP-1 a group fills by tag and finishes as one +v12, efa-direct, 4 rails$'
expect_output '^  needs +no added fault; 2 ranks, 1 message$'
expect_output '^  debug .* gdb .* --debug$'
digest=$(jq -r '.results[0].cases[0].digest' "$json")
repeat=$(sed -n 's/^  repeat *//p' "$scratch/output")
expect_status 1 bash -c "$repeat --no-shrink --json '$json'"
expect_json "$json" ".results[0].cases[0].digest == \"$digest\""
grep -q '<testsuite tests="1" failures="1"' "$scratch/check.xml" || fail "wrong JUnit totals"
grep -q '<td class="fail".*href="#wrong-' "$scratch/check.html" || fail "no failed cell in the page"
grep -q 'class="wire' "$scratch/check.html" || fail "no wire messages in the diagram"

# Shrinking keeps the one fault that matters, and drops ranks.
check 1 refused-write-dropped --case random-calls --abi 12 --brief --fault reorder,eagain,slow-cq
expect_output '^  needs +eagain; 2 ranks'

# A crash's stack starts where it struck, and ends at our call.
check 1 handle-kept --case freed-handle --abi 12 --no-shrink
expect_output '^  detail +at isend_by_kept_handle \(connections.c:[0-9]+\)$'
(($(grep -c '(railyard+' "$scratch/output") == 1)) || fail "the stack goes on into the harness"

# One defect fails its own rule, and leaves the others without a verdict.
check 1 capacity-reported --case to-itself --abi 12 --no-shrink
expect_json "$json" '[.results[] | [.rule, .status]] == [["CONN-2", "skip"], ["SIZE-2", "fail"]]'

check 1 names-equal --rule PROP --rule ORD --fail-fast --jobs 1 --no-shrink
expect_json "$json" '.stopped != null and all(.results[] | select(.rule == "ORD-1"); .status == "skip")'

# Waivers, as an editor on another system saves them, with text that must stay text.
waivers=$scratch/waivers
printf '\xef\xbb\xbfrailyard-waivers 1\r\n\r\n# ours\r\nprop-2\tV8-v12: one <NIC> & "so" ön\r\nPROP-3\xc2\xa0old\r\n' >"$waivers"
check 1 names-equal --rule PROP --waive "$waivers" --no-shrink
expect_json "$json" '[.results[] | select(.rule == "PROP-2").status] == ["fail", "waived", "waived"]'
check 0 names-equal --rule PROP --abi 12 --waive "$waivers" --junit "$scratch/check.xml"
expect_output ':5: the waiver of PROP-3 is no longer needed'
expect_json "$json" '.unneeded_waivers == [{rule: "PROP-3", line: 5}]'
grep -qF 'one &#60;NIC&#62; &#38; &#34;so&#34; ön' "$scratch/check.xml" || fail "the reason is not escaped"
while IFS='|' read -r line complaint; do
    printf '\n%s\n' "$line" >"$waivers"
    check 2 '' --waive "$waivers"
    expect_output "waivers:2: .*$complaint"
done <<'END'
PROP-2|needs a reason
PORP-2 a typo|did you mean PROP-2
PROP-2 v12-v8 backwards|not a version
PROP-2 case=nope why|no case
* no signature|needs a signature
railyard-waivers 3|version 1 to 2
END
