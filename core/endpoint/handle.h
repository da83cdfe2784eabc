/* The bytes that lead another process to a listener. */
#ifndef RAILYARD_CORE_ENDPOINT_HANDLE_H
#define RAILYARD_CORE_ENDPOINT_HANDLE_H

#include "core/endpoint/endpoint.h"

struct handle_contents {
    uint64_t identity;
    uint64_t listener;
    struct address rails[RAILS_MAX]; /* as many as there was room for; the others are empty */
};

int handle_write(const struct endpoint *endpoint, uint64_t listener, void *handle, size_t size,
                 struct cause *cause);
int handle_read(const struct endpoint *endpoint, const void *handle, size_t size,
                struct handle_contents *contents, struct cause *cause);
/* -EPROTO, naming the difference, unless the peer is set up as this endpoint is. */
int handle_check_match(const struct endpoint *endpoint, unsigned transport, unsigned rail_count,
                       struct cause *cause);

#endif
