/* A failed run's last steps as a message-sequence diagram, in SVG. */
#ifndef RAILYARD_CONFORMANCE_DIAGRAM_H
#define RAILYARD_CONFORMANCE_DIAGRAM_H

#include "conformance/runner/story.h"

/* `ending` is how the run ended, such as "hung". */
void diagram_print(FILE *out, const struct story *story, const char *ending);

#endif
