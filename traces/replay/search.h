/* Looks for a seed under which a replay fails, and for the least that still makes it fail. */
#ifndef RAILYARD_TRACES_REPLAY_SEARCH_H
#define RAILYARD_TRACES_REPLAY_SEARCH_H

#include "sim/faults/spec.h"
#include "traces/replay/replay.h"

struct replay_search {
    struct job *job; /* shrinking leaves some of its calls out */
    const struct plan *plan;
    struct replay_options options; /* afterwards, those of the failure */
    bool keeps_calls;              /* only faults are shrunk */
    uint64_t runs;

    char failure[320]; /* what tells it from another, or "" if none was found */
    enum world_verdict verdict;
    struct fault_list faults;
    char fault_text[FAULT_TEXT_MAX];
    const char *fault_words[2];
    bool shrunk; /* nothing more can be taken away */
};

/* Tries so many seeds from the options' own. Without faults in them, each gets `otherwise`.
 * False if a run could not be made. */
bool replay_search(struct replay_search *search, uint64_t seeds, const char *otherwise,
                   struct error *error);
/* Drops faults and a plugin's calls, for at most so much processor time. */
void replay_shrink(struct replay_search *search, uint64_t budget_ns);
size_t replay_calls_left(const struct job *job);
/* Copies the trace without the calls that are left out, and with this note. */
bool replay_save_calls(const struct job *job, const char *from, const char *to, const char *note,
                       struct error *error);

#endif
