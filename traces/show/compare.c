/* Two measured runs side by side. */
#include "traces/show/show.h"

#include "traces/show/bandwidth.h"
#include "traces/text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUES = 16
};

static const double ALIKE = 0.1; /* runs differ by this much for no reason */

/* What a run's lines say on each matter: a list of texts, by the matter's name. */
struct description {
    struct diagnosis *diagnosis;
    struct table matters;
};

static void describe(struct description *description, const char *matter, size_t length,
                     const char *value)
{
    struct text_list *values = table_get(&description->matters, matter, length, NULL);
    if (value && values->count < MAX_VALUES)
        text_list_add(values, say(description->diagnosis, "%s", value));
}

static void describe_as(struct description *description, const char *matter, const char *value)
{
    describe(description, matter, strlen(matter), value);
}

static void describe_layout(struct description *description)
{
    struct diagnosis *diagnosis = description->diagnosis;
    const struct layout *layout = &diagnosis->main->layout;
    struct table hosts = {0};
    for (int64_t rank = 0; rank < layout->rank_count; rank++) {
        table_get(&hosts, KEY((intptr_t)diagnosis->hosts[rank]), NULL);
        describe_as(description, "GPU", layout->ranks[rank].gpu);
    }
    describe_as(description, "ranks", say(diagnosis, "%lld", (long long)layout->rank_count));
    describe_as(description, "hosts",
                table_find(&hosts, KEY(0)) ? NULL : say(diagnosis, "%zu", table_count(&hosts)));
    table_free(&hosts);
    long long version = layout->comms.count ? layout->comms.items[0].nccl_version : 0;
    if (version > 0)
        describe_as(
            description, "NCCL",
            say(diagnosis, "%lld.%lld.%lld", version / 10000, version / 100 % 100, version % 100));
}

static struct description description_of(struct diagnosis *diagnosis)
{
    static const char *const matters[] = {[FACT_NCCL_VERSION] = "NCCL",
                                          [FACT_DRIVER_VERSION] = "CUDA driver",
                                          [FACT_NETWORK] = "network",
                                          [FACT_TRANSPORT] = "network",
                                          [FACT_PROVIDER] = "libfabric provider",
                                          [FACT_NICS] = "NICs of a host"};
    struct description description = {diagnosis, TABLE_OF(struct text_list)};
    describe_layout(&description);
    const struct trace_event *fact;
    for (enum fact_kind kind = FACT_NCCL_VERSION; kind < COUNT_OF(matters); kind++) {
        describe_as(&description, matters[kind], NULL);
        EACH_FACT (fact, diagnosis, kind)
            describe_as(&description, matters[kind], fact->value);
    }
    const char *direct = NULL;
    EACH_FACT (fact, diagnosis, FACT_GPU_DIRECT)
        direct = fact->value && strcmp(fact->value, "on") == 0 ? "on" : direct ?: "off";
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        if (diagnosis->findings.items[i]->kind == FINDING_NO_GPU_DIRECT && direct &&
            strcmp(direct, "on") == 0)
            direct = "off on some hosts";
    describe_as(&description, "GPUDirect RDMA", direct);
    EACH_FACT (fact, diagnosis, FACT_SETTING)
        if (fact->value && strchr(fact->value, '='))
            describe(&description, fact->value, strcspn(fact->value, "="),
                     strchr(fact->value, '=') + 1);
    return description;
}

/* NULL where the run does not say. */
static const char *value_on(struct description *description, const char *matter)
{
    const struct text_list *values = table_find(&description->matters, matter, strlen(matter));
    if (values)
        return values->count ? say_list(description->diagnosis, values) : NULL;
    const struct fact_list *facts = description->diagnosis->facts;
    return facts[FACT_SETTING].count || facts[FACT_NETWORK].count ? "not set" : NULL;
}

static json_t *differences_between(struct diagnosis *ours, struct diagnosis *theirs)
{
    struct description sides[] = {description_of(ours), description_of(theirs)};
    json_t *differences = json_array();
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < table_count(&sides[side].matters); i++) {
            const char *matter = table_key(&sides[side].matters, i);
            const char *a = value_on(&sides[0], matter), *b = value_on(&sides[1], matter);
            if ((side && table_find(&sides[0].matters, matter, strlen(matter))) || a == b ||
                (a && b && strcmp(a, b) == 0))
                continue;
            json_array_append_new(differences,
                                  json_pack("{so so so}", "name", json_text(matter), "value",
                                            json_text(a), "against", json_text(b)));
        }
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < table_count(&sides[side].matters); i++)
            free(((struct text_list *)table_value(&sides[side].matters, i))->items);
        table_free(&sides[side].matters);
    }
    return differences;
}

/* Sizes are rounded down to suit the number of ranks, so they may differ a little. */
static const struct bandwidth *counterpart(const struct table *index, const struct bandwidth *row)
{
    const struct bandwidth *const *found =
        table_find(index, KEY(row->op, row->bytes, row->members));
    found = found ?: table_find(index, KEY(row->op, row->bytes));
    found = found ?: table_find(index, KEY(row->op, -llround(log2((double)row->bytes) * 16)));
    return found ? *found : NULL;
}

