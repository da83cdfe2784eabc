#include "bench/report.h"

#include "common/html.h"
#include "common/terminal.h"
#include "common/units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

const char *bench_unit_name(enum bench_unit unit)
{
    static const char *const names[] = {
        [BENCH_MICROSECONDS] = "us",
        [BENCH_PER_SECOND] = "messages/s",
        [BENCH_GIGABYTES_PER_SECOND] = "GB/s",
        [BENCH_BYTES] = "bytes",
        [BENCH_COUNT] = "count",
        [BENCH_FRACTION] = "fraction",
    };
    return names[unit];
}

static struct unit_text value_text(enum bench_unit unit, double value)
{
    struct unit_text result;
    if (unit == BENCH_MICROSECONDS)
        return duration_text(value * MICROSECOND);
    if (unit == BENCH_BYTES)
        return size_text(value > 0 ? (uint64_t)value : 0);
    if (unit == BENCH_PER_SECOND)
        snprintf(result.text, sizeof result.text, value < 1e6 ? "%.3g k/s" : "%.3g M/s",
                 value / (value < 1e6 ? 1e3 : 1e6));
    else if (unit == BENCH_GIGABYTES_PER_SECOND)
        snprintf(result.text, sizeof result.text, "%.3g GB/s", value);
    else if (unit == BENCH_FRACTION)
        snprintf(result.text, sizeof result.text, "%.1f%%", 100 * value);
    else
        snprintf(result.text, sizeof result.text, value < 100 ? "%.2f" : "%.0f", value);
    return result;
}

static struct error conditions(const struct bench_sheet *sheet)
{
    const struct bench_options *options = &sheet->options;
    struct error line;
    if (options->world.on == WORLD_SIM)
        error_set(&line, "Simulated (%s): times are the model's, and work on the CPU takes none",
                  sheet->fabric);
    else
        error_set(&line, "Live, a process on %s and one on %s, host memory",
                  world_host_of(options->world.on, 2, 0), world_host_of(options->world.on, 2, 1));
    for (int i = 0; i < sheet->subject_count; i++)
        if (*sheet->subjects[i].plugin.libfabric && !strstr(line.text, "libfabric"))
            error_set(&line, "%s, %s", line.text, sheet->subjects[i].plugin.libfabric);
    if (options->rounds > 1)
        error_set(&line, "%s; medians of %" PRIu64 " interleaved rounds", line.text,
                  options->rounds);
    return line;
}

static void print_metric(FILE *out, const struct bench_sheet *sheet, int metric, int name_width)
{
    enum bench_unit unit = sheet->metrics[metric].unit;
    fprintf(out, "\n%s%s%s\n", colour(out, COLOUR_BOLD), sheet->metrics[metric].title,
            colour(out, COLOUR_OFF));
    for (int subject = 0; subject < sheet->subject_count; subject++) {
        struct bench_summary summary = bench_summarise(sheet, metric, subject);
        if (summary.count == 0)
            continue;
        char range[80] = "";
        if (summary.count > 1)
            snprintf(range, sizeof range, "(%s to %s)", value_text(unit, summary.least).text,
                     value_text(unit, summary.most).text);
        fprintf(out, "  %-*s %11s", name_width, sheet->subjects[subject].name,
                value_text(unit, summary.median).text);
        if (isfinite(summary.ratio))
            fprintf(out, "  %-*s %s/this %.*f", sheet->options.rounds > 1 ? 26 : 0, range,
                    sheet->subjects[summary.baseline].name, summary.ratio < 0.1 ? 4 : 2,
                    summary.ratio);
        else if (*range)
            fprintf(out, "  %s", range);
        fputc('\n', out);
    }
}

void bench_print_table(FILE *out, const struct bench_sheet *sheet)
{
    int name_width = 0;
    for (int subject = 0; subject < sheet->subject_count; subject++)
        name_width = MAX(name_width, (int)strlen(sheet->subjects[subject].name));
    if (sheet->metric_count > 0)
        fprintf(out, "%s.\n", conditions(sheet).text);
    for (int metric = 0; metric < sheet->metric_count; metric++)
        print_metric(out, sheet, metric, name_width);
}

static void print_html(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    html_write(out, text);
    fputs(after, out);
}

/* A bar to the median, and a dot for each round. */
static void plot_metric(FILE *out, const struct bench_sheet *sheet, int metric)
{
    double most = 0;
    for (int subject = 0; subject < sheet->subject_count; subject++)
        most = fmax(most, bench_summarise(sheet, metric, subject).most);
    double percent = most > 0 ? 99 / most : 0;

    print_html(out, "<h2>", sheet->metrics[metric].title, "</h2>\n<table>\n");
    for (int subject = 0; subject < sheet->subject_count; subject++) {
        struct bench_summary summary = bench_summarise(sheet, metric, subject);
        if (summary.count == 0)
            continue;
        print_html(out, "<tr><th>", sheet->subjects[subject].name, "<td class=plot><svg>");
        fprintf(out, "<rect class=%s width=\"%.2f%%\" height=\"20\"/>", subject ? "peer" : "first",
                fmax(summary.median, 0) * percent);
        for (uint64_t round = 0; round < sheet->options.rounds; round++) {
            double sample = sheet->rows[metric][subject].samples[round];
            if (isfinite(sample))
                fprintf(out, "<circle cx=\"%.2f%%\" cy=\"10\" r=\"2.5\"/>", sample * percent);
        }
        fprintf(out, "</svg><td class=value>%s\n",
                value_text(sheet->metrics[metric].unit, summary.median).text);
    }
    fputs("</table>\n", out);
}

void bench_print_page(FILE *out, const struct bench_sheet *sheet)
{
    fputs("<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
          "<meta name=viewport content=\"width=device-width\"><title>Railyard benchmark</title>\n"
          "<style>\n"
          "body { font: 15px system-ui, sans-serif; max-width: 60em; margin: 2em auto; "
          "padding: 0 1em }\n"
          "h2 { font-size: 1em; margin: 1.6em 0 .3em } table { width: 100% }\n"
          "th { font-weight: normal; text-align: left; width: 30%; overflow-wrap: anywhere }\n"
          ".value { text-align: right; width: 7em; font-variant-numeric: tabular-nums }\n"
          "svg { width: 100%; height: 20px; display: block; overflow: visible }\n"
          ".first { fill: #5b9bd5 } .peer { fill: #c3c8cf } circle { opacity: .6 }\n"
          "</style>\n<h1>Railyard benchmark</h1>\n",
          out);
    print_html(out, "<p>", conditions(sheet).text, ". Bars are medians, and dots are rounds.\n");
    for (int metric = 0; metric < sheet->metric_count; metric++)
        plot_metric(out, sheet, metric);
    for (int i = 0; i < sheet->problem_count; i++) {
        print_html(out, "<p>Not measured in full: ", sheet->problems[i].subject->name, ": ");
        print_html(out, "", sheet->problems[i].outcome.observed, "\n");
    }
}
