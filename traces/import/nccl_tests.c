/* The lines of nccl-tests' tables. */
#include "traces/import/test_run.h"

#include "traces/import/log_line.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORDS = 48,
    FIGURES = 4,          /* time, algbw, busbw and errors: out of place, and again in place */
    ITERATION_FIGURES = 4 /* which may follow each of those sets */
};

/* A heading begins a new run once the one before has got as far as its table. */
static struct test_run *heading_run(struct nccl_tests *tests, const struct input *input)
{
    if (tests->run.rows.count || tests->run.has_columns || tests->run.ended ||
        tests->run.failure_line)
        test_run_end(tests);
    test_run_place(tests, input);
    return &tests->run;
}

/* "#  Rank  3 Group  0 Pid   28 on HOST device  3 [0x20] A100" */
static void read_device(struct nccl_tests *tests, const char *line, const struct input *input)
{
    int64_t rank = number_after(line, "Rank");
    const char *host = text_after(line, " on ");
    if (rank < 0 || rank >= TRACE_MAX_RANKS || !host)
        return;
    host += strspn(host, " ");
    const char *model = text_after(host, "] ");
    struct table *texts = &tests->roster->texts;
    size_t length = model ? strlen(model) : 0;
    while (length && model[length - 1] == ' ')
        length--;
    struct test_run *run = heading_run(tests, input);
    run->begun = true;
    *vector_push(&run->devices) = (struct test_device){
        rank,
        number_after(line, "Group"),
        number_after(line, "Pid"),
        number_after(host, " device"),
        table_intern(texts, host, strcspn(host, " ")),
        table_intern(texts, length ? model : NULL, length),
    };
}

/* "# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20 ..." */
static void read_arguments(struct nccl_tests *tests, const char *line, const struct input *input)
{
    struct test_run *run = heading_run(tests, input);
    const char *warm_up = text_after(line, "warmup iters:");
    run->begun = true;
    run->max_bytes = number_after(line, "maxBytes");
    run->step = number_after(line, "step:") % TRACE_MAX_BYTES;
    run->steps_by_factor = strstr(line, "(factor)") != NULL;
    run->iterations = number_after(warm_up ? warm_up : line, " iters:");
}

