#!/usr/bin/env bash
# Our plugin on real tcp behind a slow link: nothing is lost, repeated or blamed.
source conformance/load/links.sh
[[ -z ${SANITIZED:-} ]] || skip "the load is carried by the optimised build"

carry 20 32 10 60000 || fail "seconds of backlog"
RAILYARD_LINGER_MS=500 carry 1000 2 40 60000 1500ms || fail "a sender closes while its receiver is paused"
