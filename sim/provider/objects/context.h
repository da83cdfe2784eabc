/* Under FI_CONTEXT2 an operation's context is the provider's until its completion is read. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_CONTEXT_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_CONTEXT_H

#include <stdbool.h>
#include <stdint.h>

struct fake_endpoint;

struct context {
    void *storage;
    const char *call;
    uint64_t stamp; /* 0 unless the storage is lent */
};

/* Fills in `context`, and overwrites the storage if the endpoint's mode lends it. */
int context_borrow(struct context *context, const struct fake_endpoint *endpoint, const char *call,
                   void *storage);
/* Reports storage that was changed meanwhile, and leaves junk in it. */
void context_return(const struct context *context, const struct fake_endpoint *endpoint);

#endif
