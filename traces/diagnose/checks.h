/* Each looks at one kind of evidence, and adds findings and notes. */
#ifndef RAILYARD_TRACES_DIAGNOSE_CHECKS_H
#define RAILYARD_TRACES_DIAGNOSE_CHECKS_H

#include "traces/diagnose/finding.h"

void diagnose_divergences(struct diagnosis *diagnosis, const struct summary *trace);
void diagnose_waits(struct diagnosis *diagnosis, const struct summary *trace);
void diagnose_watchdog(struct diagnosis *diagnosis);
void diagnose_ras(struct diagnosis *diagnosis);
void diagnose_network_errors(struct diagnosis *diagnosis);
void diagnose_endings(struct diagnosis *diagnosis);
void diagnose_setup(struct diagnosis *diagnosis);
/* False if the trace has too few times to tell. */
bool diagnose_stragglers(struct diagnosis *diagnosis, const struct summary *trace);
void diagnose_slow_groups(struct diagnosis *diagnosis);
void diagnose_slow_links(struct diagnosis *diagnosis, const struct summary *trace);

#endif
