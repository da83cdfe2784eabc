# shellcheck shell=bash
# Searches each pair of builds in HISTORY, NAME-parent/*.so and NAME-fix/*.so, with one and the same
# command, and lists what only the parent shows. PAIRS names some of them, and ABI one version.
# Reports are kept in the folder RESULTS, if that is set, and one that is there is used again.
source scripts/testing.sh
[[ -d ${HISTORY:-} ]] || skip "set HISTORY to a folder of builds, as docs/mutants.md says"
results=${RESULTS:-$scratch}
mkdir -p "$results"

search() {
    [[ -s $results/$1.json ]] ||
        "$BUILD/bin/railyard" check "$HISTORY/$1"/*.so ${ABI:+--abi "$ABI"} --brief \
            --explore "${TIME:-60s}" --cpu-time --no-shrink --jobs "${JOBS:-1}" \
            --json "$results/$1.json" >/dev/null || true
    [[ -s $results/$1.json ]] || fail "the search of $1 gave no report"
}

# The fix's own search may only have missed a defect, so the parent's run is repeated on it too.
# A repeat that gives no verdict tells nothing apart.
fix_shows() {
    local name=$1 signature=$2 repeat=$3
    jq -e --arg it "$signature" 'any(.defects[]; .signature == $it)' "$results/$name-fix.json" ||
        { bash -c "${repeat//"/$name-parent/"//$name-fix/} --no-shrink --json -" 2>/dev/null || true; } |
        jq -e --arg it "$signature" '.defects == null or any(.defects[]; .signature == $it)'
}

pairs=0 told=0
for name in ${PAIRS:-$(basename -s -fix -a "$HISTORY"/*-fix)}; do
    search "$name-parent"
    search "$name-fix"
    found=0
    while IFS=$'\t' read -r signature status observed repeat; do
        fix_shows "$name" "$signature" "$repeat" </dev/null >/dev/null && continue
        printf '%s %s %s: %s\n    %s\n' "$name" "$status" "$signature" "$observed" "$repeat"
        found=1
    done < <(jq -r '.defects[] | select(.repeat) | "\(.signature)\t\(.status)\t\(.observed)\t\(.repeat)"' \
        "$results/$name-parent.json")
    ((found)) || echo "$name: the parent shows nothing that the fix lacks"
    pairs=$((pairs + 1)) told=$((told + found))
done
echo "$told of $pairs parents show a defect that their fix lacks"
((told * 22 >= pairs * 19)) || fail "that is less than 19 in 22"
