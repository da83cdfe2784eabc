#include "core/nccl/shims/shims.h"

ncclResult_t iflush_v4(void *comm, void *data, int size, void *mhandle, void **request)
{
    return net_flush(comm, 1, &data, &size, &mhandle, request);
}

EXPORTED ncclNet_v4_t ncclNetPlugin_v4 = {
    SLOTS_OF_EVERY_VERSION, .init = init_v2,       .getProperties = get_properties_v3,
    .listen = listen_v2,    .connect = connect_v2, .accept = net_accept_waiting,
    .regMr = reg_mr_v2,     .isend = isend_v2,     .irecv = irecv_v2,
    .iflush = iflush_v4,
};
