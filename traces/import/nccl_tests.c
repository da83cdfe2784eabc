#include "traces/import/nccl_tests.h"

#include "traces/import/names.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORDS = 48,
    FIGURES = 8 /* time, algbw, busbw and errors, out of place and in place */
};

/* Bandwidths have two decimals. */
static const double ROUNDING = 0.005;

struct row {
    int64_t bytes, count, root;
    const struct datatype *type;
    bool reduces;
};

/* One run's table, and its clues to what older versions do not print. */
struct run {
    struct group *group;
    const char *place;
    enum trace_op named, in_file_name;
    int64_t listed_ranks, rows;
    bool list_is_whole;
    struct row largest;
    double algorithm_bandwidth, bus_bandwidth; /* of the fastest row */
    bool only_out_of_place;
};

struct nccl_tests {
    struct importer *importer;
    struct roster *roster;
    VECTOR(struct run) runs;
    struct run run;
    bool recognised; /* this file has shown a line that is surely nccl-tests' */
    struct row row;  /* its type is set while it waits for its figures */
};

struct nccl_tests *nccl_tests_create(struct importer *importer)
{
    struct nccl_tests *tests = must_have(calloc(1, sizeof *tests));
    tests->importer = importer;
    tests->roster = &importer->rosters[SOURCE_NCCL_TESTS];
    return tests;
}

void nccl_tests_destroy(struct nccl_tests *tests)
{
    free(tests->runs.items);
    free(tests);
}

static void abandon_row(struct nccl_tests *tests)
{
    tests->importer->report->skipped[SKIP_DAMAGED_LINE] += tests->row.type != NULL;
    tests->row.type = NULL;
}

static void end_run(struct nccl_tests *tests)
{
    abandon_row(tests);
    if (!tests->run.rows)
        return;
    *vector_push(&tests->runs) = tests->run;
    tests->run = (struct run){0};
}

void nccl_tests_end_file(struct nccl_tests *tests)
{
    end_run(tests);
    tests->run = (struct run){0};
    tests->recognised = false;
}

/* "#  Rank  3 Group  0 Pid   28 on HOST device  3 [0x20] A100" */
static void read_device(struct nccl_tests *tests, const char *line)
{
    int64_t rank = number_after(line, "Rank");
    const char *host = strstr(line, " on ");
    if (rank < 0 || rank >= TRACE_MAX_RANKS || !host)
        return;
    end_run(tests);
    host += 4 + strspn(host + 4, " ");
    struct actor *actor = roster_actor(tests->roster, KEY(rank));
    *actor =
        (struct actor){rank, TRACE_NONE, number_after(line, "Pid"), number_after(host, " device"),
                       .host = table_intern(&tests->roster->texts, host, strcspn(host, " "))};
    if (rank >= tests->run.listed_ranks)
        tests->run.listed_ranks = rank + 1;
}

