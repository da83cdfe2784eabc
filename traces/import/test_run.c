/* Keeps nccl-tests' runs apart, and says what became of each. */
#include "traces/import/test_run.h"

#include "common/random.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_INTERLEAVED = 4096,
    LEAST_SURVEY = 3 /* runs on different hosts, in which those can be compared */
};

static void free_run(struct test_run *run)
{
    free(run->devices.items);
    free(run->rows.items);
    *run = (struct test_run){0};
}

struct nccl_tests *nccl_tests_create(struct importer *importer)
{
    struct nccl_tests *tests = must_have(calloc(1, sizeof *tests));
    tests->importer = importer;
    tests->roster = &importer->rosters[SOURCE_NCCL_TESTS];
    return tests;
}

void nccl_tests_destroy(struct nccl_tests *tests)
{
    for (size_t i = 0; i < tests->runs.count; i++)
        free_run(&tests->runs.items[i]);
    free_run(&tests->run);
    free(tests->runs.items);
    free(tests);
}

void test_run_place(struct nccl_tests *tests, const struct input *input)
{
    if (tests->run.place)
        return;
    struct error place;
    input_fail(input, &place, "%s", "");
    tests->run.place = roster_text(tests->roster, place.text);
    tests->run.in_file_name = op_within(basename(input->path), strlen(basename(input->path)));
}

void test_run_set_version(struct nccl_tests *tests, int64_t code)
{
    /* Before 2.9 the code had one digit fewer. */
    if (code >= 2000 && code < 10000)
        code = code / 1000 * 10000 + code % 1000;
    if (code >= 20000 && code < 100000)
        tests->importer->nccl_version = code;
}

/* The job that something belongs to: the Nth time that a rank or a size comes is the Nth job's. */
static struct test_run *job_for(struct nccl_tests *tests, size_t first, int64_t *times)
{
    size_t index = first + (*times)++ % MAX_INTERLEAVED;
    if (index == tests->runs.count) {
        struct test_run *job = vector_push(&tests->runs);
        *job = tests->run;
        tests->importer->has_test_runs = true;
        job->devices = (__typeof__(job->devices)){0};
        job->rows = (__typeof__(job->rows)){0};
    }
    return &tests->runs.items[index];
}

void test_run_end(struct nccl_tests *tests)
{
    struct test_run *run = &tests->run;
    tests->importer->report->skipped[SKIP_DAMAGED_LINE] += tests->row.type != NULL;
    tests->row.type = NULL;
    run->file = tests->files;
    struct table times = TABLE_OF(int64_t);
    size_t first = tests->runs.count;
    if (run->begun || run->rows.count || run->failure_line || run->wrong_line)
        job_for(tests, first, &(int64_t){0});
    for (size_t i = 0; i < run->devices.count; i++) {
        const struct test_device *device = &run->devices.items[i];
        bool added; /* a line that was only repeated */
        table_get(&times, KEY(device->rank, device->pid, (intptr_t)device->host), &added);
        if (!added)
            continue;
        struct test_run *job = job_for(tests, first, table_get(&times, KEY(device->rank), NULL));
        *vector_push(&job->devices) = *device;
    }
    for (size_t i = 0; i < run->rows.count; i++) {
        const struct test_row *row = &run->rows.items[i];
        int64_t *seen = table_get(&times, KEY(row->bytes, (intptr_t)row->type), NULL);
        struct test_run *job = &tests->runs.items[first + (*seen)++ % (tests->runs.count - first)];
        *vector_push(&job->rows) = *row;
    }
    table_free(&times);
    free_run(run);
}

void nccl_tests_end_file(struct nccl_tests *tests)
{
    test_run_end(tests);
    /* Where jobs write at once, one's closing lines may follow another's heading. */
    if (tests->endings >= (int64_t)(tests->runs.count - tests->first_run))
        for (size_t i = tests->first_run; i < tests->runs.count; i++)
            tests->runs.items[i].ended = true;
    tests->first_run = tests->runs.count;
    tests->endings = 0;
    tests->recognised = false;
    tests->files++;
}

static void add_fact(struct nccl_tests *tests, enum fact_kind kind, const char *line,
                     const struct error *sentence)
{
    struct trace_event fact = fact_of(kind);
    fact.value = sentence->text;
    fact.text = line;
    facts_add(&tests->importer->facts, &fact);
}

static bool is_on_a_pair(const struct test_run *run)
{
    const struct test_device *devices = run->devices.items;
    for (size_t i = 0, last = run->devices.count - 1; i < run->devices.count; i++)
        if (devices[i].host != devices[0].host && devices[i].host != devices[last].host)
            return false;
    return true;
}

/* "the sendrecv run on fir-01 and fir-02" */
static struct error title_of(const struct test_run *run)
{
    struct error title;
    const char *first = run->devices.count ? run->devices.items[0].host : NULL;
    const char *last = first ? run->devices.items[run->devices.count - 1].host : NULL;
    const char *op = run->named == TRACE_SEND_RECV ? "sendrecv" : trace_op_name(run->named);
    error_set(&title, "The %s run", run->named ? op : "nccl-tests");
    if (first)
        error_set(&title, "%s on %s", title.text, first);
    if (last != first)
        error_set(&title, "%s %s %s", title.text, is_on_a_pair(run) ? "and" : "to", last);
    return title;
}

