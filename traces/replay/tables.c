#include "traces/replay/report.h"

#include "common/quantile.h"
#include "common/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    RAILS_A_LINE = 4,
    HOSTS_SHOWN = 4
};

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "?";
}

static bool is_simulated(const json_t *report)
{
    return strcmp(text(report, "on"), "sim") == 0;
}

enum {
    HOSTS_NAMED = 8
};

static void print_title(FILE *out, const char *mark, const json_t *report)
{
    fprintf(out, "# %s%s, %.0f ranks on %.0f node%s, %s buffers, ", mark, text(report, "plugin"),
            number(report, "ranks"), number(report, "nodes"),
            number(report, "nodes") == 1 ? "" : "s", text(report, "memory"));
    if (is_simulated(report)) {
        fprintf(out, "simulated on %s", text(report, "platform"));
        if (json_object_get(report, "libfabric"))
            fprintf(out, ", %s, libfabric %s", text(report, "provider"), text(report, "libfabric"));
        fprintf(out, ", seed %s\n", text(report, "seed"));
        return;
    }
    const json_t *hosts = json_object_get(report, "hosts");
    fputs("live", out);
    for (size_t i = 0; i < json_array_size(hosts) && i <= HOSTS_NAMED; i++)
        fprintf(out, "%s %s", i ? "," : " on",
                i < HOSTS_NAMED ? json_string_value(json_array_get(hosts, i)) ?: "?" : "and more");
    fputc('\n', out);
}

static void print_operations(FILE *out, const json_t *report)
{
    const json_t *rows = json_object_get(report, "operations"), *row;
    bool measured = json_object_get(report, "median_error");
    size_t i;
    if (!json_array_size(rows))
        return;
    fprintf(out, "#\n# %-14s %12s %5s %6s %5s %6s %4s %11s %8s %8s%s\n", "operation", "size",
            "ranks", "count", "algo", "proto", "chan", "time", "algbw", "busbw",
            measured ? "    measured   error" : "");
    fprintf(out, "# %-14s %12s %30s %11s %8s %8s%s\n", "", "(B)", "", "(us)", "(GB/s)", "(GB/s)",
            measured ? "        (us)" : "");
    json_array_foreach (rows, i, row) {
        char channels[16] = "-";
        if (json_is_integer(json_object_get(row, "channels")))
            snprintf(channels, sizeof channels, "%.0f", number(row, "channels"));
        fprintf(out, "  %-14s %12.0f %5.0f %6.0f %5s %6s %4s %11.2f %8.2f %8.2f", text(row, "op"),
                number(row, "bytes"), number(row, "ranks"), number(row, "count"),
                text(row, "algorithm"), text(row, "protocol"), channels, number(row, "time_us"),
                number(row, "algbw"), number(row, "busbw"));
        if (json_object_get(row, "measured_us"))
            fprintf(out, " %11.2f %+6.1f%%", number(row, "measured_us"),
                    100 * number(row, "error"));
        fputc('\n', out);
    }
}

static void print_rail_lines(FILE *out, const json_t *rails)
{
    const json_t *rail;
    size_t i;
    json_array_foreach (rails, i, rail) {
        fprintf(out, "%s %3.0f: %9s %3.0f%%", i % RAILS_A_LINE ? "" : "#", number(rail, "rail"),
                size_text(number(rail, "bytes")).text, 100 * number(rail, "share"));
        if (json_object_get(rail, "busy"))
            fprintf(out, " %3.0f%%", 100 * number(rail, "busy"));
        if (i % RAILS_A_LINE == RAILS_A_LINE - 1 || i + 1 == json_array_size(rails))
            fputc('\n', out);
    }
}

/* How far a host's rails are from carrying equal shares, in equal times. */
static double imbalance_of(const json_t *host)
{
    const json_t *rails = json_object_get(host, "rails"), *rail;
    double imbalance = 0;
    size_t i;
    json_array_foreach (rails, i, rail)
        imbalance += fabs(number(rail, "share") - 1.0 / json_array_size(rails)) +
                     number(rail, "busy") / json_array_size(rails);
    return imbalance;
}

/* All of a few hosts, or else those that stand out most. */
static void print_hosts(FILE *out, const json_t *report)
{
    const json_t *hosts = json_object_get(report, "rails_by_host"), *host;
    size_t i, count = json_array_size(hosts), shown = 0;
    if (count < 2)
        return;
    double *imbalances = store_zeroed(count, sizeof *imbalances);
    json_array_foreach (hosts, i, host)
        imbalances[i] = imbalance_of(host);
    quantile_of(imbalances, count, 0);
    double least = imbalances[count > HOSTS_SHOWN ? count - HOSTS_SHOWN : 0];
    free(imbalances);
    json_array_foreach (hosts, i, host) {
        if (imbalance_of(host) < least || !json_array_size(json_object_get(host, "rails")) ||
            shown++ >= HOSTS_SHOWN)
            continue;
        fprintf(out, "# On node %.0f%s\n", number(host, "node"),
                count > HOSTS_SHOWN && shown == 1
                    ? " (the busiest and most uneven follow; --json has all)"
                    : "");
        print_rail_lines(out, json_object_get(host, "rails"));
    }
}

