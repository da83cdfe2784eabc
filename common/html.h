/* Text that stays text in HTML, XML and SVG, between tags or in a quoted attribute. */
#ifndef RAILYARD_COMMON_HTML_H
#define RAILYARD_COMMON_HTML_H

#include "common/error.h"

/* Bytes that XML cannot hold (most control characters, and what is not UTF-8) become '?'. */
void html_write(FILE *out, const char *text);
/* Escapes all that the format gives, so write tags with fputs. */
void html_print(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);
/* A stream whose contents reach `out`, escaped, when it is closed. */
FILE *html_open(FILE *out);

#endif
