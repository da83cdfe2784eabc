# shellcheck shell=bash
# The transport's unit tests, and every live rule with both transports, on the tcp provider of each
# libfabric.so.1 in TEST_LIBFABRIC, a list with colons.
source scripts/testing.sh
[[ -n ${TEST_LIBFABRIC:-} ]] || skip "TEST_LIBFABRIC names no other libfabric"

IFS=: read -ra libraries <<<"$TEST_LIBFABRIC"
for library in "${libraries[@]}"; do
    LD_LIBRARY_PATH=$(dirname "$library")
    export LD_LIBRARY_PATH
    while read -r test; do
        expect_status 0 "$BUILD/test/${test%.c}"
    done < <(find core/endpoint core/fabric core/nccl -name '*_test.c')
    for transport in rdma sendrecv; do
        RAILYARD_TRANSPORT=$transport expect_status 0 railyard check --on live --provider tcp --abi 12
        echo "$library, $transport: $(tail -n 1 "$scratch/output")"
    done
done