static void print_rails(FILE *out, const json_t *report)
{
    const json_t *rails = json_object_get(report, "rails");
    if (!json_array_size(rails))
        return;
    fputs(is_simulated(report)
              ? "#\n# Rail use (each NIC of a node, all nodes together): sent, share, time busy\n"
              : "#\n# Use of the plugin's devices (all ranks together): sent, share\n",
          out);
    print_rail_lines(out, rails);
    print_hosts(out, report);
}

static void report_print_notes(FILE *out, const json_t *report)
{
    const json_t *line;
    size_t i;
    json_array_foreach (json_object_get(report, "notes"), i, line)
        fprintf(out, "# Note: %s\n", json_string_value(line));
    const json_t *faults = json_object_get(report, "faults");
    if (faults && !json_array_size(faults))
        fputs("# Note: no fault struck before the run ended\n", out);
    json_array_foreach (faults, i, line)
        fprintf(out, "# Fault: %s\n", json_string_value(line));
    json_array_foreach (json_object_get(report, "warnings"), i, line)
        fprintf(out, "# Warning: %s\n", json_string_value(line));
}

static void print_totals(FILE *out, const json_t *report)
{
    const json_t *rows = json_object_get(report, "operations"), *row;
    double bandwidth = 0;
    size_t i;
    json_array_foreach (rows, i, row)
        bandwidth += number(row, "busbw") / json_array_size(rows);
    fprintf(out, "#\n# Sent               : %.0f messages, %s, every byte right\n",
            number(report, "messages"), size_text(number(report, "bytes")).text);
    fprintf(out, "# Time               : %s%s\n",
            duration_text(1000 * number(report, "time_us")).text,
            is_simulated(report) ? " (simulated)" : "");
    if (json_array_size(rows))
        fprintf(out, "# Avg bus bandwidth  : %.4g GB/s\n", bandwidth);
    if (json_object_get(report, "median_error"))
        fprintf(out, "# Error of the times : median %.1f%%, worst %.1f%%\n",
                100 * number(report, "median_error"), 100 * number(report, "worst_error"));
    if (is_simulated(report))
        fprintf(out, "# Digest             : %s\n", text(report, "digest"));
}

void report_print(FILE *out, const json_t *report)
{
    print_title(out, "", report);
    print_operations(out, report);
    print_rails(out, report);
    print_totals(out, report);
    report_print_notes(out, report);
}

static const json_t **slot_for(struct table *rows, const json_t *row)
{
    char key[128];
    snprintf(key, sizeof key, "%.0f %.0f %s", number(row, "bytes"), number(row, "ranks"),
             text(row, "op"));
    return table_get(rows, key, strlen(key), NULL);
}

/* Several rows may be alike, and two runs of one trace have those in the same places. */
static const json_t *counterpart(struct table *alike, const json_t *in_place, const json_t *wanted)
{
    const json_t **first = slot_for(alike, wanted);
    return in_place && slot_for(alike, in_place) == first ? in_place : *first;
}

static void print_times(FILE *out, const json_t *first, const json_t *second)
{
    double a = number(first, "time_us"), b = number(second, "time_us");
    fprintf(out, " %12.2f %12.2f %7.2f", a, b, a > 0 ? b / a : 0);
}

void report_print_comparison(FILE *out, const json_t *first, const json_t *second)
{
    const json_t *others = json_object_get(second, "operations"), *row;
    size_t i, unpaired = json_array_size(others);
    struct table alike = TABLE_OF(const json_t *);
    for (i = json_array_size(others); i-- > 0;)
        *slot_for(&alike, json_array_get(others, i)) = json_array_get(others, i);
    print_title(out, "A: ", first);
    print_title(out, "B: ", second);
    fprintf(out, "#\n# %-14s %12s %12s %12s %7s %9s %9s\n", "operation", "size", "A time", "B time",
            "B/A", "A busbw", "B busbw");
    fprintf(out, "# %-14s %12s %12s %12s %7s %9s %9s\n", "", "(B)", "(us)", "(us)", "", "(GB/s)",
            "(GB/s)");
    json_array_foreach (json_object_get(first, "operations"), i, row) {
        const json_t *other = counterpart(&alike, json_array_get(others, i), row);
        unpaired += other ? -(unpaired > 0) : 1;
        if (!other)
            continue;
        fprintf(out, "  %-14s %12.0f", text(row, "op"), number(row, "bytes"));
        print_times(out, row, other);
        fprintf(out, " %9.2f %9.2f\n", number(row, "busbw"), number(other, "busbw"));
    }
    table_free(&alike);
    fprintf(out, "  %-14s %12s", "whole trace", "");
    print_times(out, first, second);
    fprintf(
        out,
        "\n#\n# Sent: A %.0f messages, %.0f bytes; B %.0f messages, %.0f bytes; every byte right\n",
        number(first, "messages"), number(first, "bytes"), number(second, "messages"),
        number(second, "bytes"));
    if (unpaired)
        fprintf(out, "# Note: rows that only one of the runs has: %zu\n", unpaired);
    report_print_notes(out, second);
}
