#include "bench/counts.h"

#include "common/units.h"

/* A rail with less than this part of the bytes carried control messages only. */
enum {
    DATA_RAIL_DIVISOR = 100
};

static uint64_t counter(struct bench_pair *pair, const char *name)
{
    uint64_t value = 0;
    rank_counter(pair->rank, name, &value);
    return value;
}

static uint64_t numbered_counter(struct bench_pair *pair, const char *before, int number,
                                 const char *after)
{
    char name[32];
    snprintf(name, sizeof name, "%s%d%s", before, number, after);
    return counter(pair, name);
}

struct counts counts_read(struct bench_pair *pair)
{
    struct counts counts = {
        .calls = counter(pair, "provider_calls") - counter(pair, "empty_polls"),
        .wire_messages = counter(pair, "wire_messages"),
    };
    for (int nic = 0; rank_is_simulated(pair->rank) && nic < COUNTS_MAX_NICS; nic++) {
        counts.rail_bytes[nic] = numbered_counter(pair, "rail", nic, "_bytes");
        counts.nic_busy_ns[nic] = numbered_counter(pair, "nic.", nic, ".busy_ns");
    }
    return counts;
}

static void report_each(struct bench_pair *pair, enum bench_test test, const char *key,
                        const char *title, size_t size, double mine)
{
    struct bench_metric metric = {.unit = BENCH_COUNT};
    snprintf(metric.key, sizeof metric.key, "%s_%s", bench_test_name(test), key);
    snprintf(metric.title, sizeof metric.title, "%s for a message of %s, both ends", title,
             size_text(size).text);
    double both = mine + bench_pair_swap(pair, mine);
    if (pair->leads)
        bench_report(pair->rank, &metric, both);
}

/* A rail's capacity is the rate that it showed while busy, so a slowed rail counts for less. */
static void report_rails(struct bench_pair *pair, const struct counts *before,
                         const struct counts *after, uint64_t payload_bytes, double bytes_per_ns)
{
    double capacity = 0, rails = 0;
    /* A device's rails are on neighbouring NICs, in order. */
    for (int rail = 0, nic = 0; rail < COUNTS_MAX_NICS; rail++) {
        uint64_t bytes = after->rail_bytes[rail] - before->rail_bytes[rail], busy_ns = 0;
        for (; bytes > 0 && busy_ns == 0 && nic < COUNTS_MAX_NICS; nic++)
            busy_ns = after->nic_busy_ns[nic] - before->nic_busy_ns[nic];
        if (bytes < payload_bytes / DATA_RAIL_DIVISOR)
            continue;
        capacity += (double)bytes / (double)busy_ns;
        rails++;
    }
    bench_report(pair->rank,
                 &(struct bench_metric){"rails", "Rails that carried data", BENCH_COUNT}, rails);
    bench_report(
        pair->rank,
        &(struct bench_metric){"rail_share", "Share of those rails' capacity", BENCH_FRACTION},
        bytes_per_ns / capacity);
}

void counts_report(struct bench_pair *pair, enum bench_test test, const struct counts *before,
                   uint64_t messages, size_t size, double each_ns)
{
    struct counts after = counts_read(pair);
    report_each(pair, test, "provider_calls", "Provider calls, empty polls aside,", size,
                (double)(after.calls - before->calls) / (double)messages);
    report_each(pair, test, "wire_messages", "Wire messages", size,
                (double)(after.wire_messages - before->wire_messages) / (double)messages);
    if (test == BENCH_BANDWIDTH && pair->leads)
        report_rails(pair, before, &after, messages * size, (double)size / each_ns);
}
