/* What nccl-tests prints: tables, whose rows are told by their content, and JSON. */
#ifndef RAILYARD_TRACES_IMPORT_NCCL_TESTS_H
#define RAILYARD_TRACES_IMPORT_NCCL_TESTS_H

#include "traces/import/importer.h"

struct nccl_tests *nccl_tests_create(struct importer *importer);
void nccl_tests_destroy(struct nccl_tests *tests);

/* False if the line is not nccl-tests'. Changes the line. */
bool nccl_tests_line(struct nccl_tests *tests, char *line, const struct input *input);
/* The JSON of -J: each item of "results", and then the rest. */
void nccl_tests_result(struct nccl_tests *tests, const struct value *result);
void nccl_tests_document(struct nccl_tests *tests, const struct value *document,
                         const struct input *input);
void nccl_tests_end_file(struct nccl_tests *tests);

/* Fills the roster, with the help of the NCCL log around the tables. */
bool nccl_tests_finish(struct nccl_tests *tests);

#endif
