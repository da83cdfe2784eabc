/* What the input says beside its operations, kept until the ranks are settled. */
#ifndef RAILYARD_TRACES_IMPORT_FACTS_H
#define RAILYARD_TRACES_IMPORT_FACTS_H

#include "traces/format/fact.h"
#include "traces/import/roster.h"

struct facts {
    struct table kept, texts;
    int64_t counts[FACT_KINDS];
    int64_t ranks; /* the job has at least so many */
    bool overflowed;
};

void facts_init(struct facts *facts);
void facts_free(struct facts *facts);

/* A fact with nothing given. */
struct trace_event fact_of(enum fact_kind kind);
/* A lasting copy of the start of a text, up to any of the characters in `ends`. */
const char *facts_word(struct facts *facts, const char *text, const char *ends);
/* Copies it, with its texts. Of facts that differ only in `text`, the first is kept. */
void facts_add(struct facts *facts, const struct trace_event *fact);

bool facts_show_trouble(const struct facts *facts);
/* `log` is NULL, or a settled roster that gives the ranks of processes. */
void facts_write(const struct facts *facts, const struct roster *log, int64_t ranks,
                 struct trace_writer *writer);

#endif
