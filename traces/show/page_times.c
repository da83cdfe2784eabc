/* The pictures of times: lateness by rank and step, and bandwidth by size. */
#include "traces/show/page.h"

#include "traces/show/bandwidth.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEFT = 96,
    RIGHT = 16,
    PLOT_WIDTH = PAGE_WIDTH - LEFT - RIGHT,
    MAX_BANDS = 128,
    PLOT_TOP = 24,
    PLOT_HEIGHT = 260,
    MAX_POINTS = 2000
};

/* Ranks that share a row of the picture. It shows the latest of them. */
struct band {
    int64_t first, last;
    double top, height;
};

static void draw_band(FILE *out, const struct diagnosis *diagnosis, const struct band *band,
                      double full_ns)
{
    const struct lateness *lateness = &diagnosis->lateness;
    int64_t windows = lateness->timings->windows;
    double width = (double)PLOT_WIDTH / (double)windows;
    for (int64_t window = 0; window < windows; window++) {
        int64_t latest = band->first;
        double most = 0;
        for (int64_t rank = band->first; rank <= band->last; rank++)
            if (lateness->excess_ns[rank] && lateness->excess_ns[rank][window] > most) {
                most = lateness->excess_ns[rank][window];
                latest = rank;
            }
        if (most < full_ns / 25)
            continue;
        fprintf(out,
                "<rect class=\"late\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" "
                "opacity=\"%.2f\">"
                "<title>rank %lld: %s</title></rect>\n",
                LEFT + (double)window * width, band->top, width - (width > 12),
                band->height - (band->height > 8), fmin(most / full_ns, 1), (long long)latest,
                duration_text(most).text);
    }
}

static int64_t culprit_in(const struct diagnosis *diagnosis, const struct band *band)
{
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        for (int64_t rank = band->first; rank <= band->last; rank++)
            if (diagnosis->findings.items[i]->kind == FINDING_STRAGGLER &&
                rank_list_has(&diagnosis->findings.items[i]->ranks, rank))
                return rank;
    return TRACE_NONE;
}

void page_draw_lateness(FILE *out, const struct diagnosis *diagnosis)
{
    const struct timings *timings = diagnosis->lateness.timings;
    /* A step or two show only jitter, unless somebody stands out. */
    if (!timings ||
        (timings->steps < timings->windows &&
         culprit_in(diagnosis, &(struct band){.last = timings->layout->rank_count - 1}) < 0))
        return;
    int64_t ranks = timings->layout->rank_count, each = (ranks - 1) / MAX_BANDS + 1,
            bands = (ranks - 1) / each + 1;
    double height = fmin(24, 512 / (double)bands), bottom = 8 + height * (double)bands;
    double full_ns = fmax(timings->window_ns / 8, 1), labelled = -20;
    const char *unit = timings->steps == timings->windows ? "step" : "part";
    fprintf(out,
            "<h2>Lateness by rank and %s</h2>\n<p class=\"faint\">How much longer than its peers "
            "each rank spent on its "
            "own work. Full red is %s or more%s.</p>\n<svg viewBox=\"0 0 %d %.0f\" role=\"img\">"
            "<rect class=\"track\" x=\"%d\" y=\"8\" width=\"%d\" height=\"%.1f\"/>\n",
            unit, duration_text(full_ns).text,
            each > 1 ? "; a row shows the latest of its ranks" : "", PAGE_WIDTH, bottom + 22, LEFT,
            PLOT_WIDTH, bottom - 8);
    char label[48];
    for (int64_t i = 0; i < bands; i++) {
        int64_t end = (i + 1) * each < ranks ? (i + 1) * each : ranks,
                near = i * each + (int64_t)(14 / height + 1) * each;
        struct band band = {i * each, end - 1, 8 + (double)i * height, height};
        int64_t culprit = culprit_in(diagnosis, &band);
        draw_band(out, diagnosis, &band, full_ns);
        bool crowds = height < 14 && culprit < 0 &&
                      culprit_in(diagnosis, &(struct band){band.first, .last = near}) >= 0;
        if (crowds || band.top - labelled < (culprit < 0 && height < 14 ? 32 : 14))
            continue;
        snprintf(label, sizeof label, "%srank %lld", culprit < 0 ? "" : "\u25b6 ",
                 (long long)(culprit < 0 ? band.first : culprit));
        page_label(out, LEFT - 6, band.top + height / 2 + 4, "end", label);
        labelled = band.top;
    }
    for (int64_t window = 0; window < timings->windows; window += (timings->windows - 1) / 16 + 1) {
        snprintf(label, sizeof label, "%s %lld", window ? "" : unit, (long long)window + 1);
        page_label(out, LEFT + ((double)window + 0.5) * PLOT_WIDTH / (double)timings->windows,
                   bottom + 15, "middle", label);
    }
    fputs("</svg>\n", out);
}

struct axes {
    double least, most; /* powers of two of the sizes */
    double top_gbps;
};

