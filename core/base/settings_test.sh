#!/usr/bin/env bash
# The manual lists exactly the settings that the table declares.
source scripts/testing.sh

diff <(grep -oP '^    \{"\KRAILYARD_\w+' core/base/settings.c | sort) \
    <(sed -n '/^## Transport/,/^## [^T]/p' docs/settings.md | grep -oP '^\| .\KRAILYARD_\w+' | sort) ||
    fail "docs/settings.md and core/base/settings.c differ"
