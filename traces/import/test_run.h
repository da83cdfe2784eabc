/* One run of an nccl-tests program, from its table or its JSON. */
#ifndef RAILYARD_TRACES_IMPORT_TEST_RUN_H
#define RAILYARD_TRACES_IMPORT_TEST_RUN_H

#include "traces/import/names.h"
#include "traces/import/nccl_tests.h"

/* Bandwidths have two decimals. */
#define TEST_ROUNDING 0.005

struct test_row {
    int64_t bytes, count, root, duration_ns;
    const struct datatype *type;
    double algorithm_bandwidth, bus_bandwidth;
    bool reduces, unchecked, only_out_of_place, wrong;
};

struct test_device {
    int64_t rank, group, pid, device;
    const char *host, *model;
};

struct test_run {
    const char *place; /* "FILE:LINE: " */
    int64_t file;
    enum trace_op named, in_file_name;
    VECTOR(struct test_device) devices;
    VECTOR(struct test_row) rows;
    int64_t max_bytes, step, iterations; /* 0 where it does not say */
    bool steps_by_factor;
    bool begun;       /* its heading was seen */
    bool has_columns; /* so its list of devices has ended */
    bool old_columns; /* "error" for "#wrong": its times are rank 0's */
    bool ended, passed;
    const char *wrong_line, *failure_line; /* the first of each, or NULL */
};

struct nccl_tests {
    struct importer *importer;
    struct roster *roster;
    VECTOR(struct test_run) runs;
    struct test_run run; /* being read */
    int64_t files;
    /* Of the file being read: */
    size_t first_run;
    int64_t endings;
    bool recognised;     /* it has shown a line that is surely nccl-tests' */
    struct test_row row; /* its type is set while it waits for its figures */
};

/* Marks the run as being at this line of this file, unless it has a place. */
void test_run_place(struct nccl_tests *tests, const struct input *input);
/* Files the run being read, or several if separate jobs wrote into each other's output. */
void test_run_end(struct nccl_tests *tests);
/* From NCCL's code for it, such as 22809. */
void test_run_set_version(struct nccl_tests *tests, int64_t code);
/* Adds the facts of every run: wrong values, early ends and separate jobs. */
void test_runs_judge(struct nccl_tests *tests);

#endif
