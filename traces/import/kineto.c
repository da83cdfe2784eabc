/* The events of PyTorch's profiler. One operation shows as a call, an annotation and a kernel. */
#include "traces/import/sighting.h"

#include <string.h>

static const struct value *either(const struct value *map, const char *key, const char *other)
{
    const struct value *value = value_member(map, key);
    return value ? value : value_member(map, other);
}

static void read_group(struct profile *profile, struct sighting *sighting, const struct value *args)
{
    const char *name = value_text(value_member(args, "Process Group Name"));
    const char *description = value_text(value_member(args, "Process Group Description"));
    const struct value *ranks = value_member(args, "Process Group Ranks");
    /* A long list of ranks is shortened with "...". */
    if (!name && value_text(ranks) && strpbrk(ranks->text, "0123456789") &&
        !strchr(ranks->text, '.'))
        name = ranks->text;
    if (name)
        pytorch_set_ranks(pytorch_group(profile->roster, name, description), ranks);
    sighting_set_group(profile, sighting, name, description,
                       value_count(value_member(args, "Group size")),
                       value_count(value_member(args, "Global rank start")),
                       value_count(value_member(args, "Global rank stride")));
}

static void describe(struct profile *profile, struct sighting *sighting, const struct value *args)
{
    int64_t in = value_count(either(args, "In msg nelems", "In msg size"));
    int64_t out = value_count(either(args, "Out msg nelems", "Out msg size"));
    sighting->type = datatype_named(value_text(value_member(args, "dtype")));
    sighting->bytes = size_product(in > out ? in : out, sighting->type ? sighting->type->size : -1);
    int64_t peer = value_count(either(args, "Dst Rank", "Src Rank"));
    if (sighting->op == TRACE_RECV)
        peer = value_count(either(args, "Src Rank", "Dst Rank"));
    sighting->peer = peer < TRACE_MAX_RANKS ? peer : TRACE_NONE;
    sighting->seq = value_count(value_member(args, "Seq"));
    read_group(profile, sighting, args);
}

static void annotate(struct sighting *sighting, const char *name, const struct value *args)
{
    const struct value *types = value_member(args, "Input type");
    sighting->bytes = pytorch_tensor_bytes(either(args, "Input Dims", "Input dims"), types);
    sighting->type = datatype_named(value_text(value_item(types, 0)));
    sighting->peer = pytorch_peer(name);
}

static int64_t elements_in(const struct value *shape)
{
    int64_t elements = value_length(shape) ? 1 : TRACE_NONE;
    for (size_t i = 0; i < value_length(shape); i++)
        elements = size_product(elements, value_count(value_item(shape, i)));
    return elements;
}

static void read_outer_call(struct profile *profile, int64_t time_ns, const struct value *args)
{
    const struct value *shapes = either(args, "Input Dims", "Input dims");
    int64_t a = elements_in(value_item(shapes, 0)), b = elements_in(value_item(shapes, 1));
    int64_t whole = a > b ? a : b, share = a > b ? b : a;
    if (share > 0 && whole % share == 0 && whole / share <= TRACE_MAX_RANKS)
        *vector_push(&profile->outer_calls) = (struct outer_call){time_ns, whole / share};
}

static void read_operation(struct profile *profile, const struct value *event, const char *name,
                           bool on_gpu)
{
    const struct value *args = value_member(event, "args");
    const char *described = value_text(value_member(args, "Collective name"));
    const char *title = described ? described : name;
    enum trace_op op = op_within(title, strcspn(title, "("));
    /* "broadcastUniqueNCCLID" goes through PyTorch's store. */
    if ((!op && !on_gpu) || strcasestr(title, "unique"))
        return;
    enum sighting_kind kind = described && op ? DESCRIBED : on_gpu ? BARE_KERNEL : ANNOTATION;
    struct sighting sighting = sighting_of(kind, op, value_thousandfold(value_member(event, "ts")));
    sighting.external_id = value_count(either(args, "External id", "external id"));
    if (kind == DESCRIBED)
        describe(profile, &sighting, args);
    else
        annotate(&sighting, name, args);
    if (!on_gpu) {
        profile_add_call(profile, &sighting);
        return;
    }
    sighting.start_ns = sighting.time_ns;
    sighting.duration_ns = value_thousandfold(value_member(event, "dur"));
    sighting.correlation = value_count(value_member(args, "correlation"));
    *vector_push(&profile->kernels) = sighting;
}

static bool is_on_gpu(const char *category)
{
    return category &&
           (strcasecmp(category, "kernel") == 0 || strncmp(category, "gpu_mem", 7) == 0);
}

void profile_event(struct profile *profile, const struct value *event)
{
    profile->events++;
    const struct value *args = value_member(event, "args");
    const char *name = value_text(value_member(event, "name"));
    const char *category = value_text(value_member(event, "cat"));
    if (!name || (category && strcmp(category, "gpu_user_annotation") == 0))
        return;
    int64_t time_ns = value_thousandfold(value_member(event, "ts"));
    if (strncmp(name, "nccl", 4) == 0 || value_member(args, "Collective name"))
        read_operation(profile, event, name, category && strcasecmp(category, "kernel") == 0);
    else if (is_on_gpu(category) || strncmp(name, "ProfilerStep#", 13) == 0)
        *vector_push(&profile->activity) = (struct activity){
            .start_ns = time_ns,
            .duration_ns = value_thousandfold(value_member(event, "dur")),
            .correlation = value_count(value_member(args, "correlation")),
            .is_step = !is_on_gpu(category),
        };
    else if (strncmp(name, "c10d::", 6) == 0 && strstr(name, "_base"))
        read_outer_call(profile, time_ns, args);
    else if (strncmp(name, "cu", 2) == 0 && strstr(name, "LaunchKernel"))
        *vector_push(&profile->launches) =
            (struct kernel_launch){value_count(value_member(args, "correlation")), time_ns};
}
