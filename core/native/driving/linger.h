/* Before a communicator or context closes, finishes the operations whose caller has no way to wait
 * for them. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_LINGER_H
#define RAILYARD_CORE_NATIVE_DRIVING_LINGER_H

#include "core/native/base/patience.h"

/* For `comm`, or for all if it is NULL. Gives up at the deadline, or once nothing has moved for
 * `quiet_ns`, which may be RY_FOREVER; the communicators then keep that as a failure, and it
 * returns false. Runs no callback. */
bool linger(ry_context *context, ry_comm *comm, struct patience *deadline, int64_t quiet_ns);

#endif
