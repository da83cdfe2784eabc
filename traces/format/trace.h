/* Reads and writes traces one event at a time, in constant memory. */
#ifndef RAILYARD_TRACES_FORMAT_TRACE_H
#define RAILYARD_TRACES_FORMAT_TRACE_H

#include "common/error.h"
#include "traces/format/event.h"

struct trace_header {
    int64_t ranks;
    /* record, native, lttng, nccl-tests, nccl-log, flight-recorder, profiler, generate, ... */
    const char *source;
    const char *note; /* for people; may be NULL */
};

struct input;
struct trace_reader;

/* Takes plain and gzipped files. NULL on failure. */
struct trace_reader *trace_reader_open(const char *path, struct error *error);
/* Takes over an open input, whatever the result. */
struct trace_reader *trace_reader_adopt(struct input *input, struct error *error);
const struct trace_header *trace_reader_header(const struct trace_reader *reader);

/* 1 with an event, whose texts and lists last until the next call; 0 at the end; -1 on bad input.
 * An event has its required fields, its ranks are below the header's, and its comm is declared. */
int trace_reader_next(struct trace_reader *reader, struct trace_event *event, struct error *error);
/* The line of the last event, for the caller's own errors. */
int64_t trace_reader_line(const struct trace_reader *reader);
void trace_reader_close(struct trace_reader *reader);

struct trace_writer;

/* Nothing appears at the path before trace_writer_commit. NULL on failure. */
struct trace_writer *trace_writer_open(const char *path, struct error *error);
/* Writes nothing, but hands each event on as a reader would give it. End it with discard. */
struct trace_writer *trace_writer_to(void (*take)(void *context, const struct trace_event *event),
                                     void *context);
/* A failure to write is kept for trace_writer_commit. */
void trace_writer_add(struct trace_writer *writer, const struct trace_event *event);
/* Puts the header first and the file in place. Frees the writer, as trace_writer_discard does. */
bool trace_writer_commit(struct trace_writer *writer, const struct trace_header *header,
                         struct error *error);
void trace_writer_discard(struct trace_writer *writer);

#endif
