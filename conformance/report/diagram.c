#include "conformance/report/diagram.h"

#include "common/html.h"
#include "common/units.h"
#include "conformance/report/words.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MOST_ROWS = 56,
    ROW_HEIGHT = 19,
    TOP = 52,
    TIME_WIDTH = 96,
    TEXT_WIDTH = 420, /* beside a lifeline */
    LANE_WIDTH = 420, /* between two lifelines */
    RAIL_COLOURS = 4
};

/* Rows are evenly spaced, in the order of time: a step, or one end of a wire message. */
struct diagram_row {
    uint64_t time_ns;
    size_t order;
    const struct story_step *step;
    const struct world_event *message;
    bool arrival;
};

static int by_time(const void *left, const void *right)
{
    const struct diagram_row *one = left, *other = right;
    if (one->time_ns != other->time_ns)
        return one->time_ns < other->time_ns ? -1 : 1;
    return one->order < other->order ? -1 : 1;
}

static size_t collect(const struct story *story, struct diagram_row rows[])
{
    size_t count = 0, told = story->steps_told;
    for (size_t i = told - MIN(told, STORY_STEPS); i < told; i++, count++) {
        const struct story_step *step = &story->steps[i % STORY_STEPS];
        rows[count] = (struct diagram_row){step->time_ns, count, .step = step};
    }
    for (size_t i = 0; i < 2 * story->message_count; i++, count++) {
        const struct world_event *message = &story->messages[i / 2];
        rows[count] = (struct diagram_row){i % 2 ? message->end_ns : message->start_ns, count,
                                           .message = message, .arrival = i % 2};
    }
    qsort(rows, count, sizeof *rows, by_time);
    return count;
}

static int x_of(int rank)
{
    return TIME_WIDTH + TEXT_WIDTH + rank * LANE_WIDTH;
}

static int y_of(size_t row)
{
    return TOP + (int)row * ROW_HEIGHT;
}

static void print_label(FILE *out, const char *kind, int rank, int y, const char *text)
{
    fprintf(out, "<circle class=\"%s\" cx=\"%d\" cy=\"%d\" r=\"3.5\"/>", kind, x_of(rank), y);
    fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\" text-anchor=\"%s\">", kind,
            x_of(rank) + (rank ? 9 : -9), y + 4, rank ? "start" : "end");
    html_print(out, "%s", text);
    fputs("</text>\n", out);
}

static void print_message(FILE *out, const struct diagram_row rows[], size_t arrival)
{
    const struct world_event *message = rows[arrival].message;
    size_t departure = arrival;
    while (departure > 0 && rows[--departure].message != message)
        continue;
    int from = x_of(message->rank), to = x_of(message->peer), y = y_of(departure);
    int way = to < from ? -1 : 1, colour = abs(message->rail) % RAIL_COLOURS;
    bool cut = rows[departure].message != message || rows[departure].arrival;
    fprintf(out, "<path class=\"wire rail%d\" marker-end=\"url(#tip)\" d=\"M%d %d Q%d %d %d %d\"/>",
            colour, from, cut ? y - ROW_HEIGHT / 2 : y, (from + to) / 2 + (from == to) * 60,
            (y + y_of(arrival)) / 2, to - 2 * way, y_of(arrival));
    /* The arrival's row is the message's own, so labels never collide. */
    fprintf(out, "<text class=\"rail%d\" x=\"%d\" y=\"%d\" text-anchor=\"%s\">", colour,
            to + (message->peer ? 9 : -9), y_of(arrival) + 4, message->peer ? "start" : "end");
    html_print(out, "%.*s %s, rail %d", (int)sizeof message->what, message->what,
               size_text(message->bytes).text, message->rail);
    fputs("</text>\n", out);
}

static void print_frame(FILE *out, int ranks, size_t count)
{
    int width = x_of(ranks - 1) + TEXT_WIDTH, height = y_of(count) + ROW_HEIGHT;
    fprintf(out,
            "<svg role=\"img\" aria-label=\"The run's last steps\" viewBox=\"0 0 %d %d\" "
            "style=\"min-width:%dpx;max-width:%dpx\">\n"
            "<marker id=\"tip\" viewBox=\"0 0 8 8\" refX=\"7\" refY=\"4\" markerWidth=\"7\" "
            "markerHeight=\"7\" orient=\"auto\"><path d=\"M0 0L8 4L0 8z\"/></marker>\n",
            width, height, width * 3 / 4, width);
    for (int rank = 0; rank < ranks; rank++)
        fprintf(out,
                "<text class=\"rank\" x=\"%d\" y=\"20\" text-anchor=\"middle\">rank %d</text>"
                "<path class=\"life\" d=\"M%d 28V%d\"/>\n",
                x_of(rank), rank, x_of(rank), height);
}

void diagram_print(FILE *out, const struct story *story, const char *ending)
{
    struct diagram_row all[STORY_STEPS + 2 * STORY_MESSAGES];
    size_t total = collect(story, all), count = MIN(total, MOST_ROWS);
    const struct diagram_row *rows = all + total - count;
    print_frame(out, story->ranks, count);
    if (count < total || story->steps_told > STORY_STEPS)
        fputs("<text class=\"time\" x=\"4\" y=\"30\">earlier steps left out</text>\n", out);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].step || rows[i].arrival)
            fprintf(out,
                    "<text class=\"time\" x=\"%d\" y=\"%d\" text-anchor=\"end\">%.1f us</text>",
                    TIME_WIDTH - 4, y_of(i) + 4, (double)rows[i].time_ns / 1e3);
        if (rows[i].step)
            print_label(out, "step", rows[i].step->rank, y_of(i), rows[i].step->text);
        else if (rows[i].arrival)
            print_message(out, rows, i);
    }
    print_label(out, "ending", MAX(story->failed_rank, 0), y_of(count), ending);
    fputs("</svg>\n", out);
}
