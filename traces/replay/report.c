#include "traces/replay/report.h"

#include "common/quantile.h"
#include "common/units.h"
#include "traces/text/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Shapes that differ only in their ranks share a row. */
struct row {
    uint32_t shape;
    uint64_t count;
    double total_ns;
    struct measurement measured;
};

static int members_of(const struct job *job, const struct shape *shape)
{
    return shape->op == TRACE_SEND ? 2 : job->comms[shape->comm].size;
}

static size_t gather_rows(const struct plan *plan, const double *shape_ns, struct row *rows)
{
    const struct job *job = plan->job;
    struct table known = {0};
    size_t count = 0;
    for (size_t i = 0; i < job->shape_count; i++) {
        const struct shape *shape = &job->shapes[i];
        const struct schedule *schedule = &plan->schedules[i];
        int manner = shape->op << 16 | schedule->channels << 8 | schedule->algorithm << 4 |
                     schedule->protocol;
        uint32_t *number = index_at(&known, KEY(shape->bytes, members_of(job, shape), manner));
        if (*number == NO_INDEX)
            rows[ *number = count++].shape = i;
        struct row *row = &rows[*number];
        row->count += plan->repeats[i];
        row->total_ns += plan->repeats[i] * shape_ns[i];
        row->measured.total_ns += job->measured[i].total_ns;
        row->measured.count += job->measured[i].count;
    }
    table_free(&known);
    return count;
}

static json_t *describe_row(const struct plan *plan, const struct row *row)
{
    const struct shape *shape = &plan->job->shapes[row->shape];
    const struct schedule *schedule = &plan->schedules[row->shape];
    int members = members_of(plan->job, shape);
    double ns = row->total_ns / row->count, speed = ns > 0 ? shape->bytes / ns : 0;
    bool exchange = op_is_exchange(shape->op);
    json_t *item =
        json_pack("{s:s, s:I, s:i, s:I, s:s, s:s, s:o, s:f, s:f, s:f}", "op",
                  trace_op_name(shape->op), "bytes", (json_int_t)shape->bytes, "ranks", members,
                  "count", (json_int_t)row->count, "algorithm", schedule_algorithm_name(schedule),
                  "protocol", protocol_name(schedule->protocol), "channels",
                  exchange ? json_null() : json_integer(schedule->channels), "time_us", ns / 1000,
                  "algbw", speed, "busbw", speed * bus_factor(shape->op, members));
    if (row->measured.count) {
        double measured_ns = row->measured.total_ns / row->measured.count;
        json_object_set_new(item, "measured_us", json_real(measured_ns / 1000));
        json_object_set_new(item, "error", json_real(ns / measured_ns - 1));
    }
    return item;
}

static void add_operations(json_t *report, const struct plan *plan, const double *shape_ns)
{
    struct row *rows = store_zeroed(plan->job->shape_count, sizeof *rows);
    size_t count = gather_rows(plan, shape_ns, rows), error_count = 0;
    double *errors = store_zeroed(count, sizeof *errors);
    json_t *items = json_object_get(report, "operations");
    for (size_t i = 0; i < count; i++) {
        json_t *item = describe_row(plan, &rows[i]);
        json_array_append_new(items, item);
        if (rows[i].measured.count)
            errors[error_count++] = fabs(json_real_value(json_object_get(item, "error")));
    }
    if (error_count) {
        json_object_set_new(report, "median_error", json_real(median_of(errors, error_count)));
        json_object_set_new(report, "worst_error", json_real(errors[error_count - 1]));
    }
    free(errors);
    free(rows);
}

/* A warm-up's messages are counted and not timed, so a rail may be busy for longer than the run. */
static double span_of(const struct job *job, const struct replay_result *result)
{
    double span_ns = result->time_ns;
    for (int node = 0; node < job->node_count; node++)
        for (int rail = 0; rail < PLATFORM_MAX_NICS; rail++)
            span_ns = fmax(span_ns, (double)result->rails[node][rail].busy_ns);
    return span_ns;
}

/* Of some nodes together. Without a span, it does not say how busy they were. */
static json_t *describe_rails(const struct replay_result *result, int first, int nodes,
                              double span_ns)
{
    struct rail_use sums[PLATFORM_MAX_NICS] = {0};
    double total = 0;
    for (int node = first; node < first + nodes; node++)
        for (int i = 0; i < PLATFORM_MAX_NICS; i++) {
            const struct rail_use *use = &result->rails[node][i];
            sums[i] =
                (struct rail_use){sums[i].bytes + use->bytes, sums[i].messages + use->messages,
                                  sums[i].busy_ns + use->busy_ns};
            total += use->bytes;
        }
    json_t *rails = json_array();
    for (int i = 0; i < PLATFORM_MAX_NICS; i++) {
        if (!sums[i].messages)
            continue;
        json_t *rail = json_pack(
            "{s:i, s:I, s:I, s:f}", "rail", i, "bytes", (json_int_t)sums[i].bytes, "messages",
            (json_int_t)sums[i].messages, "share", total > 0 ? sums[i].bytes / total : 0);
        if (span_ns > 0)
            json_object_set_new(rail, "busy", json_real(sums[i].busy_ns / span_ns / nodes));
        json_array_append_new(rails, rail);
    }
    return rails;
}

