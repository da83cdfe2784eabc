#include "traces/import/sighting.h"

#include <stdlib.h>

struct sighting sighting_of(enum sighting_kind kind, enum trace_op op, int64_t time_ns)
{
    struct sighting sighting = {.time_ns = time_ns, .op = op, .kind = kind};
    sighting.start_ns = sighting.duration_ns = sighting.bytes = sighting.seq =
        sighting.external_id = sighting.correlation = sighting.group = sighting.group_size =
            sighting.peer = TRACE_NONE;
    return sighting;
}

void profile_add_call(struct profile *profile, const struct sighting *call)
{
    if (call->kind > profile->best)
        return;
    if (call->kind < profile->best)
        profile->calls.count = 0;
    profile->best = call->kind;
    *vector_push(&profile->calls) = *call;
}

void sighting_set_group(struct profile *profile, struct sighting *sighting, const char *name,
                        const char *description, int64_t size, int64_t first, int64_t stride)
{
    size = size > 0 && size <= TRACE_MAX_RANKS ? size : TRACE_NONE;
    bool regular =
        size > 0 && first >= 0 && first < TRACE_MAX_RANKS && stride > 0 && stride < TRACE_MAX_RANKS;
    char stand_in[80];
    sighting->group_size = size;
    if (!name && !regular)
        return;
    if (!name)
        snprintf(stand_in, sizeof stand_in, "of %lld from %lld by %lld", (long long)size,
                 (long long)first, (long long)stride);
    struct group *group = pytorch_group(profile->roster, name ? name : stand_in, description);
    sighting->group = group->index;
    if (group->ranks.count || size < 0)
        return;
    group->size = size;
    for (int64_t i = 0; regular && i < size; i++)
        *vector_push(&group->ranks) = first + i * stride;
}

void profile_read_groups(struct profile *profile, const struct value *groups)
{
    for (size_t i = 0; i < value_length(groups); i++) {
        const struct value *group = value_item(groups, i);
        const char *name = value_text(value_member(group, "pg_name"));
        if (name)
            pytorch_set_ranks(
                pytorch_group(profile->roster, name, value_text(value_member(group, "pg_desc"))),
                value_member(group, "ranks"));
    }
}

/* Sightings, outer calls and launches all begin with the number that they are looked up by. */
static int by_first_number(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

#define SORT(vector)                                                                               \
    ((vector)->count                                                                               \
         ? qsort((vector)->items, (vector)->count, sizeof *(vector)->items, by_first_number)       \
         : (void)0)
#define LAST_UP_TO(vector, number)                                                                 \
    ((__typeof__((vector)->items))last_up_to((vector)->items, (vector)->count,                     \
                                             sizeof *(vector)->items, number))

static void *last_up_to(void *items, size_t count, size_t size, int64_t number)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (*(const int64_t *)((char *)items + middle * size) <= number)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (char *)items + (low - 1) * size : NULL;
}

const struct kernel_launch *profile_launch_up_to(const struct profile *profile, int64_t correlation)
{
    return LAST_UP_TO(&profile->launches, correlation);
}

static void take_times(struct sighting *call, const struct sighting *kernel)
{
    if (kernel->duration_ns > call->duration_ns) {
        call->start_ns = kernel->start_ns;
        call->duration_ns = kernel->duration_ns;
    }
}

/* A kernel is launched within its call; or, for a batch of sends and receives, after them all. */
static bool join_by_launch(struct profile *profile, struct sighting *kernel)
{
    const struct kernel_launch *launch = profile_launch_up_to(profile, kernel->correlation);
    if (!launch || kernel->correlation < 0 || launch->correlation != kernel->correlation)
        return false;
    struct sighting *call = LAST_UP_TO(&profile->calls, launch->time_ns);
    if (!call || call->duration_ns >= 0 || (kernel->kind == DESCRIBED && kernel->op != call->op))
        return false;
    take_times(call, kernel);
    while (op_is_transfer(call->op) && call-- > profile->calls.items && op_is_transfer(call->op) &&
           call->duration_ns < 0)
        take_times(call, kernel);
    return true;
}

/* In older versions a kernel's external id is its launch's, and may be some call's by chance. */
static size_t join_kernels(struct profile *profile)
{
    struct table by_id = TABLE_OF(struct sighting *);
    for (size_t i = 0; i < profile->calls.count; i++)
        if (profile->calls.items[i].external_id >= 0)
            *(struct sighting **)table_get(&by_id, KEY(profile->calls.items[i].external_id), NULL) =
                &profile->calls.items[i];
    size_t left = 0;
    for (size_t i = 0; i < profile->kernels.count; i++) {
        struct sighting *kernel = &profile->kernels.items[i];
        struct sighting **call = table_find(&by_id, KEY(kernel->external_id));
        if (call && (kernel->kind == DESCRIBED || !profile->launches.count))
            take_times(*call, kernel);
        else if (!join_by_launch(profile, kernel))
            profile->kernels.items[left++] = *kernel;
    }
    table_free(&by_id);
    return left;
}

static void size_groups(struct profile *profile)
{
    for (size_t i = 0; profile->best == ANNOTATION && i < profile->calls.count; i++) {
        struct sighting *call = &profile->calls.items[i];
        const struct outer_call *outer = LAST_UP_TO(&profile->outer_calls, call->time_ns);
        if (outer && (!i || outer->time_ns > call[-1].time_ns) &&
            (call->op == TRACE_ALL_GATHER || call->op == TRACE_REDUCE_SCATTER))
            call->group_size = outer->group_size;
    }
}

void profile_join(struct profile *profile)
{
    SORT(&profile->calls);
    SORT(&profile->kernels);
    SORT(&profile->launches);
    SORT(&profile->outer_calls);
    size_groups(profile);
    size_t left = join_kernels(profile);
    const struct sighting *kernels = profile->kernels.items;
    /* With no id to join by, as many kernels as calls pair up in order. */
    if (left == profile->kernels.count && left == profile->calls.count) {
        for (size_t i = 0; i < left; i++)
            take_times(&profile->calls.items[i], &kernels[i]);
        return;
    }
    if (left && left == profile->kernels.count && kernels[0].kind == DESCRIBED)
        profile->calls.count = 0;
    for (size_t i = 0; i < left; i++)
        if (kernels[i].op)
            profile_add_call(profile, &kernels[i]);
    SORT(&profile->calls);
}
