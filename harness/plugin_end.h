/* One end of a connection, set up as NCCL does it. Cases that bend that order have their own. */
#ifndef RAILYARD_HARNESS_PLUGIN_END_H
#define RAILYARD_HARNESS_PLUGIN_END_H

#include "harness/plugin.h"

struct plugin_end {
    struct plugin *plugin;
    void *context;
    int device;
    bool sends;
    void *handle; /* the receiver's listen fills it, and the caller carries it to the sender */

    void *listener, *comm;
    const char *call; /* the last one made, for a message */
};

/* For the receiving end, before it is polled. */
ncclResult_t plugin_end_listen(struct plugin_end *end);
/* Calls connect or accept once. When that sets `comm`, it closes the listener. */
ncclResult_t plugin_end_poll(struct plugin_end *end);
ncclResult_t plugin_end_close(struct plugin_end *end);

#endif
