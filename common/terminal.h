/* Colour and progress, which appear on a terminal and nowhere else. */
#ifndef RAILYARD_COMMON_TERMINAL_H
#define RAILYARD_COMMON_TERMINAL_H

#include "common/error.h"

#include <stdint.h>

enum colour {
    COLOUR_OFF,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW
};

/* The escape sequence, or "" when the stream is no terminal or NO_COLOR is set. */
const char *colour(FILE *stream, enum colour which);

/* One line on standard error, redrawn at most ten times a second. `total` may be 0. */
void progress_show(uint64_t done, uint64_t total, const char *format, ...) PRINTF_LIKE(3, 4);
/* Call before printing anything else. */
void progress_clear(void);

#endif
