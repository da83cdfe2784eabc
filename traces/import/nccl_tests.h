/* The tables that nccl-tests prints. Rows are told by their content, so any columns will do. */
#ifndef RAILYARD_TRACES_IMPORT_NCCL_TESTS_H
#define RAILYARD_TRACES_IMPORT_NCCL_TESTS_H

#include "traces/import/importer.h"

struct nccl_tests *nccl_tests_create(struct importer *importer);
void nccl_tests_destroy(struct nccl_tests *tests);

/* False if the line is not nccl-tests'. Changes the line. */
bool nccl_tests_line(struct nccl_tests *tests, char *line, const struct input *input);
void nccl_tests_end_file(struct nccl_tests *tests);
/* Works out each table's operation and ranks, with the help of the NCCL log around it. */
bool nccl_tests_finish(struct nccl_tests *tests);

#endif
