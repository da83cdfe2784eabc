#include "traces/predict/predict.h"

#include "common/html.h"
#include "common/units.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEFT = 64,
    TOP = 56,
    WIDE = 460,
    HIGH = 280,
    WIDTH = LEFT + WIDE + 24,
    KEY_ROW = 16,
};

#define GREY "#d5d9de"

static const char *const inks[] = {"#1f5fbf", "#c2410c", "#15803d",
                                   "#7e22ce", "#a16207", "#0e7490"};

/* Whole powers: of two for bytes, and of ten for time. */
struct size_axes {
    double least_size, most_size, least_time, most_time;
};

static double across(const struct size_axes *scale, double bytes)
{
    return LEFT + WIDE * (log2(fmax(bytes, 1)) - scale->least_size) /
                      (scale->most_size - scale->least_size);
}

static double down(const struct size_axes *scale, double ns)
{
    return TOP +
           HIGH * (scale->most_time - log10(fmax(ns, 1))) / (scale->most_time - scale->least_time);
}

static struct size_axes scale_for(const struct prediction *prediction)
{
    struct size_axes scale = {64, 0, 20, 0};
    for (size_t i = 0; i < prediction->row_count; i++) {
        const struct predicted_row *row = &prediction->rows[i];
        double size = log2(fmax(row->bytes, 1));
        double measured_ns = row->measured.count ? row_measured_ns(row) : row->estimate.ns;
        double least = log10(fmax(fmin(row->range.low_ns, measured_ns), 1));
        double most = log10(fmax(fmax(row->range.high_ns, measured_ns), 1));
        scale = (struct size_axes){
            fmin(scale.least_size, floor(size)), fmax(scale.most_size, floor(size) + 1),
            fmin(scale.least_time, floor(least)), fmax(scale.most_time, floor(most) + 1)};
    }
    return scale;
}

static void draw_axes(FILE *out, const struct size_axes *scale)
{
    int stride = (int)ceil((scale->most_size - scale->least_size) / 8);
    for (int power = (int)scale->least_size; power <= scale->most_size; power += stride) {
        double x = across(scale, exp2(power));
        fprintf(out, "<path d='M%.1f %dv%d' stroke='" GREY "'/>\n", x, TOP, HIGH);
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", x, TOP + HIGH + 16,
                size_text((uint64_t)1 << power).text);
    }
    for (int power = (int)scale->least_time; power <= scale->most_time; power++) {
        double y = down(scale, pow(10, power));
        fprintf(out, "<path d='M%d %.1fh%d' stroke='" GREY "'/>\n", LEFT, y, WIDE);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n", LEFT - 6, y + 4,
                duration_text(pow(10, power)).text);
    }
}

static int by_series(const void *left, const void *right)
{
    const struct predicted_row *a = left, *b = right;
    if (a->op != b->op)
        return a->op < b->op ? -1 : 1;
    if (a->ranks != b->ranks)
        return a->ranks < b->ranks ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static void draw_series(FILE *out, const struct size_axes *scale, const struct predicted_row *rows,
                        size_t count, int number)
{
    const char *ink = inks[number % COUNT_OF(inks)];
    fprintf(out, "<polygon fill='%s' fill-opacity='0.15' stroke='%s' stroke-opacity='0.2' points='",
            ink, ink);
    for (size_t i = 0; i < 2 * count; i++) {
        const struct predicted_row *row = &rows[i < count ? i : 2 * count - 1 - i];
        fprintf(out, "%.1f,%.1f ", across(scale, row->bytes),
                down(scale, i < count ? row->range.high_ns : row->range.low_ns));
    }
    fprintf(out, "'/>\n<polyline fill='none' stroke='%s' points='", ink);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%.1f,%.1f ", across(scale, rows[i].bytes), down(scale, rows[i].estimate.ns));
    fputs("'/>\n", out);
    for (const struct predicted_row *row = rows; row < rows + count; row++) {
        double x = across(scale, row->bytes);
        fprintf(
            out,
            "<circle cx='%.1f' cy='%.1f' r='1.5' fill='%s'><title>%s: %s, by %s</title></circle>\n",
            x, down(scale, row->estimate.ns), ink, size_text(row->bytes).text,
            duration_text(row->estimate.ns).text, limit_name(row->limit));
        if (row->measured.count)
            fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3' fill='none' stroke='%s'/>\n", x,
                    down(scale, row_measured_ns(row)), ink);
    }
    fprintf(out, "<text x='%d' y='%d' fill='%s'>%s, %d ranks</text>\n", LEFT + 8,
            TOP + KEY_ROW * (number + 1), ink, trace_op_name(rows->op), rows->ranks);
}

void prediction_plot(FILE *out, const struct prediction *prediction, const char *title)
{
    size_t count = prediction->row_count;
    struct size_axes scale = scale_for(prediction);
    struct predicted_row *rows = store_zeroed(count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = prediction->rows[i];
    qsort(rows, count, sizeof *rows, by_series);
    fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
        "font-size='11'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
        "<text x='%d' y='20' font-size='14' text-anchor='middle'>",
        WIDTH, TOP + HIGH + 30, WIDTH / 2);
    html_write(out, title);
    fprintf(out,
            "</text>\n<text x='%d' y='40' text-anchor='middle'>Lines are predicted, with their "
            "range%s</text>\n",
            WIDTH / 2, isnan(prediction->median_error) ? "" : "; circles are measured");
    if (count)
        draw_axes(out, &scale);
    int series = 0;
    for (size_t first = 0, end = 1; first < count; end++)
        if (end == count || rows[end].op != rows[first].op ||
            rows[end].ranks != rows[first].ranks) {
            draw_series(out, &scale, rows + first, end - first, series++);
            first = end;
        }
    fputs("</svg>\n", out);
    free(rows);
}
