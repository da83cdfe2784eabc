#!/usr/bin/env bash
# The library exports what railyard.h declares, versioned, and nothing else.
source scripts/testing.sh
library=$BUILD/lib/librailyard.so

sed -n 's/^RY_API [^(]*\b\(ry_[a-z0-9_]*\)(.*/\1/p' core/include/railyard.h | sort >"$scratch/declared"
nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' >"$scratch/exported"
expect_status 0 diff "$scratch/declared" <(sed 's/@@RAILYARD_[0-9.]*$//' "$scratch/exported" | sort)
expect_status 1 grep -v @@RAILYARD_ "$scratch/exported"

expect_status 0 readelf -d "$library"
expect_output 'SONAME.*\[librailyard\.so\.0\]'
! grep -qE 'NEEDED.*(simgrid|cuda|jansson|pmix)' "$scratch/output" || fail "it needs more than a node has"
