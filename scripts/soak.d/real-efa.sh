# shellcheck shell=bash
# The provider's tests and every rule, on the real efa provider of each library in TEST_LIBFABRIC, a
# list with colons, and on each EFA platform and fabric; then SEEDS mixes of faults on p5.
source scripts/testing.sh
export TEST_LIBFABRIC=${TEST_LIBFABRIC:-$(pkg-config --variable=libdir libfabric)/libfabric.so.1}

for test in efa faults; do
    expect_status 0 "$BUILD/test/sim/provider/tests/${test}_test"
done
IFS=: read -ra libraries <<<"$TEST_LIBFABRIC"
for library in "${libraries[@]}"; do
    for platform in p3dn p4d p5 p5en p6; do
        expect_status 0 railyard check --libfabric "$library" --platform "$platform"
        tail -n 2 "$scratch/output"
    done
    for platform in p5 p5en p6; do # where rdma would choose efa-direct
        RAILYARD_TRANSPORT=rdma expect_status 0 railyard check --libfabric "$library" \
            --platform "$platform" --provider efa --abi 12
    done
    expect_status 0 railyard check --libfabric "$library" --abi 12 --rule SEQ-1 --seeds "${SEEDS:-500}"
done
