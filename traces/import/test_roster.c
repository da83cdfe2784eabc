/* Works out each nccl-tests run's operation and ranks, and makes communicators of them. */
#include "traces/import/test_run.h"

#include <math.h>
#include <stdlib.h>

struct placing {
    struct nccl_tests *tests;
    struct table by_gpu; /* of ranks, by host and device */
    int64_t ranks;       /* given out so far */
};

static const struct test_row *largest_row(const struct test_run *run)
{
    const struct test_row *largest = run->rows.items;
    for (size_t i = 0; i < run->rows.count; i++)
        largest = run->rows.items[i].bytes >= largest->bytes ? &run->rows.items[i] : largest;
    return largest;
}

/* How many counts make the size: the number of ranks, for operations that give each a share. */
static int64_t shares_of(const struct test_row *row)
{
    return row->count ? row->bytes / (row->count * row->type->size) : 1;
}

static enum trace_op op_from_columns(const struct test_row *row)
{
    if (shares_of(row) > 1 && row->root >= 0)
        return TRACE_OP_UNKNOWN; /* gather and scatter look the same */
    if (shares_of(row) > 1 && row->only_out_of_place)
        return TRACE_ALL_TO_ALL;
    if (shares_of(row) > 1)
        return row->reduces ? TRACE_REDUCE_SCATTER : TRACE_ALL_GATHER;
    if (row->root >= 0)
        return row->reduces ? TRACE_REDUCE : TRACE_BROADCAST;
    return row->reduces && !row->only_out_of_place ? TRACE_ALL_REDUCE : TRACE_SEND_RECV;
}

static enum trace_op op_of(const struct nccl_tests *tests, const struct test_run *run)
{
    if (run->named || tests->importer->options->op)
        return run->named ? run->named : tests->importer->options->op;
    const struct test_row *row = largest_row(run);
    enum trace_op op = op_from_columns(row), hinted = run->in_file_name;
    if (!op && (hinted == TRACE_GATHER || hinted == TRACE_SCATTER))
        return hinted;
    /* Without checking, all-to-all looks like all-gather, and sendrecv like an all-reduce of two.
     */
    if (op == TRACE_ALL_GATHER && row->unchecked && !run->old_columns)
        return hinted == TRACE_ALL_TO_ALL || hinted == op ? hinted : TRACE_OP_UNKNOWN;
    bool flat = row->bus_bandwidth > 0.1 && row->bus_bandwidth == row->algorithm_bandwidth;
    if (op == TRACE_ALL_REDUCE && row->unchecked && flat &&
        (run->devices.count > 2 || hinted == TRACE_SEND_RECV))
        return TRACE_SEND_RECV;
    return op;
}

/* An all-reduce's bus bandwidth is 2(n-1)/n of its other one. 0 unless just one n fits. */
static int64_t ranks_from_figures(const struct test_run *run, enum trace_op op)
{
    if (shares_of(largest_row(run)) > 1)
        return shares_of(largest_row(run));
    const struct test_row *fastest = run->rows.items;
    for (size_t i = 0; i < run->rows.count; i++)
        if (run->rows.items[i].algorithm_bandwidth >= fastest->algorithm_bandwidth)
            fastest = &run->rows.items[i];
    double algorithm = fastest->algorithm_bandwidth, bus = fastest->bus_bandwidth;
    if (op != TRACE_ALL_REDUCE || algorithm <= TEST_ROUNDING)
        return 0;
    double least = (bus - TEST_ROUNDING) / (algorithm + TEST_ROUNDING);
    double most = (bus + TEST_ROUNDING) / (algorithm - TEST_ROUNDING);
    if (most >= 2 || ceil(2 / (2 - least)) != floor(2 / (2 - most)))
        return 0;
    return (int64_t)fmin(floor(2 / (2 - most)), TRACE_MAX_RANKS + 1);
}

static int64_t listed_ranks(const struct test_run *run)
{
    int64_t ranks = 0;
    for (size_t i = 0; i < run->devices.count; i++)
        ranks = run->devices.items[i].rank >= ranks ? run->devices.items[i].rank + 1 : ranks;
    return ranks;
}

static bool is_split(const struct test_run *run)
{
    for (size_t i = 1; i < run->devices.count; i++)
        if (run->devices.items[i].group != run->devices.items[0].group)
            return true;
    return false;
}

