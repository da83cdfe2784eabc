#include "traces/show/bandwidth.h"

#include "common/quantile.h"
#include "traces/collective/tuning.h"

#include <stdlib.h>
#include <string.h>

static int by_kind_and_size(const void *left, const void *right)
{
    const struct bandwidth *a = left, *b = right;
    if (a->op != b->op)
        return a->op < b->op ? -1 : 1;
    if (a->members != b->members)
        return a->members < b->members ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* Several kinds of input may have timed one job, and they do not time it alike. */
static const char *best_source(const struct diagnosis *diagnosis)
{
    const char *source = NULL;
    for (size_t i = 0; i < diagnosis->traces.count; i++) {
        const struct summary *trace = diagnosis->traces.items[i];
        if (table_count(&trace->timings.speeds) &&
            (!source || &trace->timings == diagnosis->lateness.timings))
            source = trace->header.source;
    }
    return source;
}

struct bandwidths bandwidths_of(const struct diagnosis *diagnosis)
{
    struct bandwidths all = {0};
    const char *source = best_source(diagnosis);
    for (size_t i = 0; source && i < diagnosis->traces.count; i++) {
        const struct summary *trace = diagnosis->traces.items[i];
        for (size_t j = 0;
             strcmp(trace->header.source, source) == 0 && j < table_count(&trace->timings.speeds);
             j++) {
            const struct speed *speed = table_value(&trace->timings.speeds, j);
            if (speed->bytes)
                *vector_push(&all) = (struct bandwidth){speed->op, speed->members, speed->bytes,
                                                        .time_ns = speed->time_ns};
        }
    }
    if (!all.count)
        return all;
    qsort(all.items, all.count, sizeof *all.items, by_kind_and_size);
    double *times = must_have(calloc(all.count, sizeof *times));
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        struct bandwidth row = all.items[first];
        for (; end < all.count && by_kind_and_size(&row, &all.items[end]) == 0; end++)
            times[end - first] = all.items[end].time_ns;
        row.time_ns = median_of(times, end - first);
        row.bus_gbps = (double)row.bytes / row.time_ns * bus_factor(row.op, row.members);
        all.items[kept++] = row;
    }
    all.count = kept;
    free(times);
    return all;
}
