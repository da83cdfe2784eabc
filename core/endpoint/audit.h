/* Checks the endpoint's counts against its lists: at each tick, and whenever a connection ends.
 * That happens only in a process that defines railyard_invariant_broken, as the simulator and the
 * unit tests do. So the library that ships is the one that is audited, and elsewhere this costs one
 * comparison, off the data path. */
#ifndef RAILYARD_CORE_ENDPOINT_AUDIT_H
#define RAILYARD_CORE_ENDPOINT_AUDIT_H

struct peer;

__attribute__((weak, visibility("default"))) void railyard_invariant_broken(const char *invariant);

void audit_peer(const struct peer *peer);

#endif
