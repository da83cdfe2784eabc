/* The end of a connection: taking the client's buffers back from the fabric, and telling it. */
#ifndef RAILYARD_CORE_ENDPOINT_ENDING_H
#define RAILYARD_CORE_ENDPOINT_ENDING_H

#include "core/endpoint/connection.h"

/* Finishes the peer's ending connections. If `patient`, those whose stripes may be about to
 * complete get a moment first, which spares the lane a reset. */
void endings_serve(struct peer *peer, bool patient);

#endif
