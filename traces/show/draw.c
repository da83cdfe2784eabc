/* Puts a trace's collectives, calls and marks on a timeline. */
#include "traces/show/show.h"

#include "traces/format/timeline.h"

#include <stdlib.h>

enum {
    NOMINAL_NS = 1000 /* the width of a collective that has neither a time nor a duration */
};

struct drawing {
    const struct summary *summary;
    struct timeline *timeline;
    struct layout layout;
    int64_t *cursors; /* by rank: where its next collective goes, if that has no time */
};

static int64_t start_of(const struct drawing *drawing, const struct trace_event *event)
{
    return (event->start_ns < 0 ? event->time_ns : event->start_ns) - drawing->summary->first_ns;
}

static void draw_collective(struct drawing *drawing, const struct trace_event *event, int64_t rank)
{
    char name[48];
    bool unfinished = event->state == TRACE_SCHEDULED || event->state == TRACE_STARTED;
    snprintf(name, sizeof name, "%s%s", trace_op_name(event->op),
             unfinished ? " (unfinished)" : "");
    struct timeline_span span = {
        rank,         "collectives", name, drawing->cursors[rank], event->duration_ns,
        event->bytes, event->peer};
    if (event->time_ns >= 0) {
        span.start_ns = start_of(drawing, event);
        if (unfinished)
            span.duration_ns = drawing->summary->last_ns - event->time_ns;
    } else {
        span.duration_ns = span.duration_ns < 0 ? NOMINAL_NS : span.duration_ns;
        drawing->cursors[rank] = (span.start_ns + span.duration_ns) % TRACE_MAX_TIME;
    }
    timeline_add(drawing->timeline, &span);
}

static void draw_call(struct drawing *drawing, int64_t rank, const struct open_call *call,
                      const struct trace_event *done)
{
    const struct summary *summary = drawing->summary;
    char track[32] = "calls", name[48];
    /* Only marks tell a device's rails apart; without them, a device is the finest that we know. */
    if (call->on_connection)
        snprintf(track, sizeof track, "%s %d", summary->marks ? "device" : "rail",
                 call->rail < 0 ? 0 : call->rail);
    if (done && done->state == TRACE_FINISHED)
        snprintf(name, sizeof name, "%s", trace_op_name(call->op));
    else
        snprintf(name, sizeof name, "%s (%s)", trace_op_name(call->op),
                 done ? trace_state_name(done->state) : "unfinished");
    struct timeline_span span = {rank,
                                 track,
                                 name,
                                 call->time_ns - summary->first_ns,
                                 (done ? done->time_ns : summary->last_ns) - call->time_ns,
                                 done && done->bytes >= 0 ? done->bytes : call->bytes,
                                 call->peer};
    if (call->time_ns >= 0)
        timeline_add(drawing->timeline, &span);
}

static void draw_untimed_call(struct drawing *drawing, const struct trace_event *event,
                              const struct open_call *call)
{
    timeline_add(drawing->timeline,
                 &(struct timeline_span){event->rank, "calls", trace_op_name(call->op),
                                         drawing->cursors[event->rank], NOMINAL_NS, call->bytes,
                                         call->peer});
    drawing->cursors[event->rank] += NOMINAL_NS;
}

static void draw_mark(struct drawing *drawing, const struct trace_event *event)
{
    char track[32] = "marks";
    if (event->rail >= 0)
        snprintf(track, sizeof track, "rail %d", (int)event->rail);
    timeline_add(drawing->timeline,
                 &(struct timeline_span){event->rank, track, event->name, start_of(drawing, event),
                                         event->duration_ns, event->bytes, event->peer});
}

static void draw(struct drawing *drawing, const struct trace_event *event)
{
    struct open_call call;
    bool is_call = layout_add(&drawing->layout, event, &call);
    if (event->type == TRACE_COLLECTIVE && event->rank >= 0) {
        draw_collective(drawing, event, event->rank);
    } else if (event->type == TRACE_COLLECTIVE) {
        const struct layout_comm *comm = &drawing->layout.comms.items[event->comm];
        for (int64_t i = 0; i < comm->size; i++)
            draw_collective(drawing, event, layout_member(comm, i));
    } else if (event->type == TRACE_DONE && is_call) {
        draw_call(drawing, event->rank, &call, event);
    } else if (event->type == TRACE_CALL && event->time_ns < 0) {
        draw_untimed_call(drawing, event, &call);
    } else if (event->type == TRACE_MARK) {
        draw_mark(drawing, event);
    }
}

static bool draw_all(struct drawing *drawing, const char *path, struct error *error)
{
    struct trace_reader *reader = trace_reader_open(path, error);
    if (!reader)
        return false;
    struct trace_event event;
    bool same = trace_reader_header(reader)->ranks == drawing->layout.rank_count;
    int got = same ? 1 : -1 + error_set(error, "%s changed while it was being read", path);
    while (got > 0 && (got = trace_reader_next(reader, &event, error)) > 0)
        draw(drawing, &event);
    trace_reader_close(reader);
    for (int64_t i = 0; i < drawing->layout.rank_count; i++) {
        const struct layout_rank *rank = &drawing->layout.ranks[i];
        timeline_name_rank(drawing->timeline, i, rank->host);
        for (size_t j = 0; j < rank->calls.count; j++)
            if (!rank->calls.items[j].ended)
                draw_call(drawing, i, &rank->calls.items[j], NULL);
    }
    return got == 0;
}

static bool draw_summarised(const struct summary *summary, const char *path, const char *output,
                            struct error *error)
{
    struct drawing drawing = {.summary = summary, .timeline = timeline_open(output, error)};
    if (!drawing.timeline)
        return false;
    layout_init(&drawing.layout, summary->header.ranks);
    drawing.cursors = must_have(calloc(summary->header.ranks, sizeof *drawing.cursors));
    bool drawn = draw_all(&drawing, path, error);
    layout_free(&drawing.layout);
    free(drawing.cursors);
    if (!drawn)
        timeline_discard(drawing.timeline);
    return drawn && timeline_commit(drawing.timeline, error);
}

/* The first reading finds where the trace's time begins and ends. */
bool show_write_timeline(const char *trace, const char *output, struct error *error)
{
    struct trace_reader *reader = trace_reader_open(trace, error);
    if (!reader)
        return false;
    struct summary *summary = summary_create(trace_reader_header(reader));
    struct trace_event event;
    int got;
    while ((got = trace_reader_next(reader, &event, error)) > 0)
        summary_add(summary, &event);
    trace_reader_close(reader);
    bool drawn = got == 0 && draw_summarised(summary, trace, output, error);
    summary_destroy(summary);
    return drawn;
}
