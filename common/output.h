/* A file that appears whole or not at all. An older file of that name stays until then. */
#ifndef RAILYARD_COMMON_OUTPUT_H
#define RAILYARD_COMMON_OUTPUT_H

#include "common/error.h"

/* "-" is standard output. Devices and pipes are written directly. NULL on failure. */
FILE *output_open(const char *path, struct error *error);
/* Closes the stream and puts the file in place. Any earlier write error is reported here. */
bool output_commit(FILE *stream, struct error *error);
void output_discard(FILE *stream);

/* Whether output_open would work, to refuse a bad path before long work. */
bool output_check(const char *path, struct error *error);
/* Removes this process's unfinished files. Safe in a signal handler. */
void output_remove_unfinished(void);

/* A file in TMPDIR that has no name there, so that it goes with this process, however that ends. */
struct temporary {
    int fd;
    char path[32]; /* opens it again, also through output_open, until `fd` is closed */
};

bool temporary_open(struct temporary *temporary, struct error *error);

#endif