static json_t *describe_hosts(const struct job *job, const struct replay_result *result,
                              double span_ns)
{
    json_t *hosts = json_array();
    /* Nodes are numbered in the order of their first ranks. */
    for (int i = 0; i < job->rank_count; i++) {
        const struct job_rank *rank = &job->ranks[i];
        if (!rank->local)
            json_array_append_new(hosts, json_pack("{s:i, s:o, s:o}", "node", rank->node, "host",
                                                   json_text(rank->host), "rails",
                                                   describe_rails(result, rank->node, 1, span_ns)));
    }
    return hosts;
}

static void add_note(json_t *notes, uint64_t count, const char *text)
{
    if (count)
        json_array_append_new(notes, json_sprintf("%s: %" PRIu64, text, count));
}

static json_t *describe_caveats(const struct job *job, const struct replay_result *result)
{
    json_t *notes = json_array();
    add_note(notes, job->completed,
             "parts of operations that the trace lacks, played all the same");
    add_note(notes, job->unfinished, "unfinished in the trace, played to the end");
    add_note(notes, job->overlapped, "started early, as on another stream, to avoid a deadlock");
    add_note(notes, job->as_ring, "operations of another algorithm, played as rings");
    add_note(notes, job->unsized, "operations left out for want of a kind, size or peer");
    add_note(notes, job->unmatched, "calls left out, since the trace lacks their other half");
    add_note(notes, result->warm_up_messages, "messages that were sent to warm up, and not timed");
    add_note(notes, result->window_checks,
             "pauses, which the time includes, to check puts before later ones overwrote them");
    if (job->nodes_guessed)
        json_array_append_new(notes, json_string(JOB_GUESSED_NODES));
    if (result->shared_source)
        json_array_append_new(notes, json_string("the run is long, so sends of over 64 KiB read a "
                                                 "constant buffer and not a slot"));
    if (job->node_count == 1 && job->level == JOB_COLLECTIVES && job->rank_count > 1)
        json_array_append_new(notes, json_string("all ranks share one node, so nothing used the "
                                                 "plugin; --ranks-per-node 1 parts them"));
    return notes;
}

json_t *report_build(const struct job *job, const struct plan *plan,
                     const struct replay_options *options, const struct replay_result *result)
{
    bool simulated = options->world.on == WORLD_SIM;
    double span_ns = simulated ? span_of(job, result) : 0;
    json_t *report = json_pack(
        "{s:i, s:s, s:s, s:s, s:s, s:i, s:i, s:i, s:f, s:I, s:I, s:[], s:o, s:o}", "version",
        REPORT_VERSION, "status", world_verdict_name(result->outcome.verdict), "on",
        simulated ? "sim" : "live", "level", plan ? "collectives" : "calls", "memory",
        options->on_gpu ? "gpu" : "host", "ranks", job->rank_count, "nodes", job->node_count,
        "iterations", options->iterations, "time_us", result->time_ns / 1000, "messages",
        (json_int_t)result->messages, "bytes", (json_int_t)result->bytes, "operations", "rails",
        describe_rails(result, 0, job->node_count, span_ns), "notes",
        describe_caveats(job, result));
    json_object_set_new(report, "rails_by_host", describe_hosts(job, result, span_ns));
    if (simulated) {
        json_object_set_new(report, "platform", json_string(options->platform->name));
        json_object_set_new(report, "seed", json_sprintf("%" PRIu64, options->world.seed));
        json_object_set_new(report, "digest", json_sprintf("%016" PRIx64, result->outcome.digest));
        json_object_set_new(
            report, "lookahead_us",
            json_real((double)world_outcome_counter(&result->outcome, "lookahead_ns") / 1000));
    }
    if (plan && result->outcome.verdict == WORLD_PASSED)
        add_operations(report, plan, result->shape_ns);
    return report;
}

void report_place_on_hosts(json_t *report, json_t *hosts)
{
    json_int_t traced = json_integer_value(json_object_get(report, "nodes"));
    json_int_t real = (json_int_t)json_array_size(hosts);
    json_object_set_new(report, "hosts", hosts);
    json_object_set_new(report, "nodes", json_integer(real));
    json_object_set_new(report, "trace_nodes", json_integer(traced));
    if (traced != real)
        json_array_append_new(json_object_get(report, "notes"),
                              json_sprintf("the trace's %lld nodes were played on %lld host%s, so "
                                           "these are not that job's links",
                                           traced, real, real == 1 ? "" : "s"));
}
