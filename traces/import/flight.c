/* PyTorch's flight recorder: a file for each rank, with its latest operations and their states. */
#include "traces/import/pytorch.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEWEST_MAJOR_VERSION = 2,
    MAX_BATCH = 1 << 16
};

struct flight_dump {
    struct importer *importer;
    struct roster *roster;
    const struct input *input;
    struct actor *actor;
    struct table local_ids; /* of the rank's own number for each group that has entries */
    VECTOR(struct roster_operation)
    transfers; /* sends and receives whose batch may yet be closed */
    int64_t batches;
    bool has_local_names; /* so groups of different members may share one */
};

struct flight_dump *flight_dump_create(struct importer *importer, const struct input *input)
{
    struct flight_dump *dump = must_have(calloc(1, sizeof *dump));
    dump->importer = importer;
    dump->roster = &importer->rosters[SOURCE_FLIGHT_RECORDER];
    dump->input = input;
    dump->actor = roster_actor(dump->roster, KEY(-1 - (int64_t)table_count(&dump->roster->actors)));
    dump->actor->path = roster_text(dump->roster, input->path);
    dump->local_ids = TABLE_OF(int64_t);
    return dump;
}

static struct group *group_of(struct flight_dump *dump, const struct value *entry)
{
    const struct value *names = value_member(entry, "process_group");
    const char *name = value_text(value_length(names) ? value_item(names, 0) : names);
    int64_t local_id = value_count(value_member(entry, "pg_id"));
    char number[24];
    dump->has_local_names |= !name;
    if (!name)
        snprintf(number, sizeof number, "%lld", local_id < 0 ? 0 : (long long)local_id);
    struct group *group =
        pytorch_group(dump->roster, name ? name : number, value_text(value_item(names, 1)));
    *(int64_t *)table_get(&dump->local_ids, KEY(group->index), NULL) = local_id;
    return group;
}

static enum trace_state state_of(const struct value *entry)
{
    const char *state = value_text(value_member(entry, "state"));
    if (!state)
        return value_count(value_member(entry, "retired")) == 0 ? TRACE_SCHEDULED : TRACE_FINISHED;
    if (strcasecmp(state, "completed") == 0)
        return TRACE_FINISHED;
    return strcasecmp(state, "started") == 0 ? TRACE_STARTED : TRACE_SCHEDULED;
}

static void read_size(struct flight_dump *dump, const struct value *entry,
                      struct roster_operation *operation)
{
    const struct value *types = value_member(entry, "input_dtypes");
    const struct value *output_types = value_member(entry, "output_dtypes");
    int64_t in = pytorch_tensor_bytes(value_member(entry, "input_sizes"), types);
    int64_t out = pytorch_tensor_bytes(value_member(entry, "output_sizes"), output_types);
    operation->bytes = in > out ? in : out;
    const struct datatype *type =
        datatype_named(value_text(value_item(value_length(types) ? types : output_types, 0)));
    operation->datatype = type ? type->name : NULL;
    if (!types)
        importer_note(dump->importer, "This PyTorch version dumps no types: sizes assume float32.");
}

static void flush_transfers(struct flight_dump *dump)
{
    for (size_t i = 0; i < dump->transfers.count; i++)
        roster_add(dump->roster, &dump->transfers.items[i]);
    dump->transfers.count = 0;
}

/* Batched sends and receives stay "scheduled" for ever; the entry that closes them has the state.
 */
static void close_batch(struct flight_dump *dump, const struct roster_operation *batch)
{
    for (size_t i = dump->transfers.count; i-- > 0;) {
        struct roster_operation *transfer = &dump->transfers.items[i];
        if (transfer->group != batch->group || transfer->state == TRACE_FINISHED)
            break;
        transfer->state = batch->state;
        transfer->batch = dump->batches;
    }
    dump->batches++;
    flush_transfers(dump);
}

void flight_dump_entry(struct flight_dump *dump, const struct value *entry)
{
    const char *name = value_text(value_member(entry, "profiling_name"));
    if (name && strncmp(name, "gloo:", 5) == 0) {
        dump->importer->report->skipped[SKIP_OTHER_EVENT]++;
        return;
    }
    name = name ? name : "";
    struct roster_operation operation =
        operation_of(dump->actor, group_of(dump, entry), op_within(name, strlen(name)));
    operation.state = state_of(entry);
    if (!operation.op && strstr(name, "coalesced") && dump->transfers.count) {
        close_batch(dump, &operation);
        return;
    }
    bool transfer = op_is_transfer(operation.op);
    const struct value *seq = value_member(entry, transfer ? "p2p_seq_id" : "collective_seq_id");
    operation.seq = value_count(seq ? seq : value_member(entry, "seq_id"));
    if (!operation.op && (operation.seq < 0 || value_count(value_member(entry, "is_p2p")) > 0)) {
        dump->importer->report->skipped[SKIP_UNKNOWN_OPERATION]++;
        return;
    }
    read_size(dump, entry, &operation);
    operation.time_ns = value_count(value_member(entry, "time_created_ns"));
    if (operation.time_ns < 0)
        operation.time_ns = value_thousandfold(value_member(entry, "time_created_us"));
    const struct value *duration = value_member(entry, "duration_ms");
    if (duration && duration->kind == VALUE_REAL)
        operation.duration_ns =
            value_thousandfold(&(struct value){VALUE_REAL, .real = duration->real * 1000});
    else
        operation.duration_ns = size_product(value_thousandfold(duration), 1000);
    if (!transfer || dump->transfers.count == MAX_BATCH)
        flush_transfers(dump);
    operation.seq_is_own = transfer;
    operation.peer = transfer ? pytorch_peer(name) : TRACE_NONE;
    if (transfer)
        *vector_push(&dump->transfers) = operation;
    else
        roster_add(dump->roster, &operation);
}