static void read_program_name(struct nccl_tests *tests, const char *line, const char *end)
{
    const char *start = end;
    while (start > line && (isalpha((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    enum trace_op op = op_within(start, end - start);
    if (!op || op > TRACE_SEND_RECV || strstr(line, "concluded"))
        return;
    end_run(tests);
    tests->run.named = op;
}

static bool read_comment(struct nccl_tests *tests, const char *line)
{
    const char *program = strstr(line, "_perf");
    if (program)
        read_program_name(tests, line, program);
    if (strstr(line, "Rank") && strstr(line, "Pid"))
        read_device(tests, line);
    else if (strstr(line, "nThread") || strstr(line, "Avg bus bandwidth"))
        end_run(tests);
    else if (strstr(line, "out-of-place") || strstr(line, "busbw"))
        tests->run.list_is_whole = tests->run.listed_ranks > 0;
    else /* Other programs print '#' too. */
        return program || (tests->recognised && strchr(line, '#'));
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
        struct row row = {whole_number(words[i - 2]), whole_number(words[i - 1]), TRACE_NONE,
                          .reduces = false};
        if (row.bytes < 0 || row.bytes > TRACE_MAX_BYTES || row.count < 0 ||
            row.count > row.bytes || !(row.type = datatype_named(words[i])))
            continue;
        if (++i < count && isalpha((unsigned char)*words[i]))
            row.reduces = strcasecmp(words[i++], "none") != 0;
        abandon_row(tests);
        tests->row = row;
        return i;
    }
    return 0;
}

static void add_row(struct nccl_tests *tests, char **figures, size_t count,
                    const struct input *input)
{
    struct run *run = &tests->run;
    if (!run->group) {
        struct error place;
        input_fail(input, &place, "%s", "");
        run->place = roster_text(tests->roster, place.text);
        run->group = roster_group(tests->roster, KEY(tests->runs.count));
        run->in_file_name = op_within(basename(input->path), strlen(basename(input->path)));
    }
    if (tests->row.bytes >= run->largest.bytes)
        run->largest = tests->row;
    if (real_number(figures[1]) >= run->algorithm_bandwidth) {
        run->algorithm_bandwidth = real_number(figures[1]);
        run->bus_bandwidth = real_number(figures[2]);
    }
    run->only_out_of_place |= count >= FIGURES && strcasecmp(figures[3], "N/A") != 0 &&
                              strcasecmp(figures[FIGURES - 1], "N/A") == 0;
    struct operation operation = operation_of(NULL, run->group, TRACE_OP_UNKNOWN);
    operation.seq = run->rows++;
    operation.bytes = tests->row.bytes;
    operation.datatype = tests->row.type->name;
    operation.root = tests->row.root;
    operation.duration_ns = llround(real_number(figures[0]) * 1000);
    roster_add(tests->roster, &operation);
    tests->row.type = NULL;
}

/* A time is known by the bandwidth that follows it; a whole number before it is the root. */
static bool read_figures(struct nccl_tests *tests, char **words, size_t count, bool same_line,
                         const struct input *input)
{
    for (size_t i = 0; i < count; i++) {
        double time_us = real_number(words[i]);
        if (i + 3 < count && time_us > 0 && time_us < 1e12) {
            double bandwidth = (double)tests->row.bytes / time_us / 1000;
            if (fabs(real_number(words[i + 1]) - bandwidth) <= 2 * ROUNDING + bandwidth / 20 &&
                real_number(words[i + 2]) >= 0 && strchr(words[i + 1], '.')) {
                add_row(tests, words + i, count - i, input);
                return true;
            }
        }
        if (same_line && i == 0 && whole_number(words[0]) < TRACE_MAX_RANKS)
            tests->row.root = whole_number(words[0]);
    }
    return same_line;
}

bool nccl_tests_line(struct nccl_tests *tests, char *line, const struct input *input)
{
    if (read_comment(tests, line))
        return true;
    char *words[MAX_WORDS], *rest;
    size_t count = 0;
    for (char *word; count < MAX_WORDS && (word = strtok_r(line, " ,;|\"", &rest)); line = NULL)
        words[count++] = word;
    size_t used = read_row_start(tests, words, count);
    /* NCCL's own lines often come between a row's size and its figures. */
    return tests->row.type && read_figures(tests, words + used, count - used, used > 0, input);
}

/* How many counts make the size: the number of ranks, for operations that give each a share. */
static int64_t shares_of(const struct row *row)
{
    return row->count ? row->bytes / (row->count * row->type->size) : 1;
}

static enum trace_op op_from_columns(const struct run *run)
{
    const struct row *row = &run->largest;
    if (shares_of(row) > 1 && row->root >= 0)
        return TRACE_OP_UNKNOWN; /* gather and scatter look the same */
    if (shares_of(row) > 1 && run->only_out_of_place)
        return TRACE_ALL_TO_ALL;
    if (shares_of(row) > 1)
        return row->reduces ? TRACE_REDUCE_SCATTER : TRACE_ALL_GATHER;
    if (row->root >= 0)
        return row->reduces ? TRACE_REDUCE : TRACE_BROADCAST;
    return row->reduces && !run->only_out_of_place ? TRACE_ALL_REDUCE : TRACE_SEND_RECV;
}

static enum trace_op op_of(const struct nccl_tests *tests, const struct run *run)
{
    if (run->named || tests->importer->options->op)
        return run->named ? run->named : tests->importer->options->op;
    enum trace_op op = op_from_columns(run), hinted = run->in_file_name;
    /* Without checking, all-to-all looks like all-gather too. */
    if ((!op && (hinted == TRACE_GATHER || hinted == TRACE_SCATTER)) ||
        (op == TRACE_ALL_GATHER && hinted == TRACE_ALL_TO_ALL))
        return hinted;
    return op;
}

/* An all-reduce's bus bandwidth is 2(n-1)/n of its other one. 0 unless just one n fits. */
static int64_t ranks_from_figures(const struct run *run)
{
    if (shares_of(&run->largest) > 1)
        return shares_of(&run->largest);
    if (run->group->op != TRACE_ALL_REDUCE || run->algorithm_bandwidth <= ROUNDING)
        return 0;
    double least = (run->bus_bandwidth - ROUNDING) / (run->algorithm_bandwidth + ROUNDING);
    double most = (run->bus_bandwidth + ROUNDING) / (run->algorithm_bandwidth - ROUNDING);
    if (most >= 2 || ceil(2 / (2 - least)) != floor(2 / (2 - most)))
        return 0;
    return (int64_t)fmin(floor(2 / (2 - most)), TRACE_MAX_RANKS + 1);
}

static bool size_run(struct nccl_tests *tests, struct run *run, const struct group *logged)
{
    struct importer *importer = tests->importer;
    int64_t wanted = importer->options->ranks, figured = ranks_from_figures(run);
    int64_t stated = logged && logged->size > run->listed_ranks ? logged->size : run->listed_ranks;
    if (wanted && wanted != stated && run->list_is_whole)
        return error_set(importer->error, "%s--ranks is %lld, but the table is of %lld ranks",
                         run->place, (long long)wanted, (long long)stated);
    run->group->size = wanted ? wanted : stated > figured ? stated : figured;
    if (!run->group->size)
        return error_set(importer->error,
                         "%sthe table does not show how many ranks ran: give --ranks N",
                         run->place);
    if (!wanted && !stated)
        importer_note(importer, "The table lists no ranks: %lld follows from its figures.",
                      (long long)figured);
    else if (figured && figured != run->group->size)
        importer_note(importer, "The table's figures suit %lld ranks, not %lld.",
                      (long long)figured, (long long)run->group->size);
    return true;
}

bool nccl_tests_finish(struct nccl_tests *tests)
{
    const struct table *groups = &tests->importer->rosters[SOURCE_NCCL_LOG].groups;
    const struct group *logged = table_count(groups) == 1 ? table_value(groups, 0) : NULL;
    for (size_t i = 0; i < tests->runs.count; i++) {
        struct run *run = &tests->runs.items[i];
        if (!(run->group->op = op_of(tests, run)))
            return error_set(tests->importer->error,
                             "%sthe table may be of gather or of scatter: give --operation NAME",
                             run->place);
        if (!size_run(tests, run, logged))
            return false;
        if (!logged || logged->size != run->group->size)
            continue;
        run->group->channels = logged->channels;
        for (size_t j = 0; j < logged->rings.count; j++)
            *vector_push(&run->group->rings) = logged->rings.items[j];
    }
    return true;
}
