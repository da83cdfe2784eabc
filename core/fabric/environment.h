/* Variables that libfabric reads once, at the process's first query. */
#ifndef RAILYARD_CORE_FABRIC_ENVIRONMENT_H
#define RAILYARD_CORE_FABRIC_ENVIRONMENT_H

/* Sets those that this host and the user's own call for, and never one that is set. Call it with
 * libfabric loaded. */
void fabric_environment_prepare(void);

#endif
