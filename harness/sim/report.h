/* The fabric's side of a hang. */
#ifndef RAILYARD_HARNESS_SIM_REPORT_H
#define RAILYARD_HARNESS_SIM_REPORT_H

#include "harness/backend.h"

/* Lines of text, for the ranks nearest to the cause. The caller frees them. */
char *hang_report(const struct world_host *host);

#endif