/* 0 on failure. */
static int64_t size_of(struct nccl_tests *tests, const struct test_run *run, enum trace_op op,
                       const struct group *logged)
{
    struct importer *importer = tests->importer;
    int64_t wanted = importer->options->ranks, listed = listed_ranks(run);
    int64_t figured = is_split(run) ? 0 : ranks_from_figures(run, op);
    int64_t stated = logged && logged->size > listed ? logged->size : listed;
    if (wanted && wanted != stated && run->has_columns && listed)
        return error_set(importer->error, "%s--ranks is %lld, but the table is of %lld ranks",
                         run->place, (long long)wanted, (long long)stated);
    int64_t size = wanted ? wanted : stated > figured ? stated : figured;
    if (size > TRACE_MAX_RANKS)
        return error_set(importer->error, "%sthe table is of more than %d ranks", run->place,
                         TRACE_MAX_RANKS);
    if (!size && !importer->consumer)
        return error_set(importer->error,
                         "%sthe table does not show how many ranks ran: give --ranks N",
                         run->place);
    if (!size)
        importer_note(importer, "The table does not show how many ranks ran: 2 are assumed.");
    else if (!wanted && !stated)
        importer_note(importer, "The table lists no ranks: %lld follows from its figures.",
                      (long long)figured);
    else if (figured && figured != size)
        importer_note(importer, "The table's figures suit %lld ranks, not %lld.",
                      (long long)figured, (long long)size);
    return size ? size : 2;
}

/* In a list that was cut short, a rank whose GPU's number is its own modulo N shows N a host. */
static int64_t ranks_per_host(const struct test_run *run, int64_t size)
{
    int64_t width = 0;
    for (size_t i = 0; i < run->devices.count; i++)
        if (run->devices.items[i].device >= width && run->devices.items[i].device < size)
            width = run->devices.items[i].device + 1;
    bool spans_hosts = false;
    for (size_t i = 0; width && i < run->devices.count; i++) {
        const struct test_device *device = &run->devices.items[i], *first = run->devices.items;
        if (device->rank % width != device->device ||
            (device->host == first->host) != (device->rank / width == first->rank / width))
            return 0;
        spans_hosts |= device->host != first->host;
    }
    return width && size % width == 0 && (spans_hosts || width == size || width >= 8) ? width : 0;
}

static void note_unlisted(struct nccl_tests *tests, const struct test_run *run, int64_t size)
{
    struct importer *importer = tests->importer;
    if (!run->devices.count || (int64_t)run->devices.count >= size ||
        importer->options->ranks_per_node)
        return;
    tests->roster->ranks_per_node = ranks_per_host(run, size);
    if (tests->roster->ranks_per_node)
        importer_note(importer,
                      "Only %zu of the %lld ranks are listed. Their GPUs' numbers show %lld ranks "
                      "a host; --ranks-per-node says otherwise.",
                      run->devices.count, (long long)size,
                      (long long)tests->roster->ranks_per_node);
    else
        importer_note(importer,
                      "Only %zu of the %lld ranks are listed: give --ranks-per-node to place "
                      "the rest.",
                      run->devices.count, (long long)size);
}

static bool keeps_its_ranks(const struct roster *roster, const struct test_run *run)
{
    for (size_t i = 0; i < run->devices.count; i++) {
        const struct test_device *device = &run->devices.items[i];
        const struct actor *actor = table_find(&roster->actors, KEY(device->rank));
        if (actor && (actor->host != device->host || actor->device != device->device))
            return false;
    }
    return true;
}

/* The trace's rank for each of the run's. Runs on other hosts share ranks where they share GPUs. */
static int64_t *place_ranks(struct placing *placing, const struct test_run *run, int64_t size)
{
    struct roster *roster = placing->tests->roster;
    int64_t *ranks = must_have(calloc(size + 1, sizeof *ranks));
    bool keeps = keeps_its_ranks(roster, run);
    struct table used = {0};
    for (int64_t i = 0; i < size; i++)
        ranks[i] = keeps ? i : TRACE_NONE;
    placing->ranks = keeps && size > placing->ranks ? size : placing->ranks;
    for (size_t i = 0; i < run->devices.count; i++) {
        const struct test_device *device = &run->devices.items[i];
        if (device->rank >= size)
            continue;
        bool is_new, is_free;
        int64_t *known =
            table_get(&placing->by_gpu, KEY((intptr_t)device->host, device->device), &is_new);
        table_get(&used, KEY((intptr_t)known), &is_free);
        int64_t *rank = &ranks[device->rank];
        if (!keeps)
            *rank = is_new || !is_free ? placing->ranks++ : *known;
        *known = is_new ? *rank : *known;
        *roster_actor(roster, KEY(*rank)) = (struct actor){
            *rank, TRACE_NONE, device->pid, device->device, device->host, .gpu = device->model};
    }
    for (int64_t i = 0; i < size; i++)
        ranks[i] = ranks[i] < 0 ? placing->ranks++ : ranks[i];
    table_free(&used);
    return ranks;
}

