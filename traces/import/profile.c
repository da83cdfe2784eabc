/* PyTorch's profiler (Kineto). One operation shows as a CPU call, an annotation and a kernel. */
#include "traces/import/pytorch.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

/* Older versions have only the later kinds, which say less. The best kind in a file is used. */
enum sighting_kind {
    DESCRIBED, /* a call or kernel with "Collective name" and sizes */
    ANNOTATION,
    BARE_KERNEL,
    SIGHTING_KINDS
};

struct sighting {
    int64_t time_ns, duration_ns, bytes;
    const struct datatype *type;
    int32_t external_id, group, other; /* the last is a peer or a root */
    uint8_t op;
    bool on_gpu;
};

struct profile {
    struct importer *importer;
    struct roster *roster;
    const struct input *input;
    enum sighting_kind best;
    VECTOR(struct sighting) sightings;
    int64_t events;
};

struct profile *profile_create(struct importer *importer, const struct input *input)
{
    struct profile *profile = must_have(calloc(1, sizeof *profile));
    *profile = (struct profile){importer, &importer->rosters[SOURCE_PROFILER], input,
                                .best = SIGHTING_KINDS};
    return profile;
}

static const struct value *either(const struct value *map, const char *key, const char *other)
{
    const struct value *value = value_member(map, key);
    return value ? value : value_member(map, other);
}

static struct group *group_of(struct profile *profile, const struct value *args)
{
    const char *name = value_text(value_member(args, "Process Group Name"));
    const struct value *ranks = value_member(args, "Process Group Ranks");
    int64_t size = value_count(value_member(args, "Group size"));
    char stand_in[200] = "0";
    if (!name && size > 0)
        snprintf(stand_in, sizeof stand_in, "of %lld %s", (long long)size,
                 value_text(ranks) ? ranks->text : "ranks");
    struct group *group =
        pytorch_group(profile->roster, name ? name : stand_in,
                      value_text(value_member(args, "Process Group Description")));
    if (pytorch_set_ranks(group, ranks) || size < 1 || size > TRACE_MAX_RANKS)
        return group;
    /* A long list of ranks is shortened with "...". */
    group->size = size;
    int64_t start = value_count(value_member(args, "Global rank start"));
    int64_t stride = value_count(value_member(args, "Global rank stride"));
    if (start >= 0 && start < TRACE_MAX_RANKS && stride > 0 && stride < TRACE_MAX_RANKS)
        for (int64_t i = 0; i < size; i++)
            *vector_push(&group->ranks) = start + i * stride;
    return group;
}

static void describe(struct sighting *sighting, const struct value *args)
{
    int64_t in = value_count(either(args, "In msg nelems", "In msg size"));
    int64_t out = value_count(either(args, "Out msg nelems", "Out msg size"));
    sighting->type = datatype_named(value_text(value_member(args, "dtype")));
    sighting->bytes = size_product(in > out ? in : out, sighting->type ? sighting->type->size : -1);
    int64_t other = value_count(either(args, "Dst Rank", "Src Rank"));
    if (sighting->op == TRACE_RECV)
        other = value_count(either(args, "Src Rank", "Dst Rank"));
    sighting->other = other < TRACE_MAX_RANKS ? other : TRACE_NONE;
}

void profile_event(struct profile *profile, const struct value *event)
{
    profile->events++;
    const struct value *args = value_member(event, "args");
    const char *name = value_text(value_member(event, "name"));
    const char *described = value_text(value_member(args, "Collective name"));
    const char *category = value_text(value_member(event, "cat"));
    if (!name || (!described && strncmp(name, "nccl", 4) != 0) ||
        (category && strcmp(category, "gpu_user_annotation") == 0))
        return;
    bool on_gpu = category && strcasecmp(category, "kernel") == 0;
    enum sighting_kind kind = described ? DESCRIBED : on_gpu ? BARE_KERNEL : ANNOTATION;
    name = described ? described : name;
    enum trace_op op = op_within(name, strcspn(name, "("));
    /* "broadcastUniqueNCCLID" goes through PyTorch's store. */
    if (!op || kind > profile->best || strcasestr(name, "unique"))
        return;
    if (kind < profile->best)
        profile->sightings.count = 0;
    profile->best = kind;
    struct sighting *sighting = vector_push(&profile->sightings);
    *sighting = (struct sighting){
        .time_ns = value_thousandfold(value_member(event, "ts")),
        .duration_ns = on_gpu ? value_thousandfold(value_member(event, "dur")) : TRACE_NONE,
        .external_id = value_count(either(args, "External id", "external id")) % INT32_MAX,
        .group = TRACE_NONE,
        .op = op,
        .on_gpu = on_gpu,
    };
    if (described) {
        sighting->group = group_of(profile, args)->index;
        describe(sighting, args);
        return;
    }
    const struct value *types = value_member(args, "Input type");
    sighting->bytes = pytorch_tensor_bytes(either(args, "Input Dims", "Input dims"), types);
    sighting->type = datatype_named(value_text(value_item(types, 0)));
    sighting->other = pytorch_peer(name);
}

