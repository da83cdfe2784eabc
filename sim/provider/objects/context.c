#include "sim/provider/objects/context.h"

#include "sim/provider/objects/endpoint.h"

#define LENT 0x1e47c0de1e47c0de

struct lent {
    uint64_t mark; /* depends on the address, so a copy is not taken for the original */
    uint64_t endpoint;
    uint64_t stamps[6];
};

_Static_assert(sizeof(struct lent) == sizeof(struct fi_context2), "it fills the whole context");

static struct lent pattern(const struct context *context, const struct fake_endpoint *endpoint)
{
    struct lent lent = {.mark = LENT ^ (uintptr_t)context->storage, .endpoint = endpoint->id};
    for (size_t i = 0; i < 6; i++)
        lent.stamps[i] = context->stamp;
    return lent;
}

int context_borrow(struct context *context, const struct fake_endpoint *endpoint, const char *call,
                   void *storage)
{
    static uint64_t serial;
    *context = (struct context){.storage = storage, .call = call};
    if (!(endpoint->profile->mode & FI_CONTEXT2))
        return 0;
    if (!storage)
        return misuse(endpoint->object.site.rank, FI_EINVAL, call, "fi_getinfo(3)",
                      "the context is null, and FI_CONTEXT2 requires a struct fi_context2");
    struct lent found;
    memcpy(&found, storage, sizeof found);
    if (found.mark == (LENT ^ (uintptr_t)storage) && endpoint_is_alive(found.endpoint))
        misuse(endpoint->object.site.rank, 0, call, "fi_getinfo(3)",
               "the context is still lent to an earlier operation, under FI_CONTEXT2");
    context->stamp = ++serial * 0x9e3779b97f4a7c15;
    struct lent lent = pattern(context, endpoint);
    memcpy(storage, &lent, sizeof lent);
    return 0;
}

void context_return(const struct context *context, const struct fake_endpoint *endpoint)
{
    if (!context->stamp || !endpoint->alive)
        return;
    struct lent lent = pattern(context, endpoint);
    if (memcmp(context->storage, &lent, sizeof lent) != 0)
        misuse(endpoint->object.site.rank, 0, context->call, "fi_getinfo(3)",
               "its context was changed or reused before its completion was read; FI_CONTEXT2 "
               "lends all 64 bytes");
    memset(context->storage, 0xc7, sizeof lent);
}
