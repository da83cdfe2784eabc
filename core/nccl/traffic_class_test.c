#include "common/unit/unit.h"
#include "core/nccl/comm.h"
#include "nccl/net.h"

#include <stdlib.h>
#include <string.h>

enum {
    BULK_BYTES = 1 << 20
};

extern ncclNet_v11_t ncclNetPlugin_v11;
static const ncclNet_v11_t *const net = &ncclNetPlugin_v11;

static struct fi_ops_domain real_calls, watched_calls;
static uint32_t latest_class;

static int open_watched(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
                        void *context)
{
    latest_class = info->tx_attr->tclass ?: latest_class; /* the receiver names none */
    return real_calls.endpoint(domain, info, opened, context);
}

static void watch_ports(struct endpoint *endpoint)
{
    struct fid_domain *domain = endpoint->domain.nics[0].domain;
    endpoint_lock(endpoint);
    if (domain->ops != &watched_calls)
        watched_calls = real_calls = *domain->ops;
    watched_calls.endpoint = open_watched;
    domain->ops = &watched_calls;
    endpoint_unlock(endpoint);
}

static void move_bulk(void *send, void *receive)
{
    static char bytes[2][BULK_BYTES];
    void *comms[] = {send, receive}, *regions[2], *requests[2] = {NULL}, *into = bytes[1];
    int done[2] = {0};
    for (int i = 0; i < 2; i++)
        net->regMr(comms[i], bytes[i], BULK_BYTES, NCCL_PTR_HOST, &regions[i]);
    ncclResult_t result = net->irecv(receive, 1, &into, &(size_t){BULK_BYTES}, &(int){0},
                                     &regions[1], NULL, &requests[1]);
    for (int i = 0; !result && !(done[0] && done[1]); i = !i)
        if (!requests[i])
            result = net->isend(send, bytes[0], BULK_BYTES, 0, regions[0], NULL, &requests[0]);
        else if (!done[i])
            result = net->test(requests[i], &done[i], NULL);
    CU_ASSERT_EQUAL(result, ncclSuccess);
    for (int i = 0; i < 2; i++)
        net->deregMr(comms[i], regions[i]);
}

/* The class of the lane by which a communicator's first bulk data leaves. */
static uint32_t class_on_the_wire(void **context, int traffic_class)
{
    char handle[NCCL_NET_HANDLE_MAXSIZE];
    void *listener, *send = NULL, *receive = NULL;
    ncclResult_t result =
        net->init(context, 0, &(ncclNetCommConfig_v11_t){traffic_class}, NULL, NULL)
            ?: net->listen(*context, 0, handle, &listener);
    CU_ASSERT_FATAL(result == ncclSuccess);
    /* tcp stands in for a provider that has classes. */
    ((struct network *)plugin_network())->provider.uses_sockets = false;
    while (!result && !(send && receive))
        result = (send ? 0 : net->connect(*context, 0, handle, &send, NULL))
                     ?: receive ? 0
                                : net->accept(listener, &receive, NULL);
    if (result)
        return UINT32_MAX;
    watch_ports(((struct comm *)send)->endpoint);
    latest_class = FI_TC_UNSPEC;
    move_bulk(send, receive);
    return latest_class;
}

static void each_communicator_sends_in_its_own_class(void)
{
    void *contexts[4];
    setenv("RAILYARD_PROVIDER", "tcp", 1);
    setenv("RAILYARD_INTERFACES", "lo", 1);
    setenv("RAILYARD_WORKERS", "0", 1);
    CU_ASSERT_EQUAL(class_on_the_wire(&contexts[0], 1), FI_TC_LOW_LATENCY);
    CU_ASSERT_EQUAL(class_on_the_wire(&contexts[1], 106), fi_tc_dscp_set(26));
    CU_ASSERT_EQUAL(class_on_the_wire(&contexts[2], NCCL_NET_TRAFFIC_CLASS_UNDEF), FI_TC_UNSPEC);
    strcpy(((struct network *)plugin_network())->provider.name, "cxi");
    CU_ASSERT_EQUAL(class_on_the_wire(&contexts[3], 106), FI_TC_UNSPEC);
    for (int i = 0; i < 4; i++)
        CU_ASSERT_EQUAL(net->finalize(contexts[i]), ncclSuccess);
}

UNIT_TESTS(UNIT(each_communicator_sends_in_its_own_class));
