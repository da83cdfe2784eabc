#include "conformance/native/metering.h"

#include "conformance/audit.h"

enum {
    MOST_RANKS = 64
};

/* Simulated ranks share this, and each has a library of its own. */
static struct native_api unmetered[MOST_RANKS];

static const struct native_api *count(size_t length, size_t times)
{
    for (size_t i = 0; i < times; i++)
        audit_payload(length);
    return &unmetered[rank_index(rank_current())];
}

static ry_result send(ry_comm *comm, const void *buffer, size_t length, int peer, int64_t tag,
                      const ry_options *options, ry_request **request)
{
    return count(length, 1)->send(comm, buffer, length, peer, tag, options, request);
}

static ry_result send_multi(ry_comm *comm, const void *buffer, size_t length, const int *peers,
                            size_t peer_count, int64_t tag, const int64_t *tags,
                            const ry_options *options, ry_request **request)
{
    return count(length, peer_count)
        ->send_multi(comm, buffer, length, peers, peer_count, tag, tags, options, request);
}

static ry_result put(ry_comm *comm, const void *source, size_t length, ry_window *window, int peer,
                     size_t offset, const ry_options *options, ry_request **request)
{
    return count(length, 1)->put(comm, source, length, window, peer, offset, options, request);
}

static ry_result get(ry_comm *comm, void *destination, size_t length, ry_window *window, int peer,
                     size_t offset, const ry_options *options, ry_request **request)
{
    return count(length, 1)->get(comm, destination, length, window, peer, offset, options, request);
}

/* Between two other ranks, the bytes may pass through this one. */
static ry_result copy(ry_comm *comm, const ry_place *to, const ry_place *from, size_t length,
                      const ry_options *options, ry_request **request)
{
    return count(length, 2)->copy(comm, to, from, length, options, request);
}

void metering_install(struct rank *rank, struct native_api *api)
{
    if (rank_count(rank) > MOST_RANKS)
        return;
    unmetered[rank_index(rank)] = *api;
    api->send = send;
    api->send_multi = send_multi;
    api->put = put;
    api->get = get;
    api->copy = copy;
    for (int peer = 0; peer < rank_count(rank); peer++)
        audit_connected(0);
}
