/* The reports of NCCL's RAS, as text or JSON. */
#ifndef RAILYARD_TRACES_IMPORT_RAS_H
#define RAILYARD_TRACES_IMPORT_RAS_H

#include "traces/import/facts.h"

struct ras *ras_create(struct facts *facts);
void ras_destroy(struct ras *ras);

/* False if the line is not from a report. */
bool ras_line(struct ras *ras, const char *line);
void ras_end_file(struct ras *ras);

#endif
