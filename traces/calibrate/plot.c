#include "traces/calibrate/calibrate.h"

#include "common/html.h"
#include "common/units.h"

#include <math.h>

enum {
    LEFT = 72,
    TOP = 56,
    SIDE = 300,
    WIDTH = LEFT + SIDE + 28,
    HEIGHT = TOP + SIDE + 52,
};

#define INK "#1f5fbf"
#define GREY "#d5d9de"

/* Both axes span the same whole decades. */
struct scale {
    int low, high;
};

static double across(struct scale scale, double ns)
{
    return LEFT + SIDE * (log10(fmax(ns, 1)) - scale.low) / (scale.high - scale.low);
}

static double down(struct scale scale, double ns)
{
    return TOP + SIDE - (across(scale, ns) - LEFT);
}

static struct scale scale_for(const struct calibration *calibration)
{
    double least = INFINITY, most = 1;
    for (size_t i = 0; i < calibration->point_count; i++) {
        const struct calibration_point *point = &calibration->points[i];
        least = fmin(least, fmax(fmin(point->measured_ns, point->estimate.ns), 1));
        most = fmax(most, fmax(point->measured_ns, point->estimate.ns));
    }
    return (struct scale){floor(log10(least)), floor(log10(most)) + 1};
}

static void draw_axes(FILE *out, struct scale scale)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    for (int decade = scale.low; decade <= scale.high; decade++) {
        double x = across(scale, pow(10, decade)), y = down(scale, pow(10, decade));
        int unit = (decade >= 3) + (decade >= 6) + (decade >= 9);
        double label = pow(10, decade - 3 * unit);
        fprintf(out, "<path d='M%.1f %dv%dM%d %.1fh%d' stroke='" GREY "'/>\n", x, TOP, SIDE, LEFT,
                y, SIDE);
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%g %s</text>\n", x,
                TOP + SIDE + 16, label, units[unit]);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%g %s</text>\n", LEFT - 6, y + 4,
                label, units[unit]);
    }
    fprintf(out, "<path d='M%d %dl%d %d' stroke='#666'/>\n", LEFT, TOP + SIDE, SIDE, -SIDE);
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>measured</text>\n", LEFT + SIDE / 2,
            HEIGHT - 14);
    fprintf(
        out,
        "<text transform='translate(16 %d) rotate(-90)' text-anchor='middle'>predicted</text>\n",
        TOP + SIDE / 2);
}

static void open_dot(FILE *out, double x, double y, bool held_out)
{
    fprintf(out, "<circle cx='%.1f' cy='%.1f' r='3.5' stroke='" INK "' fill='%s'>", x, y,
            held_out ? INK : "none");
}

static void draw_key(FILE *out, int x, bool held_out, double error)
{
    if (isnan(error))
        return;
    open_dot(out, x, 38, held_out);
    fprintf(out, "</circle><text x='%d' y='42'>%s: median error %.1f%%</text>\n", x + 9,
            held_out ? "held out" : "fitted", 100 * error);
}

void calibration_plot(FILE *out, const struct calibration *calibration, const char *title)
{
    struct scale scale = scale_for(calibration);
    fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
        "font-size='11'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
        "<text x='%d' y='20' font-size='14' text-anchor='middle'>",
        WIDTH, HEIGHT, WIDTH / 2);
    html_write(out, title);
    fputs("</text>\n", out);
    draw_key(out, 34, false, calibration->fitted_error);
    draw_key(out, 210, true, calibration->held_out_error);
    draw_axes(out, scale);
    for (size_t i = 0; i < calibration->point_count; i++) {
        const struct calibration_point *point = &calibration->points[i];
        open_dot(out, across(scale, point->measured_ns), down(scale, point->estimate.ns),
                 point->held_out);
        fprintf(out, "<title>%s: %+.1f%%</title></circle>\n", size_text(point->shape->bytes).text,
                100 * point_error(point));
    }
    fputs("</svg>\n", out);
}
