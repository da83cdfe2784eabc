/* The pictures of the HTML page. Each writes a whole section, or nothing if it has no data. */
#ifndef RAILYARD_TRACES_SHOW_PAGE_H
#define RAILYARD_TRACES_SHOW_PAGE_H

#include "common/html.h"
#include "traces/show/show.h"

enum {
    PAGE_WIDTH = 960
};

void page_draw_waits(FILE *out, const struct diagnosis *diagnosis);
void page_draw_lateness(FILE *out, const struct diagnosis *diagnosis);
void page_draw_bandwidth(FILE *out, const struct diagnosis *diagnosis,
                         const struct diagnosis *other);
void page_draw_hosts(FILE *out, const struct diagnosis *diagnosis);

/* A label in an SVG picture. The anchor is start, middle or end. */
void page_label(FILE *out, double x, double y, const char *anchor, const char *text);

#endif
