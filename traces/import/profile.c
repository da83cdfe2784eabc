/* Makes one rank's operations of a PyTorch profile or execution trace. */
#include "traces/import/sighting.h"

#include <stdlib.h>
#include <string.h>

struct profile *profile_create(struct importer *importer, const struct input *input,
                               enum source source)
{
    struct profile *profile = must_have(calloc(1, sizeof *profile));
    *profile = (struct profile){importer,       &importer->rosters[source], input, source,
                                SIGHTING_KINDS, .rank = TRACE_NONE};
    return profile;
}

/* Of a group that has only a size, the members are taken to be neighbours. */
static struct group *group_of(struct profile *profile, const struct sighting *call, int64_t rank)
{
    struct roster *roster = profile->roster;
    if (call->group >= 0)
        return table_value(&roster->groups, call->group);
    int64_t size = call->group_size;
    if (size < 1 || size >= roster->ranks || roster->ranks % size || rank < 0) {
        struct group *world = pytorch_group(roster, "0", NULL);
        world->size = size > world->size && !roster->ranks ? size : world->size;
        return world;
    }
    struct sighting guessed = *call;
    sighting_set_group(profile, &guessed, NULL, NULL, size, rank - rank % size, 1);
    struct group *group = table_value(&roster->groups, guessed.group);
    group->matched_by = "guess";
    return group;
}

static int64_t on_clock(int64_t origin_ns, int64_t time_ns)
{
    return origin_ns >= 0 && time_ns >= 0 && time_ns < TRACE_MAX_TIME ? origin_ns + time_ns
                                                                      : TRACE_NONE;
}

/* A negative origin means that the file has no times. */
static void add_operations(struct profile *profile, struct actor *actor, int64_t origin_ns)
{
    struct roster *roster = profile->roster;
    VECTOR(int64_t) counts = {0};
    bool numbered = true;
    for (size_t i = 0; i < profile->calls.count; i++)
        numbered &= profile->calls.items[i].seq >= 0;
    for (size_t i = 0; i < profile->calls.count; i++) {
        const struct sighting *call = &profile->calls.items[i];
        struct group *group = group_of(profile, call, actor->rank);
        int64_t *count = vector_at(&counts, group->index);
        if (!*count) {
            *vector_push(&group->seen) = (struct member){actor, TRACE_NONE};
            group->matched_by = group->matched_by ?: "window";
            *count = 1;
        }
        /* A job with sends has a pipeline, and so groups that a file without names does not show.
         */
        if (call->group < 0 && op_is_transfer(call->op))
            group->matched_by = "guess";
        struct roster_operation operation = operation_of(actor, group, call->op);
        if (op_is_transfer(call->op))
            operation.peer = call->peer;
        else
            operation.seq = numbered ? call->seq : (*count)++ - 1;
        operation.bytes = call->bytes;
        if (call->kind == ANNOTATION && call->op == TRACE_ALL_GATHER)
            operation.bytes = size_product(
                operation.bytes, call->group_size > 0 ? call->group_size : roster->ranks ?: TRACE_NONE);
        operation.datatype = call->type ? call->type->name : NULL;
        operation.time_ns = on_clock(origin_ns, call->time_ns);
        operation.start_ns = on_clock(origin_ns, call->start_ns);
        operation.duration_ns = call->duration_ns;
        roster_add(roster, &operation);
    }
    free(counts.items);
}

/* A profiler on a schedule writes a file for each of a rank's cycles. */
static bool repeats_a_rank(struct profile *profile, int64_t rank)
{
    struct importer *importer = profile->importer;
    if (!importer->consumer ||
        !table_find(&importer->rank_files, KEY((intptr_t)profile->roster, rank)))
        return false;
    importer_note(importer, "Some ranks have several %s files: the first of each was read.",
                  source_name(profile->source));
    error_set(importer->error, "%s: rank %lld has another file", profile->input->path,
              (long long)rank);
    return true;
}

static enum reading read_document(struct profile *profile, const struct value *document)
{
    struct importer *importer = profile->importer;
    struct roster *roster = profile->roster;
    profile_join(profile);
    if (!profile->calls.count) {
        input_fail(profile->input, importer->error,
                   profile->input->cut ? "the profile is cut short before any NCCL operation"
                                       : "the profile holds no NCCL operation");
        return profile->input->cut ? READ_CUT : READ_FOREIGN;
    }
    const struct value *job = value_member(document, "distributedInfo");
    int64_t rank = job ? value_count(value_member(job, "rank")) : profile->rank;
    if (rank >= 0 && repeats_a_rank(profile, rank))
        return READ_FOREIGN;
    if (profile->input->cut)
        importer_note(importer, "%s is cut short at line %lld: only its whole events were read.",
                      profile->input->path, (long long)profile->input->line);
    if (profile->best != DESCRIBED)
        importer_note(importer, "This profile names no process groups, so all ranks are taken to "
                                "join in, or neighbours where sizes show a smaller group. Sizes "
                                "need record_shapes=True or a newer PyTorch.");
    struct actor *actor = roster_actor(roster, KEY(-1 - (int64_t)table_count(&roster->actors)));
    actor->path = roster_text(roster, profile->input->path);
    actor->host = pytorch_host(roster, document);
    actor->hint = strcasestr(basename(actor->path), "rank") ? rank_in_path(actor->path) : -1;
    actor->gpu = roster_text(
        roster, value_text(value_member(value_item(value_member(document, "deviceProperties"), 0),
                                        "name")));
    if (rank >= 0 && !importer_claim_rank(importer, roster, actor, rank))
        return READ_FAILED;
    int64_t size = value_count(value_member(job, "world_size"));
    roster->ranks = size > roster->ranks ? size : roster->ranks;
    profile_read_groups(profile, value_member(job, "pg_config"));
    importer_set_version(importer, value_text(value_member(job, "nccl_version")));
    int64_t origin_ns = value_count(value_member(document, "baseTimeNanoseconds"));
    origin_ns = origin_ns < 0 || origin_ns > TRACE_MAX_TIME ? 0 : origin_ns;
    add_operations(profile, actor, profile->source == SOURCE_PROFILER ? origin_ns : TRACE_NONE);
    profile_add_activity(profile, actor, origin_ns);
    importer->report->skipped[SKIP_OTHER_EVENT] += profile->events - profile->calls.count;
    return READ_TAKEN;
}

enum reading profile_finish(struct profile *profile, const struct value *document)
{
    enum reading reading = document ? read_document(profile, document) : READ_FAILED;
    free(profile->calls.items);
    free(profile->kernels.items);
    free(profile->outer_calls.items);
    free(profile->launches.items);
    free(profile->activity.items);
    free(profile);
    return reading;
}
