#include "common/unit/unit.h"
#include "core/nccl/comm.h"
#include "core/nccl/protocols.h"

#include <stdlib.h>
#include <string.h>

static void reads_nccl_proto_as_nccl_does(void)
{
    static const struct {
        const char *setting;
        bool ll, ll128;
    } cases[] = {
        {"Simple", false, false},
        {"^LL128", true, false},
        {"^LL", false, true},
        {"^ll128,LL", false, false},
        {"simple,ll128", false, true},
        {"LL,Simple;allreduce:^LL", true, true},
        {"^LL128;allreduce:LL128", true, true},
        {"Simple;broadcast:LL,Simple", true, false},
        {"allreduce:Simple", true, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CU_ASSERT_EQUAL(protocols_allow(cases[i].setting, "LL"), cases[i].ll);
        CU_ASSERT_EQUAL(protocols_allow(cases[i].setting, "LL128"), cases[i].ll128);
    }
}

static void count_warnings(void *count, enum log_level level, const char *line)
{
    *(int *)count += level == LOG_WARNING && strstr(line, "LL128");
}

static void a_missing_promise_only_warns(void)
{
    int warnings = 0;
    struct network network = {.logger = {count_warnings, &warnings},
                              .provider = {.name = "efa-direct", .is_efa = true}};
    struct cause unsafe;
    setenv("NCCL_PROTO", "LL128,Simple", 1);
    protocols_restrict(&network, &unsafe);
    CU_ASSERT(warnings == 1 && !*unsafe.text);
    network.provider.places_in_order = true;
    protocols_restrict(&network, &unsafe);
    CU_ASSERT(warnings == 1 && !*unsafe.text);
}

static ncclResult_t listen_on_tcp(const char *setting)
{
    struct net_context *context;
    char handle[NCCL_NET_HANDLE_MAXSIZE];
    void *listener;
    setenv("RAILYARD_PROVIDER", "tcp", 1);
    setenv("RAILYARD_INTERFACES", "lo", 1);
    setenv("NCCL_PROTO", setting, 1);
    CU_ASSERT(net_init(&context, NULL) == ncclSuccess);
    ncclResult_t result = net_listen(context, 0, handle, sizeof handle, &listener);
    net_finalize(context);
    return result;
}

static void a_corrupting_protocol_fails_connections_and_not_init(void)
{
    CU_ASSERT_EQUAL(listen_on_tcp("LL128"), ncclInvalidUsage);
    CU_ASSERT_EQUAL(listen_on_tcp("LL,Simple"), ncclSuccess);
    setenv("NCCL_LL_BUFFSIZE", "1048576", 1);
    CU_ASSERT_EQUAL(listen_on_tcp("LL,Simple"), ncclInvalidUsage);
}

UNIT_TESTS(UNIT(reads_nccl_proto_as_nccl_does), UNIT(a_missing_promise_only_warns),
           UNIT(a_corrupting_protocol_fails_connections_and_not_init));
