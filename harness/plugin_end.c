#include "harness/plugin_end.h"

ncclResult_t plugin_end_listen(struct plugin_end *end)
{
    end->call = "listen";
    return plugin_listen(end->plugin, end->context, end->device, end->handle, &end->listener);
}

ncclResult_t plugin_end_poll(struct plugin_end *end)
{
    end->call = end->sends ? "connect" : "accept";
    if (end->sends)
        return plugin_connect(end->plugin, end->context, end->device, end->handle, &end->comm,
                              NULL);
    ncclResult_t result = plugin_accept(end->plugin, end->listener, &end->comm, NULL);
    if (result != ncclSuccess || !end->comm)
        return result;
    end->call = "closeListen";
    return plugin_close_listen(end->plugin, end->listener);
}

ncclResult_t plugin_end_close(struct plugin_end *end)
{
    end->call = end->sends ? "closeSend" : "closeRecv";
    return (end->sends ? plugin_close_send : plugin_close_recv)(end->plugin, end->comm);
}