/* In the heading, or in a command that was pasted or echoed before it. */
static void read_program_name(struct nccl_tests *tests, const char *line, const char *end)
{
    const char *start = end;
    while (start > line && (isalpha((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    enum trace_op op = op_within(start, end - start);
    if (!op || op > TRACE_SEND_RECV || strstr(line, "concluded"))
        return;
    bool starting = strstr(line, "test starting") != NULL;
    if (tests->run.rows.count || tests->run.ended ||
        (starting && tests->run.begun && (tests->run.has_columns || tests->run.named != op)))
        test_run_end(tests);
    if (starting || !tests->run.begun)
        tests->run.named = op;
}

/* "HOST: Test NCCL failure common.cu:1005 'remote process exited'", and " .. HOST pid 7: Test
 * failure" from each caller. */
static bool read_failure(struct nccl_tests *tests, const char *line, const struct input *input)
{
    const char *test = strstr(line, ": Test "), *host = test;
    if (!test || !strstr(test, " failure "))
        return false;
    while (host > line && host[-1] != ' ' && host[-1] != ':')
        host--;
    test_run_place(tests, input);
    if (!tests->run.failure_line)
        tests->run.failure_line = roster_text(tests->roster, host);
    struct facts *facts = &tests->importer->facts;
    bool of_gpu = strstr(test, "CUDA failure") != NULL;
    struct trace_event fact = fact_of(of_gpu ? FACT_GPU_ERROR : FACT_FAILURE);
    fact.host = facts_word(facts, host, ":");
    fact.value = of_gpu ? strchr(test, '\'') : NULL;
    fact.text = host;
    if (of_gpu || strstr(test, "NCCL failure"))
        facts_add(facts, &fact);
    return true;
}

static bool read_comment(struct nccl_tests *tests, const char *line, const struct input *input)
{
    const char *program = strstr(line, "_perf"), *at;
    struct test_run *run = &tests->run;
    if (program)
        read_program_name(tests, line, program);
    if (strstr(line, "Rank") && strstr(line, "Pid")) {
        read_device(tests, line, input);
    } else if (strstr(line, "nThread")) {
        read_arguments(tests, line, input);
    } else if (strstr(line, "nccl-library=")) {
        test_run_set_version(tests, number_after(line, "nccl-library="));
    } else if (strstr(line, "Reducing maxBytes")) {
        run->max_bytes = number_after(line, " to");
    } else if ((at = strstr(line, "Out of bounds values"))) {
        run->ended = true;
        tests->endings++;
        run->passed = number_after(at, ":") == 0;
        if (number_after(at, ":") > 0)
            run->wrong_line = roster_text(tests->roster, at);
    } else if (strstr(line, "Avg bus bandwidth")) {
        run->ended = true;
    } else if (strstr(line, "out-of-place") || strstr(line, "busbw")) {
        if (run->ended)
            test_run_end(tests);
        run->has_columns = true;
        run->old_columns |= strstr(line, "busbw") && strstr(line, " error");
    } else if (!read_failure(tests, line, input)) { /* Other programs print '#' too. */
        return program || (tests->recognised && strchr(line, '#'));
    }
    tests->recognised = true;
    return true;
}

/* The number that ends a word, to which a launcher's prefix may be joined. */
static int64_t whole_number(const char *word)
{
    const char *digits = strrchr(word, ':') ? strrchr(word, ':') + 1 : word;
    return *digits && !digits[strspn(digits, "0123456789")] ? strtoll(digits, NULL, 10) : -1;
}

static double real_number(const char *word)
{
    char *end;
    double number = strtod(word, &end);
    return *end || !isfinite(number) ? -1 : number;
}

/* Reads size, count, type and any reduction. Returns the number of words used, or 0. */
static size_t read_row_start(struct nccl_tests *tests, char **words, size_t count)
{
    for (size_t i = 2; i < count; i++) {
        if (!isalpha((unsigned char)*words[i]))
            continue;
        struct test_row row = {whole_number(words[i - 2]), whole_number(words[i - 1]),
                               .root = TRACE_NONE};
        if (row.bytes < 0 || row.bytes > TRACE_MAX_BYTES || row.count < 0 ||
            row.count > row.bytes || !(row.type = datatype_named(words[i])))
            continue;
        if (++i < count && isalpha((unsigned char)*words[i]))
            row.reduces = strcasecmp(words[i++], "none") != 0;
        tests->importer->report->skipped[SKIP_DAMAGED_LINE] += tests->row.type != NULL;
        tests->row = row;
        return i;
    }
    return 0;
}

static void add_row(struct nccl_tests *tests, char **figures, size_t count,
                    const struct input *input)
{
    struct test_row row = tests->row;
    tests->row.type = NULL;
    /* A table without a heading, unless it is the rest of a job that wrote at the same time. */
    if (tests->run.ended && !tests->run.begun)
        test_run_end(tests);
    test_run_place(tests, input);
    size_t set = count >= 2 * (FIGURES + ITERATION_FIGURES) ? FIGURES + ITERATION_FIGURES : FIGURES;
    const char *errors = figures[FIGURES - 1];
    const char *in_place = count >= set + FIGURES ? figures[set + FIGURES - 1] : "";
    row.duration_ns = llround(real_number(figures[0]) * 1000);
    row.algorithm_bandwidth = real_number(figures[1]);
    row.bus_bandwidth = real_number(figures[2]);
    row.unchecked = strcasecmp(errors, "N/A") == 0;
    row.only_out_of_place = !row.unchecked && strcasecmp(in_place, "N/A") == 0;
    row.wrong = !tests->run.old_columns && (real_number(errors) >= 1 || real_number(in_place) >= 1);
    *vector_push(&tests->run.rows) = row;
}

/* A time is known by the bandwidth that follows it; a whole number before it is the root. */
static bool read_figures(struct nccl_tests *tests, char **words, size_t count, bool same_line,
                         const struct input *input)
{
    for (size_t i = 0; i < count; i++) {
        double time_us = real_number(words[i]);
        if (i + 3 < count && time_us > 0 && time_us < 1e12) {
            double bandwidth = (double)tests->row.bytes / time_us / 1000;
            if (fabs(real_number(words[i + 1]) - bandwidth) <= 2 * TEST_ROUNDING + bandwidth / 20 &&
                real_number(words[i + 2]) >= 0 &&
                (strchr(words[i + 1], '.') || bandwidth >= 9999)) {
                add_row(tests, words + i, count - i, input);
                return true;
            }
        }
        if (same_line && i == 0 && whole_number(words[0]) < TRACE_MAX_RANKS)
            tests->row.root = whole_number(words[0]);
    }
    return same_line;
}

/* A row is printed in parts, and mpirun may put its "[1,0]<stdout>:" before each. */
static void blank_tags(char *line)
{
    for (char *end; (end = strstr(line, "]<stdout>:")); line = end) {
        char *start = memrchr(line, '[', end - line);
        end += strlen("]<stdout>:");
        if (start)
            memset(start, ' ', end - start);
    }
}

bool nccl_tests_line(struct nccl_tests *tests, char *line, const struct input *input)
{
    if (read_comment(tests, line, input))
        return true;
    blank_tags(line);
    char *words[MAX_WORDS], *rest;
    size_t count = 0;
    for (char *word; count < MAX_WORDS && (word = strtok_r(line, " ,;|\"", &rest)); line = NULL)
        words[count++] = word;
    size_t used = read_row_start(tests, words, count);
    /* NCCL's own lines often come between a row's size and its figures. */
    return tests->row.type && read_figures(tests, words + used, count - used, used > 0, input);
}
