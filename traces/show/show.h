/* A diagnosis for people, for scripts and for a browser. */
#ifndef RAILYARD_TRACES_SHOW_SHOW_H
#define RAILYARD_TRACES_SHOW_SHOW_H

#include "traces/diagnose/finding.h"

#include <jansson.h>

void show_print_findings(FILE *out, const struct diagnosis *diagnosis, const char *title);
void show_print_contents(FILE *out, const struct summary *summary);
json_t *show_json(const struct diagnosis *diagnosis);
bool show_write_timeline(const char *trace, const char *output, struct error *error);

/* Two measured runs, size by size, with what else differs. NULL if they share no size. */
json_t *comparison_of(struct diagnosis *ours, struct diagnosis *theirs, struct error *error);
void comparison_print(FILE *out, const json_t *comparison, const char *our_title,
                      const char *their_title);

/* The other run and the comparison may be NULL. */
bool show_write_page(const char *output, const char *title, const struct diagnosis *diagnosis,
                     const struct diagnosis *other, const json_t *comparison, struct error *error);

#endif
