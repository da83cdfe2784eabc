/* A finished sheet, for people and for scripts. */
#ifndef RAILYARD_BENCH_REPORT_H
#define RAILYARD_BENCH_REPORT_H

#include "bench/bench.h"

void bench_print_table(FILE *out, const struct bench_sheet *sheet);
/* One self-contained page, with a plot for each metric. */
void bench_print_page(FILE *out, const struct bench_sheet *sheet);

/* Its name in JSON. */
const char *bench_unit_name(enum bench_unit unit);

#endif