static json_t *rows_of(const struct bandwidths *ours, const struct bandwidths *theirs)
{
    struct table index = TABLE_OF(const struct bandwidth *);
    for (const struct bandwidth *row = theirs->items; row && row < theirs->items + theirs->count;
         row++) {
        *(const struct bandwidth **)table_get(&index, KEY(row->op, row->bytes, row->members),
                                              NULL) = row;
        *(const struct bandwidth **)table_get(&index, KEY(row->op, row->bytes), NULL) = row;
        *(const struct bandwidth **)table_get(
            &index, KEY(row->op, -llround(log2((double)row->bytes) * 16)), NULL) = row;
    }
    json_t *rows = json_array();
    for (const struct bandwidth *row = ours->items; row && row < ours->items + ours->count; row++) {
        const struct bandwidth *other = counterpart(&index, row);
        if (other)
            json_array_append_new(
                rows,
                json_pack("{ss sI sf sf sf sf sf}", "op", trace_op_name(row->op), "bytes",
                          (json_int_t)row->bytes, "time_us", row->time_ns / 1000, "against_us",
                          other->time_ns / 1000, "ratio", row->time_ns / other->time_ns, "busbw",
                          row->bus_gbps, "against_busbw", other->bus_gbps));
    }
    table_free(&index);
    return rows;
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "not shown";
}

static const char *verdict_on(struct diagnosis *diagnosis, const json_t *rows)
{
    const json_t *smallest = json_array_get(rows, 0), *largest = smallest, *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        smallest = number(row, "bytes") < number(smallest, "bytes") ? row : smallest;
        largest = number(row, "bytes") > number(largest, "bytes") ? row : largest;
    }
    double small = number(smallest, "ratio"), large = number(largest, "ratio");
    const char *at_largest =
        say(diagnosis, "%.2f times as long at %s", large, size_text(number(largest, "bytes")).text);
    if (smallest == largest)
        return say(diagnosis, "This run takes %s.", at_largest);
    bool slower = large > 1 + ALIKE, later = small > 1 + ALIKE;
    return say(diagnosis, "This run takes %s, and %.2f times at %s: %s.", at_largest, small,
               size_text(number(smallest, "bytes")).text,
               slower && later ? "it is slower throughout, so look at the network that it used"
               : slower        ? "it lacks bandwidth, so look at its NICs, GPUDirect and channels"
               : later ? "it has more latency, so look at its ranks, protocol and CPU binding"
                       : "it is no slower at either end");
}

json_t *comparison_of(struct diagnosis *ours, struct diagnosis *theirs, struct error *error)
{
    struct bandwidths a = bandwidths_of(ours), b = bandwidths_of(theirs);
    json_t *rows = rows_of(&a, &b), *comparison = NULL;
    if (json_array_size(rows))
        comparison = json_pack("{sO so ss sI}", "operations", rows, "differences",
                               differences_between(ours, theirs), "text", verdict_on(ours, rows),
                               "unpaired", (json_int_t)(a.count - json_array_size(rows)));
    else if (!a.count || !b.count)
        error_set(error, "--against compares measured times, and %s has none",
                  a.count ? "its run" : "the first run");
    else
        error_set(error,
                  "the two runs timed no operation at the same size: one has %s, and the other %s",
                  trace_op_name(a.items[0].op), trace_op_name(b.items[0].op));
    json_decref(rows);
    free(a.items);
    free(b.items);
    return comparison;
}

void comparison_print(FILE *out, const json_t *comparison, const char *our_title,
                      const char *their_title)
{
    const json_t *row, *differences = json_object_get(comparison, "differences");
    size_t i;
    fprintf(out, "\nA: %s\nB: %s\n%s\n\n%-17s %9s %11s %11s %7s %10s %10s\n", our_title,
            their_title, text(comparison, "text"), "operation", "size", "A time", "B time", "A / B",
            "A bus GB/s", "B bus GB/s");
    json_array_foreach (json_object_get(comparison, "operations"), i, row)
        fprintf(out, "  %-15s %9s %11s %11s %7.2f %10.2f %10.2f\n", text(row, "op"),
                size_text(number(row, "bytes")).text,
                duration_text(1000 * number(row, "time_us")).text,
                duration_text(1000 * number(row, "against_us")).text, number(row, "ratio"),
                number(row, "busbw"), number(row, "against_busbw"));
    if (number(comparison, "unpaired") > 0)
        fprintf(out, "  B lacks %.0f more of A's sizes.\n", number(comparison, "unpaired"));
    if (!json_array_size(differences))
        fputs("\nThey show no difference in versions, settings or transports. A log under "
              "NCCL_DEBUG=INFO shows the most.\n",
              out);
    else
        fprintf(out, "\n%-30s %-24s %s\n", "difference", "A", "B");
    json_array_foreach (differences, i, row)
        fprintf(out, "  %-28s %-24s %s\n", text(row, "name"), text(row, "value"),
                text(row, "against"));
}
