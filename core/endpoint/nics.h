/* The endpoint's own NICs. One whose queue breaks, or that cannot receive, is closed with all its
 * ports and registrations, as a reset device needs, and work goes on over the rest. It is opened
 * again when it can be. Only the loss of the last one breaks the endpoint, and that is for good. */
#ifndef RAILYARD_CORE_ENDPOINT_NICS_H
#define RAILYARD_CORE_ENDPOINT_NICS_H

#include "core/endpoint/endpoint.h"

/* Succeeds if any NIC opens. */
int nics_open(struct endpoint *endpoint, struct cause *cause);
void nics_close(struct endpoint *endpoint);
/* Not for handlers. `what` has failed with `error`. */
void nics_give_up(struct endpoint *endpoint, unsigned nic, const char *what, int error);
void nics_tick(struct endpoint *endpoint);
/* Tries those that are closed. */
void nics_revive(struct endpoint *endpoint);

#endif
