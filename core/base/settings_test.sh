#!/usr/bin/env bash
# The manual lists exactly the settings that the table declares.
source scripts/testing.sh

grep -oP '^    \{"\KRAILYARD_\w+' core/base/settings.c | sort >"$scratch/declared"
sed -n '/^## Transport/,/^## [^T]/p' docs/settings.md | grep -oP '^\| .\KRAILYARD_\w+' | sort |
    diff "$scratch/declared" - || fail "docs/settings.md and core/base/settings.c differ"
