/* The file is in Chrome's trace event format. */
#include "traces/format/timeline.h"

#include "common/output.h"
#include "traces/text/json.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LANES = 256
};

/* Perfetto drops slices that overlap on one thread without nesting, so each lane is a thread. */
struct timeline_thread {
    int64_t thread, busy_until;
};

struct track {
    VECTOR(struct timeline_thread) lanes;
};

struct timeline {
    FILE *output;
    struct table quoted; /* of char *, by text */
    struct table tracks; /* by rank and quoted name */
    struct table hosts;  /* of const char *, by rank */
    VECTOR(int64_t) ranks;
    int64_t threads;
    const char *separator;
};

struct timeline *timeline_open(const char *path, struct error *error)
{
    FILE *output = output_open(path, error);
    if (!output)
        return NULL;
    struct timeline *timeline = must_have(malloc(sizeof *timeline));
    *timeline = (struct timeline){output, TABLE_OF(char *), TABLE_OF(struct track),
                                  TABLE_OF(const char *), .separator = "\n"};
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", output);
    return timeline;
}

static const char *quote(struct timeline *timeline, const char *text)
{
    char **quoted = table_get(&timeline->quoted, text, strlen(text), NULL);
    return *quoted ? *quoted : (*quoted = json_quoted(text));
}

/* Process 0 would be taken for the kernel's idle task. */
static void begin_event(struct timeline *timeline, char phase, const char *name, int64_t rank,
                        int64_t thread)
{
    fprintf(timeline->output, "%s{\"ph\":\"%c\",\"name\":%s,\"pid\":%lld,\"tid\":%lld",
            timeline->separator, phase, quote(timeline, name), (long long)rank + 1,
            (long long)thread);
    timeline->separator = ",\n";
}

static void add_title(struct timeline *timeline, const char *kind, int64_t rank, int64_t thread,
                      const char *title)
{
    begin_event(timeline, 'M', kind, rank, thread);
    fprintf(timeline->output, ",\"args\":{\"name\":%s}}", quote(timeline, title));
}

static const char **host_of(struct timeline *timeline, int64_t rank)
{
    bool added;
    const char **host = table_get(&timeline->hosts, KEY(rank), &added);
    if (added)
        *vector_push(&timeline->ranks) = rank;
    return host;
}

void timeline_name_rank(struct timeline *timeline, int64_t rank, const char *host)
{
    *host_of(timeline, rank) = host ? table_intern(&timeline->quoted, host, strlen(host)) : NULL;
}

static struct timeline_thread *lane_for(struct timeline *timeline, const struct timeline_span *span)
{
    int64_t name = (intptr_t)quote(timeline, span->track);
    struct track *track = table_get(&timeline->tracks, KEY(span->rank, name), NULL);
    for (size_t i = 0; i < track->lanes.count; i++)
        if (track->lanes.items[i].busy_until <= span->start_ns || span->duration_ns < 0 ||
            i == MAX_LANES - 1)
            return &track->lanes.items[i];
    struct timeline_thread *lane = vector_push(&track->lanes);
    lane->thread = (1 << 21) + timeline->threads++; /* above every process's number */
    host_of(timeline, span->rank);
    add_title(timeline, "thread_name", span->rank, lane->thread, span->track);
    return lane;
}

static void print_microseconds(FILE *output, const char *key, int64_t ns)
{
    fprintf(output, ",\"%s\":%lld.%03d", key, (long long)(ns / 1000), (int)(ns % 1000));
}

void timeline_add(struct timeline *timeline, const struct timeline_span *span)
{
    FILE *output = timeline->output;
    struct timeline_thread *lane = lane_for(timeline, span);
    begin_event(timeline, span->duration_ns < 0 ? 'i' : 'X', span->name, span->rank, lane->thread);
    print_microseconds(output, "ts", span->start_ns < 0 ? 0 : span->start_ns);
    if (span->duration_ns >= 0) {
        print_microseconds(output, "dur", span->duration_ns);
        lane->busy_until = span->start_ns + span->duration_ns;
    }
    fputs(",\"args\":{", output);
    if (span->bytes >= 0)
        fprintf(output, "\"bytes\":%lld%s", (long long)span->bytes, span->peer >= 0 ? "," : "");
    if (span->peer >= 0)
        fprintf(output, "\"peer\":%lld", (long long)span->peer);
    fputs("}}", output);
}

bool timeline_commit(struct timeline *timeline, struct error *error)
{
    for (size_t i = 0; i < timeline->ranks.count; i++) {
        long long rank = timeline->ranks.items[i];
        const char *host = *host_of(timeline, rank);
        char title[320];
        snprintf(title, sizeof title, "rank %lld%s%s", rank, host ? " on " : "", host ? host : "");
        add_title(timeline, "process_name", rank, 0, title);
        begin_event(timeline, 'M', "process_sort_index", rank, 0);
        fprintf(timeline->output, ",\"args\":{\"sort_index\":%lld}}", rank);
    }
    fputs("\n]}\n", timeline->output);
    bool done = output_commit(timeline->output, error);
    timeline->output = NULL;
    timeline_discard(timeline);
    return done;
}

void timeline_discard(struct timeline *timeline)
{
    if (!timeline)
        return;
    output_discard(timeline->output);
    for (size_t i = 0; i < table_count(&timeline->quoted); i++)
        free(*(char **)table_value(&timeline->quoted, i));
    for (size_t i = 0; i < table_count(&timeline->tracks); i++)
        free(((struct track *)table_value(&timeline->tracks, i))->lanes.items);
    table_free(&timeline->quoted);
    table_free(&timeline->tracks);
    table_free(&timeline->hosts);
    free(timeline->ranks.items);
    free(timeline);
}
