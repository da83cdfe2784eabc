/* Makes the requests of one-sided operations, for the host's calls and a kernel's commands alike.
 * After a failure, *made is NULL or still to be discarded. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_ACCESS_H
#define RAILYARD_CORE_NATIVE_ONESIDED_ACCESS_H

#include "core/native/base/request.h"

/* Checks the remote side of a put or get, with the signal in `options` if it has one. */
ry_result access_describe(const ry_context *context, const ry_place *place, size_t length,
                          const ry_options *options, struct access *access);

ry_result access_make(ry_comm *comm, enum request_kind kind, int peer, const struct access *access,
                      const void *buffer, size_t length, ry_request *parent, ry_request **made);
ry_result access_make_signal(ry_comm *comm, const ry_place *place, uint64_t add, bool confirmed,
                             ry_request **made);
/* Of `update`, it takes the op, width, operand and compare. */
ry_result access_make_atomic(ry_comm *comm, const ry_place *place,
                             const struct atomic_update *update, void *previous,
                             const ry_options *options, ry_request **made);
/* A fence, flush or barrier. `peer` is a rank of the communicator, or RY_ALL_PEERS. */
ry_result access_make_sync(ry_comm *comm, enum request_kind kind, int peer, ry_request **made);

#endif