static int by_time(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static int by_call(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    if (a->external_id != b->external_id)
        return a->external_id < b->external_id ? -1 : 1;
    return a->on_gpu != b->on_gpu ? a->on_gpu - b->on_gpu : by_time(a, b);
}

/* A call gives the order, and its kernel the duration. Without ids to join them, kernels do. */
static void join_kernels_to_calls(struct profile *profile)
{
    struct sighting *all = profile->sightings.items;
    size_t count = profile->sightings.count, kept = 0;
    qsort(all, count, sizeof *all, by_call);
    bool nameless_kernels = false;
    for (size_t i = 0; i < count; i++)
        nameless_kernels |= all[i].on_gpu && all[i].external_id < 0;
    for (size_t i = 0; i < count; i++) {
        struct sighting *call = kept ? &all[kept - 1] : NULL;
        if (call && !call->on_gpu && all[i].on_gpu && call->external_id == all[i].external_id) {
            if (all[i].duration_ns > call->duration_ns)
                call->duration_ns = all[i].duration_ns;
        } else if (all[i].on_gpu || !nameless_kernels) {
            all[kept++] = all[i];
        }
    }
    profile->sightings.count = kept;
    qsort(all, kept, sizeof *all, by_time);
}

static void add_operations(struct profile *profile, struct actor *actor, int64_t origin_ns)
{
    struct roster *roster = profile->roster;
    VECTOR(int64_t) counts = {0};
    for (size_t i = 0; i < profile->sightings.count; i++) {
        const struct sighting *sighting = &profile->sightings.items[i];
        struct group *group = sighting->group < 0 ? pytorch_group(roster, "0", NULL)
                                                  : table_value(&roster->groups, sighting->group);
        int64_t *count = vector_at(&counts, group->index);
        if (!*count) {
            *vector_push(&group->seen) = (struct member){actor, TRACE_NONE};
            *count = 1;
        }
        struct operation operation = operation_of(actor, group, sighting->op);
        if (op_is_transfer(sighting->op))
            operation.peer = sighting->other;
        else
            operation.seq = (*count)++ - 1;
        operation.bytes = sighting->bytes;
        if (profile->best == ANNOTATION && sighting->op == TRACE_ALL_GATHER)
            operation.bytes = size_product(operation.bytes, roster->ranks ? roster->ranks : -1);
        operation.datatype = sighting->type ? sighting->type->name : NULL;
        if (sighting->time_ns >= 0 && sighting->time_ns < TRACE_MAX_TIME)
            operation.time_ns = origin_ns + sighting->time_ns;
        operation.duration_ns = sighting->duration_ns;
        roster_add(roster, &operation);
    }
    free(counts.items);
}

static void read_job(struct roster *roster, const struct value *job)
{
    int64_t size = value_count(value_member(job, "world_size"));
    roster->ranks = size > roster->ranks ? size : roster->ranks;
    const struct value *groups = value_member(job, "pg_config");
    for (size_t i = 0; i < value_length(groups); i++) {
        const struct value *group = value_item(groups, i);
        const char *name = value_text(value_member(group, "pg_name"));
        if (name)
            pytorch_set_ranks(
                pytorch_group(roster, name, value_text(value_member(group, "pg_desc"))),
                value_member(group, "ranks"));
    }
}

static enum reading read_document(struct profile *profile, const struct value *document)
{
    struct importer *importer = profile->importer;
    struct roster *roster = profile->roster;
    if (!profile->sightings.count) {
        input_fail(profile->input, importer->error,
                   profile->input->cut ? "the profile is cut short before any NCCL operation"
                                       : "the profile holds no NCCL operation");
        return profile->input->cut ? READ_CUT : READ_FOREIGN;
    }
    if (profile->input->cut)
        importer_note(importer, "%s is cut short at line %lld: only its whole events were read.",
                      profile->input->path, (long long)profile->input->line);
    if (profile->best != DESCRIBED)
        importer_note(importer, "This profile names no process groups, so all ranks are taken to "
                                "join in. Sizes need record_shapes=True or a newer PyTorch.");
    const struct value *job = value_member(document, "distributedInfo");
    struct actor *actor = roster_actor(roster, KEY(-1 - (int64_t)table_count(&roster->actors)));
    actor->path = roster_text(roster, profile->input->path);
    actor->host = pytorch_host(roster, document);
    actor->hint = strcasestr(basename(actor->path), "rank") ? rank_in_path(actor->path) : -1;
    int64_t rank = value_count(value_member(job, "rank"));
    if (rank >= 0 && !importer_claim_rank(importer, roster, actor, rank))
        return READ_FAILED;
    read_job(roster, job);
    importer_set_version(importer, value_text(value_member(job, "nccl_version")));
    join_kernels_to_calls(profile);
    int64_t origin_ns = value_count(value_member(document, "baseTimeNanoseconds"));
    add_operations(profile, actor, origin_ns < 0 || origin_ns > TRACE_MAX_TIME ? 0 : origin_ns);
    importer->report->skipped[SKIP_OTHER_EVENT] += profile->events - profile->sightings.count;
    return READ_TAKEN;
}

enum reading profile_finish(struct profile *profile, const struct value *document)
{
    enum reading reading = document ? read_document(profile, document) : READ_FAILED;
    free(profile->sightings.items);
    free(profile);
    return reading;
}
