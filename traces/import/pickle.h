/* Reads the plain data in a Python pickle. Opcodes that import or call anything are refused. */
#ifndef RAILYARD_TRACES_IMPORT_PICKLE_H
#define RAILYARD_TRACES_IMPORT_PICKLE_H

#include "traces/text/input.h"
#include "traces/text/value.h"

/* NULL on failure, with input->cut set if the file ends early. */
const struct value *pickle_read(struct input *input, struct arena *arena, struct error *error);

#endif
