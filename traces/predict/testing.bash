# shellcheck shell=bash disable=SC2154
# Compares the quick model with the full simulation. Source it after scripts/testing.sh.

# platform NAME LINE...
platform() { printf '%s\n' 'version = 2' "${@:2}" >"$scratch/$1"; }

# compare PLATFORM OPERATION RANKS RANKS_PER_NODE SMALLEST LARGEST [ITERATIONS [OPTION...]]: every
# fourth size, timed as by nccl-tests, or with 0 iterations as one run's slowest rank.
compare() {
    local choice=()
    [[ $2 != all_reduce ]] || choice=(--algorithm auto)
    railyard generate "$2" --ranks "$3" --ranks-per-node "$4" --bytes "$5" --max-bytes "$6" \
        --factor 4 "${choice[@]}" -o - 2>/dev/null |
        jq -c --argjson runs "${7:-20}" \
            'if .type == "collective" and $runs > 0 then .iterations = $runs else . end' >"$scratch/sizes"
    expect_status 0 railyard replay "$scratch/sizes" --platform "$1" --warm-up "${@:8}" --json "$scratch/full"
    expect_status 0 railyard predict "$scratch/sizes" --platform "$1" "${@:8}" --json "$scratch/quick"
    jq -c --arg case "${1##*/} $2 $3/$4 ${*:7}" --slurpfile full "$scratch/full" '{case: $case, errors:
        [[.operations, $full[0].operations] | transpose[] | .[0].time_us / .[1].time_us - 1 | fabs] | sort}' \
        "$scratch/quick" >>"$scratch/errors"
}

# judge CONDITION: on the errors of each case, and of all sizes together.
judge() {
    jq -s 'def median: .[(length - 1) / 2 | floor]; (map(.errors[]) | sort) as $all |
        {cases: map({case, median: (.errors | median), worst: .errors[-1]}), sizes: ($all | length),
         median: ($all | median), worst: $all[-1],
         within_5: (($all | map(select(. <= 0.05)) | length) / ($all | length)),
         within_10: (($all | map(select(. <= 0.1)) | length) / ($all | length))}' \
        "$scratch/errors" >"$scratch/verdict"
    expect_json "$scratch/verdict" "$1"
}
