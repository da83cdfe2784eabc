# shellcheck shell=bash
# Sourced by every *_test.sh: a scratch folder, the command under test and a few assertions.
set -euo pipefail
shopt -s inherit_errexit

BUILD=$(realpath "${BUILD:-build}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

railyard() { "$BUILD/bin/railyard" "$@"; }

jq() { command "${JQ:-jq}" "$@"; }

fail() {
    echo "${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

# expect_status STATUS COMMAND...: runs it, and keeps all that it printed in $scratch/output.
expect_status() {
    local wanted=$1 status=0
    shift
    "$@" >"$scratch/output" 2>&1 || status=$?
    ((status == wanted)) || fail "'$*' gave status $status, not $wanted: $(tail -n 40 "$scratch/output")"
}

# expect_output PATTERN: the last expect_status printed a line that matches.
expect_output() {
    grep -qaE -- "$1" "$scratch/output" || fail "no '$1' in: $(tail -n 40 "$scratch/output")"
}

# eventually COMMAND...: repeats it until it succeeds, for up to a minute.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "'$*' never held"
        sleep 0.05
    done
}

# expect_json FILE FILTER: the jq filter is true of the file.
expect_json() {
    jq -e "$2" "$1" >/dev/null || fail "'$2' is not true of: $(head -c 2000 "$1")"
}
