/* The source lines of a library that was built with -g, and where their code starts. */
#ifndef RAILYARD_HARNESS_LINES_H
#define RAILYARD_HARNESS_LINES_H

#include <stddef.h>
#include <stdint.h>

struct code_line {
    uint32_t offset;
    int number;
    const char *source; /* lasts as long as the program */
};

/* By rising offset, without those of system headers; a line may come often.
 * The caller frees the list. */
struct code_line *code_lines_read(const char *library, size_t *count);

#endif