static void add_rows(struct roster *roster, const struct test_run *run, size_t first_group,
                     enum trace_op op)
{
    for (size_t i = 0; i < run->rows.count; i++)
        for (size_t j = first_group; j < table_count(&roster->groups); j++) {
            const struct test_row *row = &run->rows.items[i];
            struct roster_operation operation =
                operation_of(NULL, table_value(&roster->groups, j), op);
            operation.seq = i;
            operation.bytes = row->bytes;
            operation.datatype = row->type->name;
            operation.root = row->root;
            operation.duration_ns = row->duration_ns;
            roster_add(roster, &operation);
        }
}

static void add_groups(struct placing *placing, const struct test_run *run, int64_t size,
                       const struct group *logged)
{
    struct roster *roster = placing->tests->roster;
    int64_t *ranks = place_ranks(placing, run, size);
    int64_t *colours = must_have(calloc(size, sizeof *colours));
    bool whole = (int64_t)run->devices.count == size && listed_ranks(run) == size;
    for (size_t i = 0; whole && i < run->devices.count; i++)
        colours[run->devices.items[i].rank] = run->devices.items[i].group;
    if (!whole && is_split(run))
        importer_note(placing->tests->importer,
                      "The run was split into groups, but not all ranks are listed: it is taken "
                      "as one.");
    for (int64_t i = 0; i < size; i++) {
        struct group *group = roster_group(roster, KEY((intptr_t)run, colours[i]));
        *vector_push(&group->ranks) = ranks[i];
        group->iterations = run->iterations > 0 ? run->iterations : TRACE_NONE;
        group->timed_on_first = run->old_columns;
        if (++group->size < size || !logged || logged->size != size)
            continue;
        group->channels = logged->channels;
        for (size_t j = 0; j < logged->rings.count; j++)
            *vector_push(&group->rings) = logged->rings.items[j];
    }
    free(colours);
    free(ranks);
}

static bool add_run(struct placing *placing, const struct test_run *run, const struct group *logged)
{
    struct nccl_tests *tests = placing->tests;
    enum trace_op op = op_of(tests, run);
    const char *doubt = largest_row(run)->root >= 0
                            ? "table may be of gather or of scatter: give --operation NAME"
                            : "table may be of all_gather or of all_to_all: give --operation NAME";
    if (!op && !tests->importer->consumer)
        return error_set(tests->importer->error, "%sthe %s", run->place, doubt);
    if (!op)
        importer_note(tests->importer, "A %s to `railyard import`.", doubt);
    int64_t size = size_of(tests, run, op, logged);
    if (!size)
        return false;
    size_t first_group = table_count(&tests->roster->groups);
    note_unlisted(tests, run, size);
    add_groups(placing, run, size, logged);
    add_rows(tests->roster, run, first_group, op);
    return placing->ranks <= TRACE_MAX_RANKS ||
           error_set(tests->importer->error, "the input has more than %d ranks", TRACE_MAX_RANKS);
}

bool nccl_tests_finish(struct nccl_tests *tests)
{
    const struct table *groups = &tests->importer->rosters[SOURCE_NCCL_LOG].groups;
    const struct group *logged = table_count(groups) == 1 ? table_value(groups, 0) : NULL;
    struct placing placing = {tests, .by_gpu = TABLE_OF(int64_t)};
    test_runs_judge(tests);
    bool fine = true;
    for (size_t i = 0; fine && i < tests->runs.count; i++) {
        const struct test_run *run = &tests->runs.items[i];
        if (run->rows.count)
            fine = add_run(&placing, run, logged);
        else if (run->devices.count)
            free(place_ranks(&placing, run, listed_ranks(run)));
    }
    table_free(&placing.by_gpu);
    return fine;
}
