# shellcheck shell=bash
# Providers whose hardware is not here: cxi on the simulator, and the offers of verbs.
source scripts/testing.sh

# These rules close and reopen the lanes to which registrations are bound.
expect_status 0 railyard check --provider cxi --abi 12 --brief --rule FLUSH-1 --rule MR-5 \
    --rule CLOSE-2 --rule SURV-3 --own-cases --json "$scratch/json"
expect_json "$scratch/json" '[.results[] | select(.transport == "rdma" and .status == "pass") | .rule] |
    contains(["FLUSH-1", "MR-5", "CLOSE-2", "SURV-3"])'
expect_status 0 railyard check --provider cxi --abi 12 --rule CONN-3 --brief --verbose
expect_output 'rdma transport on provider cxi.* host and GPU memory'
# A lost frame holds up all later ones from its port.
RAILYARD_TRANSPORT=sendrecv expect_status 0 railyard check --provider cxi --abi 12 \
    --case later-request-fails --case error-for-each-caller
# With this seed that befalls both ends, and neither hears the other.
expect_status 0 railyard check --provider efa --abi 12 --case lose-every-rail --brief --fault rendezvous \
    --seed 4294967299

# The second question is for GPU memory. If it fails, host memory is no answer.
RAILYARD_TRANSPORT=rdma railyard check --case every-call --abi 12 --no-shrink --verbose \
    --fault fail:call=getinfo:after=1:rank=0 >"$scratch/output" 2>&1 || true
expect_output 'cannot look for provider efa-direct with GPU memory: fi_getinfo'

[[ -z ${SANITIZED:-} ]] || exit 0 # a preloaded library would come before the sanitiser's
# What verbs;ofi_rxm offers: NICs with IP addresses, each listed more than once.
cc -shared -fPIC -x c - -o "$scratch/verbs.so" -ldl <<'END'
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
uint32_t fi_version(void) { return FI_VERSION(1, atoi(getenv("MINOR"))); }
int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **list)
{
    static const char *const names[] = {"mlx5_0", "mlx5_0-xrc", "mlx5_0", "mlx5_1"};
    __typeof__(fi_dupinfo) *copy = dlsym(dlopen("libfabric.so.1", RTLD_NOW), "fi_dupinfo");
    if (strcmp(hints->fabric_attr->prov_name, "verbs;ofi_rxm") != 0)
        return -FI_ENODATA;
    for (int i = 0; i < 4; list = &(*list)->next, i++) {
        *list = copy(hints);
        (*list)->addr_format = FI_SOCKADDR_IN;
        (*list)->domain_attr->name = strdup(names[i]);
        (*list)->domain_attr->cq_data_size = 4;
    }
    return 0;
}
END
doctor() {
    LD_PRELOAD=$scratch/verbs.so NCCL_NET_PLUGIN=$BUILD/lib/libnccl-net-railyard.so NCCL_SOCKET_IFNAME=lo \
        RAILYARD_PROVIDER=verbs "$BUILD/bin/railyard" doctor >"$scratch/output" 2>&1 || true
}
MINOR=18 doctor
expect_output 'rdma transport on provider verbs'
expect_output 'device names +mlx5_0 mlx5_1$'
MINOR=17 doctor
expect_output 'sendrecv transport on provider verbs'
MINOR=17 RAILYARD_TRANSPORT=rdma doctor
expect_output 'verbs cannot carry the rdma transport before libfabric 1.18'
