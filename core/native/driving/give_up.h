/* The end of a blocking call that timed out and gave no handle. Nothing could tell its caller when
 * the buffer is free, so it is free now. Such an operation's pieces have been staged all along. */
#ifndef RAILYARD_CORE_NATIVE_DRIVING_GIVE_UP_H
#define RAILYARD_CORE_NATIVE_DRIVING_GIVE_UP_H

#include "core/native/base/request.h"

/* Before the request starts. */
void give_up_prepare(ry_request *request);
/* A receive or get is cancelled; a send or put goes on from a copy, unless it still waits for its
 * stream. False, with nothing changed, if there is no memory for that. */
bool give_up(ry_request *request);

#endif
