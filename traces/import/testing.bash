# shellcheck shell=bash disable=SC2154
# For the importers' tests, after scripts/testing.sh.

imports() {
    expect_status 0 railyard import "$@" -o "$scratch/trace" --json "$scratch/import.json"
}

# reports, shows and holds take a jq filter: of import's report, show's, and the trace's lines.
reports() { expect_json "$scratch/import.json" "$1"; }

shows() {
    expect_status 0 railyard show "$scratch/trace" --json "$scratch/show.json"
    expect_json "$scratch/show.json" "$1"
}

holds() {
    jq -es "$1" "$scratch/trace" >/dev/null || fail "'$1' is not true of: $(head -c 3000 "$scratch/trace")"
}

# refuses PATTERN ARGUMENT...
refuses() {
    expect_status 2 railyard import "${@:2}" -o "$scratch/refused"
    expect_output "$1"
    ! compgen -G "$scratch/refused*" >/dev/null || fail "a refused import left a file"
}
