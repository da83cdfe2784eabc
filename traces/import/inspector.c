/* Inspector numbers each kind of collective apart, and drops records when it falls behind. So a
 * communicator's collectives are put in one order by their times, on its first rank's clock. */
#include "traces/import/inspector.h"

#include "traces/import/names.h"
#include "traces/text/json.h"

#include <stdlib.h>
#include <string.h>

struct inspected {
    struct group *group;
    int64_t number, time_us;
};

struct inspected_rank {
    struct actor *actor;
    int64_t offset_us; /* from its clock to the first rank's */
    int64_t latest_us;
};

struct inspector {
    struct importer *importer;
    struct roster *roster;
    struct json_reader *json;
    struct table collectives, seats;
    struct table places; /* of int64_t: how many a process has in a communicator */
};

struct inspector *inspector_create(struct importer *importer)
{
    struct inspector *inspector = must_have(malloc(sizeof *inspector));
    *inspector = (struct inspector){importer,
                                    &importer->rosters[SOURCE_INSPECTOR],
                                    json_reader_create(),
                                    TABLE_OF(struct inspected),
                                    TABLE_OF(struct inspected_rank),
                                    TABLE_OF(int64_t)};
    return inspector;
}

void inspector_destroy(struct inspector *inspector)
{
    json_reader_destroy(inspector->json);
    table_free(&inspector->collectives);
    table_free(&inspector->seats);
    table_free(&inspector->places);
    free(inspector);
}

/* A field of "coll_perf" or "p2p_perf", whose names begin likewise. */
static const struct value *field(const struct value *perf, const char *kind, const char *suffix)
{
    char name[40];
    stpcpy(stpcpy(name, kind), suffix);
    return value_member(perf, name);
}

static int64_t number_collective(struct inspector *inspector, struct inspected_rank *seat,
                                 const struct roster_operation *operation, int64_t sn,
                                 int64_t time_us)
{
    struct group *group = operation->group;
    bool added;
    struct inspected *collective =
        table_get(&inspector->collectives, KEY(group->index, operation->op, sn), &added);
    if (added) {
        int64_t shifted = time_us + seat->offset_us;
        *collective = (struct inspected){group, group->renumbering.count,
                                         shifted > seat->latest_us ? shifted : seat->latest_us};
        vector_push(&group->renumbering);
    } else {
        seat->offset_us = collective->time_us - time_us;
    }
    seat->latest_us = collective->time_us;
    return collective->number;
}

static struct inspected_rank *take_seat(struct inspector *inspector, const struct value *record,
                                        struct roster_operation *operation)
{
    struct roster *roster = inspector->roster;
    const struct value *header = value_member(record, "header");
    const struct value *about = value_member(record, "metadata");
    const char *id = roster_text(roster, value_text(value_member(header, "id")));
    const char *host = roster_text(roster, value_text(value_member(about, "hostname")));
    int64_t position = value_count(value_member(header, "rank"));
    int64_t size = value_count(value_member(header, "n_ranks"));
    int64_t pid = value_count(value_member(about, "pid"));
    if (!id || position < 0 || position >= size || size > TRACE_MAX_RANKS)
        return NULL;
    struct group *group = operation->group = roster_group(roster, KEY((intptr_t)id, size));
    group->size = size;
    group->name = id;
    /* Only a second place in one communicator shows that a process drives several GPUs. */
    bool added;
    struct inspected_rank *seat = table_get(&inspector->seats, KEY(group->index, position), &added);
    if (added) {
        int64_t *places =
            table_get(&inspector->places, KEY(group->index, (intptr_t)host, pid), NULL);
        int64_t place = (*places)++;
        seat->actor = roster_actor(roster, KEY((intptr_t)host, pid, place));
        seat->actor->host = host;
        seat->actor->pid = pid;
        *vector_push(&group->seen) = (struct member){seat->actor, position};
    }
    operation->actor = seat->actor;
    return seat;
}

static bool read_record(struct inspector *inspector, const struct value *record)
{
    const char *kind = value_member(record, "p2p_perf") ? "p2p" : "coll";
    const struct value *perf = field(record, kind, "_perf");
    const char *name = value_text(field(perf, kind, ""));
    int64_t sn = value_count(field(perf, kind, "_sn"));
    if (!name || sn < 0)
        return false;
    struct roster_operation operation = operation_of(NULL, NULL, op_within(name, strlen(name)));
    struct inspected_rank *seat = take_seat(inspector, record, &operation);
    if (!seat)
        return false;
    operation.bytes = nccl_bytes(operation.op, value_count(field(perf, kind, "_msg_size_bytes")),
                                 datatype_named("int8"), operation.group->size);
    /* The other sources of a time leave out the wait for the GPU, or are 0. */
    const char *timing = value_text(field(perf, kind, "_timing_source"));
    if (!timing || strncmp(timing, "kernel", 6) == 0)
        operation.duration_ns = value_thousandfold(field(perf, kind, "_exec_time_us"));
    int64_t time_us = value_count(field(value_member(perf, "event_trace_ts"), kind, "_start_ts"));
    if (time_us < 0)
        time_us = value_count(value_member(value_member(record, "metadata"), "dump_timestamp_us"));
    time_us %= TRACE_MAX_TIME / 1000;
    operation.time_ns = time_us < 0 ? TRACE_NONE : time_us * 1000;
    int64_t peer = value_count(field(perf, kind, "_peer"));
    if (op_is_transfer(operation.op))
        operation.peer = peer < operation.group->size ? peer : TRACE_NONE;
    else
        operation.seq = number_collective(inspector, seat, &operation, sn, time_us);
    roster_add(inspector->roster, &operation);
    return true;
}

bool inspector_line(struct inspector *inspector, const char *line)
{
    const char *start = strstr(line, INSPECTOR_MARK) ? strchr(line, '{') : NULL;
    if (!start)
        return false;
    const struct value *record =
        json_read_line(inspector->json, start, strlen(start), &(struct error){0});
    if (!record) {
        json_reader_destroy(inspector->json);
        inspector->json = json_reader_create();
    }
    inspector->importer->report->skipped[SKIP_DAMAGED_LINE] += !read_record(inspector, record);
    return true;
}

static int by_time(const void *left, const void *right)
{
    const struct inspected *a = *(struct inspected *const *)left;
    const struct inspected *b = *(struct inspected *const *)right;
    if (a->group != b->group)
        return a->group->index < b->group->index ? -1 : 1;
    if (a->time_us != b->time_us)
        return a->time_us < b->time_us ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

void inspector_finish(struct inspector *inspector)
{
    size_t count = table_count(&inspector->collectives);
    struct inspected **all = must_have(calloc(count + 1, sizeof *all));
    for (size_t i = 0; i < count; i++)
        all[i] = table_value(&inspector->collectives, i);
    qsort(all, count, sizeof *all, by_time);
    for (size_t i = 0, first = 0; i < count; i++) {
        first = all[i]->group == all[first]->group ? first : i;
        all[i]->group->renumbering.items[all[i]->number] = i - first;
    }
    free(all);
}
