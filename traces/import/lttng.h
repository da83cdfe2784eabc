/* LTTng recordings of the core's tracepoints. */
#ifndef RAILYARD_TRACES_IMPORT_LTTNG_H
#define RAILYARD_TRACES_IMPORT_LTTNG_H

#include "traces/import/importer.h"

/* Whether the folder itself holds one trace: a session's folder has them further down. */
bool lttng_is_recording(const char *folder);
enum reading lttng_read(struct importer *importer, const char *folder);

#endif
