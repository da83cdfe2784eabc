/* The last steps that the ranks told with trial_narrate, kept where a crash cannot lose them. */
#ifndef RAILYARD_CONFORMANCE_STORY_H
#define RAILYARD_CONFORMANCE_STORY_H

#include "conformance/case.h"
#include "harness/world.h"

enum {
    STORY_STEPS = 64,
    STORY_MESSAGES = 16,
    STORY_CALLS = 100000
};

struct story_step {
    uint64_t time_ns;
    int rank;
    char text[116];
};

struct story {
    int ranks;
    int failed_rank; /* or -1 */
    _Atomic size_t steps_told;
    struct story_step steps[STORY_STEPS]; /* a ring */
    size_t message_count;
    struct world_event messages[STORY_MESSAGES]; /* the last on the simulated wire */
    bool excuses_errors;
    _Atomic uint32_t calls_made;
    struct trial_call calls[STORY_CALLS]; /* the first; each has its position plus 1 as its id */
};

/* Ranks started from now on narrate into the result. NULL when out of memory. */
struct story *story_begin(void);
void story_end(struct story *story, const struct world_outcome *outcome);
void story_free(struct story *story);

#endif