static void read_groups(struct flight_dump *dump, const struct value *config)
{
    for (size_t i = 0; config && config->kind == VALUE_MAP && i < config->count; i += 2) {
        const struct value *group = &config->items[i + 1];
        const char *name = value_text(&config->items[i]);
        if (name)
            pytorch_set_ranks(
                pytorch_group(dump->roster, name, value_text(value_member(group, "desc"))),
                value_member(group, "ranks"));
    }
}

static int by_numeric_key(const void *left, const void *right)
{
    int64_t a = value_count(left), b = value_count(right);
    return (a > b) - (a < b);
}

static struct value *sorted_pairs(const struct value *map)
{
    struct value *pairs = must_have(calloc(map->count, sizeof *pairs));
    qsort(memcpy(pairs, map->items, map->count * sizeof *pairs), map->count / 2, 2 * sizeof *pairs,
          by_numeric_key);
    return pairs;
}

/* A dump may hold only unfinished entries; pg_status then shows who is past a collective. It goes
 * by the rank's own group numbers, and pg_config by names, but both rise in order of creation. */
static void read_progress(struct flight_dump *dump, const struct value *config,
                          const struct value *status)
{
    if (!config || !status || config->kind != VALUE_MAP || status->kind != VALUE_MAP ||
        !config->count || config->count != status->count)
        return;
    struct value *names = sorted_pairs(config), *ids = sorted_pairs(status);
    bool paired = true;
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; paired && i < config->count; i += 2) {
            paired = value_text(&names[i]) && value_count(&names[i]) >= 0;
            if (!paired)
                break;
            struct group *group = pytorch_group(dump->roster, names[i].text, NULL);
            const int64_t *known = table_find(&dump->local_ids, KEY(group->index));
            paired = !known || *known == value_count(&ids[i]);
            struct roster_operation progress = operation_of(dump->actor, group, TRACE_OP_UNKNOWN);
            progress.is_progress = true;
            progress.seq = value_count(value_member(&ids[i + 1], "last_completed_collective"));
            if (pass == 1 && !known && progress.seq >= 0)
                roster_add(dump->roster, &progress);
        }
    free(names);
    free(ids);
}

static enum reading read_document(struct flight_dump *dump, const struct value *document)
{
    struct error *error = dump->importer->error;
    const char *path = dump->input->path, *version = value_text(value_member(document, "version"));
    if (dump->input->cut) {
        input_fail(dump->input, error, "the dump is cut short, so its latest entries are lost");
        return READ_CUT;
    }
    if (version && strtol(version, NULL, 10) > NEWEST_MAJOR_VERSION)
        importer_note(dump->importer, "Dump version %.20s is newer than %d.x: check the result.",
                      version, NEWEST_MAJOR_VERSION);
    int64_t rank = value_count(value_member(document, "rank"));
    rank = rank < 0 ? rank_in_path(path) : rank;
    if (rank < 0) {
        error_set(error,
                  "%s: a dump does not hold its rank: end the file's name with it, as "
                  "PyTorch does",
                  path);
        return READ_FAILED;
    }
    if (!importer_claim_rank(dump->importer, dump->roster, dump->actor, rank))
        return READ_FAILED;
    dump->actor->host = pytorch_host(dump->roster, document);
    importer_set_version(dump->importer, value_text(value_member(document, "nccl_version")));
    flush_transfers(dump);
    read_groups(dump, value_member(document, "pg_config"));
    read_progress(dump, value_member(document, "pg_config"), value_member(document, "pg_status"));
    for (size_t i = 0; i < table_count(&dump->local_ids); i++) {
        struct group *group =
            table_value(&dump->roster->groups, *(const int64_t *)table_key(&dump->local_ids, i));
        if (!group->ranks.count && group->is_subgroup && dump->has_local_names)
            group->matched_by = "guess";
        if (!group->ranks.count)
            *vector_push(&group->seen) = (struct member){dump->actor, TRACE_NONE};
    }
    return READ_TAKEN;
}

enum reading flight_dump_finish(struct flight_dump *dump, const struct value *document)
{
    enum reading reading = document ? read_document(dump, document) : READ_FAILED;
    dump->actor->dropped = reading != READ_TAKEN;
    table_free(&dump->local_ids);
    free(dump->transfers.items);
    free(dump);
    return reading;
}
