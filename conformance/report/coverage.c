/* Which of the plugin's lines the runs reached. */
#include "conformance/report/report.h"

#include <stdlib.h>
#include <string.h>

enum {
    SOURCES_SHOWN = 8,
    GAPS_SHOWN = 5
};

struct stretch {
    const struct reached_line *first;
    size_t count, missed;
};

/* The lines of the next source, or the next that were all missed. Start from zeroes. */
static bool next_stretch(const struct reached_line *lines, size_t count, bool of_gaps,
                         struct stretch *stretch)
{
    const struct reached_line *at = stretch->first ? stretch->first + stretch->count : lines;
    while (of_gaps && at < lines + count && at->reached)
        at++;
    *stretch = (struct stretch){at, 0, 0};
    for (; at < lines + count && strcmp(at->source, stretch->first->source) == 0 &&
           !(of_gaps && at->reached);
         at++, stretch->count++)
        stretch->missed += !at->reached;
    return stretch->count;
}

/* Those with the most missed lines first. Gives how many there are. */
static size_t worst_stretches(const struct reached_line *lines, size_t count, bool of_gaps,
                              struct stretch *worst, size_t most)
{
    size_t kept = 0;
    for (struct stretch each = {0}; next_stretch(lines, count, of_gaps, &each);) {
        if (!each.missed || (kept == most && worst[most - 1].missed >= each.missed))
            continue;
        size_t at = kept < most ? kept++ : most - 1;
        for (; at > 0 && worst[at - 1].missed < each.missed; at--)
            worst[at] = worst[at - 1];
        worst[at] = each;
    }
    return kept;
}

static size_t reached_count(const struct reach *reach)
{
    size_t reached = 0;
    for (size_t i = 0; i < reach->line_count; i++)
        reached += reach->lines[i].reached;
    return reached;
}

void report_reach(FILE *out, const struct scorecard *scorecard)
{
    const struct reach *reach = &scorecard->reach;
    if (scorecard->plan->options.explore_ns)
        fprintf(out, "The search kept %lu runs and made %lu more.\n", scorecard->kept_runs,
                scorecard->bred_runs);
    if (!reach->line_count) {
        fprintf(out, "Reached %lu call paths. Build with -g to see which lines were not.\n",
                reach->paths);
        return;
    }
    struct stretch sources[SOURCES_SHOWN], gaps[GAPS_SHOWN];
    size_t count = worst_stretches(reach->lines, reach->line_count, false, sources, SOURCES_SHOWN);
    fprintf(out, "Reached %zu of %zu lines.%s\n", reached_count(reach), reach->line_count,
            count ? " Never reached:" : "");
    for (const struct stretch *source = sources; source < sources + count; source++) {
        fprintf(out, "  %s: %zu of %zu, such as", basename(source->first->source), source->missed,
                source->count);
        size_t shown = worst_stretches(source->first, source->count, true, gaps, GAPS_SHOWN);
        for (const struct stretch *gap = gaps; gap < gaps + shown; gap++)
            fprintf(out, gap->count > 1 ? " %d-%d" : " %d", gap->first->number,
                    gap->first[gap->count - 1].number);
        fputc('\n', out);
    }
}

json_t *report_reach_json(const struct scorecard *scorecard)
{
    const struct reach *reach = &scorecard->reach;
    return json_pack("{sI sI sI sI sI}", "kept", (json_int_t)scorecard->kept_runs, "bred",
                     (json_int_t)scorecard->bred_runs, "paths", (json_int_t)reach->paths, "lines",
                     (json_int_t)reach->line_count, "lines_reached",
                     (json_int_t)reached_count(reach));
}

void report_lcov(FILE *out, const struct scorecard *scorecard)
{
    const struct reach *reach = &scorecard->reach;
    for (struct stretch source = {0};
         next_stretch(reach->lines, reach->line_count, false, &source);) {
        fprintf(out, "SF:%s\n", source.first->source);
        for (size_t i = 0; i < source.count; i++)
            fprintf(out, "DA:%d,%d\n", source.first[i].number, source.first[i].reached);
        fprintf(out, "LH:%zu\nLF:%zu\nend_of_record\n", source.count - source.missed, source.count);
    }
}