static double x_of(const struct axes *axes, double power)
{
    return LEFT + (power - axes->least) / (axes->most - axes->least) * (PLOT_WIDTH - 20);
}

static double y_of(const struct axes *axes, double gbps)
{
    return PLOT_TOP + PLOT_HEIGHT * (1 - gbps / axes->top_gbps);
}

static struct axes draw_axes(FILE *out, const struct bandwidths *runs)
{
    struct axes axes = {64, 0, 1e-6};
    for (int run = 0; run < 2; run++)
        for (size_t i = 0; i < runs[run].count; i++) {
            double power = log2((double)runs[run].items[i].bytes);
            axes = (struct axes){fmin(axes.least, floor(power)), fmax(axes.most, ceil(power)),
                                 fmax(axes.top_gbps, runs[run].items[i].bus_gbps)};
        }
    axes.most += axes.most == axes.least;
    double tick = pow(10, floor(log10(axes.top_gbps)));
    tick /= axes.top_gbps / tick < 2 ? 5 : axes.top_gbps / tick < 5 ? 2 : 1;
    int ticks = (int)ceil(axes.top_gbps / tick);
    axes.top_gbps = ticks * tick;
    char label[32];
    for (int i = 0; i <= ticks; i++) {
        fprintf(out, "<path class=\"rule\" d=\"M%d %.1fh%d\"/>", LEFT, y_of(&axes, i * tick),
                PLOT_WIDTH);
        snprintf(label, sizeof label, "%g%s", i * tick, i == ticks ? " GB/s" : "");
        page_label(out, LEFT - 6, y_of(&axes, i * tick) + 4, "end", label);
    }
    for (int power = (int)axes.least; power <= axes.most;
         power += (int)(axes.most - axes.least) / 12 + 1)
        page_label(out, x_of(&axes, power), PLOT_TOP + PLOT_HEIGHT + 16, "middle",
                   size_text(UINT64_C(1) << power).text);
    return axes;
}

static const char *colour_of_curve(size_t curve)
{
    static const char *const colours[] = {"#3574c4", "#d9730d", "#2a9461", "#a45bd0",
                                          "#c2456f", "#1899a8", "#8a7a1e"};
    return colours[curve % COUNT_OF(colours)];
}

static void draw_curve(FILE *out, const struct axes *axes, const struct bandwidth *rows,
                       size_t count, size_t curve)
{
    size_t step = count / MAX_POINTS + 1;
    fprintf(out,
            "<g fill=\"%s\"><polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" points=\"",
            colour_of_curve(curve), colour_of_curve(curve));
    for (size_t i = 0; i < count; i += step)
        fprintf(out, "%.1f,%.1f ", x_of(axes, log2((double)rows[i].bytes)),
                y_of(axes, rows[i].bus_gbps));
    fputs("\"/>\n", out);
    for (size_t i = 0; i < count; i += step)
        fprintf(out,
                "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>%s of %s: %s, %.3g "
                "GB/s</title></circle>\n",
                x_of(axes, log2((double)rows[i].bytes)), y_of(axes, rows[i].bus_gbps),
                trace_op_name(rows[i].op), size_text(rows[i].bytes).text,
                duration_text(rows[i].time_ns).text, rows[i].bus_gbps);
    fputs("</g>\n", out);
}

static size_t curve_length(const struct bandwidths *run, size_t first)
{
    size_t end = first;
    while (end < run->count && run->items[end].op == run->items[first].op &&
           run->items[end].members == run->items[first].members)
        end++;
    return end - first;
}

void page_draw_bandwidth(FILE *out, const struct diagnosis *diagnosis,
                         const struct diagnosis *other)
{
    struct bandwidths runs[] = {bandwidths_of(diagnosis),
                                other ? bandwidths_of(other) : (struct bandwidths){0}};
    if (runs[0].count) {
        fputs("<h2>Bus bandwidth by size</h2>\n<p class=\"faint\">", out);
        for (size_t run = 0, curve = 0; run < 2; run++)
            for (size_t i = 0; i < runs[run].count; i += curve_length(&runs[run], i))
                fprintf(out, "<i style=\"background:%s\"></i>&nbsp;%s, %lld ranks%s &emsp;",
                        colour_of_curve(curve++), trace_op_name(runs[run].items[i].op),
                        (long long)runs[run].items[i].members, run ? " (the other run)" : "");
        fprintf(out, "</p>\n<svg viewBox=\"0 0 %d %d\" role=\"img\">\n", PAGE_WIDTH,
                PLOT_TOP + PLOT_HEIGHT + 24);
        struct axes axes = draw_axes(out, runs);
        for (size_t run = 0, curve = 0; run < 2; run++)
            for (size_t i = 0; i < runs[run].count; i += curve_length(&runs[run], i))
                draw_curve(out, &axes, runs[run].items + i, curve_length(&runs[run], i), curve++);
        fputs("</svg>\n", out);
    }
    free(runs[0].items);
    free(runs[1].items);
}