static void judge_values(struct nccl_tests *tests, const struct test_run *run)
{
    int64_t wrong = 0, smallest = INT64_MAX;
    for (size_t i = 0; i < run->rows.count; i++) {
        const struct test_row *row = &run->rows.items[i];
        wrong += row->wrong;
        smallest = row->wrong && row->bytes < smallest ? row->bytes : smallest;
    }
    if ((!wrong || run->passed) && !run->wrong_line)
        return;
    struct error sentence;
    error_set(&sentence, "%s failed its check of the results", title_of(run).text);
    if (wrong)
        error_set(&sentence, "%s at %lld of %zu sizes, from %s", sentence.text, (long long)wrong,
                  run->rows.count, size_text(smallest).text);
    add_fact(tests, FACT_WRONG_VALUES, run->wrong_line, &sentence);
}

/* People paste tables without their closing lines, so a run with all its sizes is whole. */
static void judge_ending(struct nccl_tests *tests, const struct test_run *run)
{
    int64_t last = run->rows.count ? run->rows.items[run->rows.count - 1].bytes : 0;
    int64_t next = run->steps_by_factor ? size_product(last, run->step) : last + run->step;
    bool sizes_remain = run->step > 0 && next > last && next <= run->max_bytes;
    if (run->ended || (run->rows.count && !sizes_remain && !run->failure_line))
        return;
    struct error sentence = title_of(run);
    const char *how = run->failure_line ? "failed" : "stopped";
    if (!run->rows.count)
        error_set(&sentence, "%s began, but %s before it gave any row", sentence.text, how);
    else if (sizes_remain)
        error_set(&sentence, "%s %s after %s, short of its %s", sentence.text, how,
                  size_text(last).text, size_text(run->max_bytes).text);
    else
        error_set(&sentence, "%s %s after %s", sentence.text, how, size_text(last).text);
    struct trace_event fact = fact_of(FACT_CUT_SHORT);
    fact.value = sentence.text;
    fact.text = run->failure_line;
    fact.id = run - tests->runs.items;
    if (run->devices.count && is_on_a_pair(run)) {
        fact.host = run->devices.items[0].host;
        fact.address = run->devices.items[run->devices.count - 1].host;
    }
    facts_add(&tests->importer->facts, &fact);
}

static bool is_one_process(const struct test_run *run)
{
    for (size_t i = 1; i < run->devices.count; i++)
        if (run->devices.items[i].pid != run->devices.items[0].pid ||
            run->devices.items[i].host != run->devices.items[0].host)
            return false;
    return run->devices.count > 0 && run->devices.items[0].rank == 0;
}

/* Under a launcher, each process of a build without MPI runs the whole test alone. */
static bool judge_launch(struct nccl_tests *tests, const struct test_run *runs, size_t count)
{
    bool apart = false;
    for (size_t i = 0; i < count; i++) {
        if (!is_one_process(&runs[i]) || runs[i].named != runs[0].named ||
            runs[i].max_bytes != runs[0].max_bytes)
            return false;
        apart |= runs[i].devices.items[0].host != runs[0].devices.items[0].host ||
                 (i && runs[i].place == runs[0].place);
    }
    if (!apart)
        return false;
    struct error sentence, hosts = {""};
    for (size_t i = 0; i < count && i < 8; i++)
        error_set(&hosts, "%s%s%s", hosts.text, i ? ", " : "", runs[i].devices.items[0].host);
    error_set(&sentence,
              "These are %zu separate jobs of one process each (on %s%s), and no byte passed "
              "between them: if one command started them, nccl-tests was built without MPI, or "
              "with another MPI than its launcher's",
              count, hosts.text, count > 8 ? ", ..." : "");
    add_fact(tests, FACT_SEPARATE_JOBS, NULL, &sentence);
    return true;
}

static size_t count_placements(const struct nccl_tests *tests)
{
    struct table placements = {0};
    for (size_t i = 0; i < tests->runs.count; i++) {
        const struct test_run *run = &tests->runs.items[i];
        struct table hosts = {0};
        int64_t key = 0;
        bool added;
        for (size_t j = 0; j < run->devices.count; j++) {
            table_get(&hosts, KEY((intptr_t)run->devices.items[j].host), &added);
            key ^= added ? (int64_t)random_scramble((uintptr_t)run->devices.items[j].host) : 0;
        }
        if (key)
            table_get(&placements, KEY(key), NULL);
        table_free(&hosts);
    }
    size_t count = table_count(&placements);
    table_free(&placements);
    return count;
}

void test_runs_judge(struct nccl_tests *tests)
{
    const struct test_run *runs = tests->runs.items;
    bool without_mpi = false;
    for (size_t i = 0, first = 0; i < tests->runs.count; i++) {
        judge_values(tests, &runs[i]);
        judge_ending(tests, &runs[i]);
        if (i + 1 < tests->runs.count && runs[i + 1].file == runs[i].file)
            continue;
        without_mpi |= judge_launch(tests, runs + first, i + 1 - first);
        first = i + 1;
    }
    size_t placements = count_placements(tests);
    if (placements < 2 || without_mpi)
        return;
    struct error sentence;
    error_set(&sentence, "The input holds separate jobs, on %zu different sets of hosts",
              placements);
    importer_note(tests->importer, "%s. Each has a communicator of its own.", sentence.text);
    if (placements < LEAST_SURVEY)
        add_fact(tests, FACT_SEPARATE_JOBS, NULL, &sentence);
}
