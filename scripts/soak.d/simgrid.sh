# shellcheck shell=bash
# Other releases of SimGrid give the same simulated times as the one that this tree was built with.
# SIMGRID_PREFIXES lists, parted by spaces, folders that each hold one's include/ and lib/.
source scripts/testing.sh
[[ -n ${SIMGRID_PREFIXES:-} ]] || skip "SIMGRID_PREFIXES names no other SimGrid"

railyard generate all_to_all --ranks 8 --bytes 8MiB -o "$scratch/trace" >/dev/null
# With an oversubscribed core, every long transfer is a SimGrid flow.
printf 'version = 1\nbase = p5\noversubscription = 64\n' >"$scratch/shared.platform"
# simulated_ns TREE
simulated_ns() {
    "$1/bin/railyard" replay "$scratch/trace" --platform "$scratch/shared.platform" --json - 2>/dev/null |
        jq -e '.time_us * 1000 | round'
}
usual=$(simulated_ns "$BUILD")

for prefix in $SIMGRID_PREFIXES; do
    rm -rf "$scratch/tree" && cp -a "$BUILD" "$scratch/tree"
    rm "$scratch/tree/obj/sim/net/flows.o"
    expect_status 0 make -s all "$scratch/tree/test/sim/net/net_test" BUILD="$scratch/tree" WERROR=-Werror \
        CPPFLAGS="-isystem $prefix/include" LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
    expect_status 0 ldd "$scratch/tree/lib/railyard/librailyard-flows.so"
    expect_output "$prefix/lib/libsimgrid"
    expect_status 0 "$scratch/tree/test/sim/net/net_test"
    time=$(simulated_ns "$scratch/tree")
    echo "$prefix: $time ns, simulated; this tree: $usual ns"
    ((time * 100 >= usual * 99 && time * 100 <= usual * 101)) || fail "those differ by over 1%"
done
