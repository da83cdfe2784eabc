#ifndef RAILYARD_CONFORMANCE_JSON_FILE_H
#define RAILYARD_CONFORMANCE_JSON_FILE_H

#include "common/error.h"

#include <jansson.h>

/* Reads it as editors save it. NULL, with the cause, if it is too large or not `what` it should be.
 */
json_t *json_file_read(const char *path, size_t most_bytes, const char *what, struct error *error);

#endif
