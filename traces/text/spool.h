/* A nameless file for what is too much to keep in memory. */
#ifndef RAILYARD_TRACES_TEXT_SPOOL_H
#define RAILYARD_TRACES_TEXT_SPOOL_H

#include "common/error.h"

/* On the disk that will hold `output`, since /tmp is often memory; failing that, in /tmp. */
FILE *spool_open(const char *output, struct error *error);
/* Turns from writing to reading, and reports any write that failed. */
bool spool_rewind(FILE *spool, struct error *error);

#endif
