# shellcheck shell=bash
# The promises of world_test.c, between two hosts; and what a cluster alone can get wrong.
source scripts/hosts.sh
make_hosts 2

TMPDIR=$scratch NCCL_SOCKET_IFNAME=admin expect_status 0 "${mpirun[@]}" --host host1,host2 \
    "$BUILD/test/harness/world_test"
[[ -z ${SANITIZED:-} ]] || exit 0

# One task gives up before the run: the other says so, and does not wait for ever.
# shellcheck disable=SC2016
sed -i '$i [ "$host" != host2 ] || mount --bind /dev/null '"$scratch/plugin.so" "$scratch/enter"
sed -i 's|^#!/bin/sh$|#!/usr/bin/env -S unshare --mount sh|' "$scratch/enter"
cp "$BUILD/lib/libnccl-net-railyard.so" "$scratch/plugin.so"
expect_status 2 on_hosts host1,host2 bench "$scratch/plugin.so"
expect_output '^railyard bench on host2: .*plugin.so is not a shared library'
expect_output '^railyard bench: lost contact with task 1'
