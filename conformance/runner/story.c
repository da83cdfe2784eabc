#include "conformance/runner/story.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

static struct story *being_told;

struct story *story_begin(void)
{
    void *memory =
        mmap(NULL, sizeof *being_told, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    being_told = memory == MAP_FAILED ? NULL : memory;
    return being_told;
}

void trial_narrate(struct rank *rank, const struct trial *trial, const char *format, ...)
{
    if (!trial->narrate)
        return;
    struct story_step *step = &being_told->steps[being_told->steps_told++ % STORY_STEPS];
    step->time_ns = rank_now_ns(rank);
    step->rank = rank_index(rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step->text, sizeof step->text, format, arguments);
    va_end(arguments);
}

uint32_t trial_record(struct rank *rank, const struct trial *trial, struct trial_call call)
{
    if (!trial->narrate)
        return 0;
    call.rank = rank_index(rank);
    call.time_ns = rank_now_ns(rank);
    being_told->excuses_errors |= trial->may_fail;
    uint32_t id = ++being_told->calls_made;
    if (id <= STORY_CALLS)
        being_told->calls[id - 1] = call;
    return id;
}

void story_end(struct story *story, const struct world_outcome *outcome)
{
    being_told = NULL;
    story->ranks = outcome->ranks;
    story->failed_rank = outcome->rank;

    /* A hang ends in probes without number; what matters is the traffic around the last step. */
    size_t end = outcome->event_count;
    uint64_t last_step =
        story->steps_told ? story->steps[(story->steps_told - 1) % STORY_STEPS].time_ns : 0;
    while (end > STORY_MESSAGES / 4 &&
           outcome->events[end - STORY_MESSAGES / 4].start_ns > last_step)
        end--;
    story->message_count = MIN(end, STORY_MESSAGES);
    if (story->message_count)
        memcpy(story->messages, outcome->events + end - story->message_count,
               story->message_count * sizeof *story->messages);
}

void story_free(struct story *story)
{
    if (story)
        munmap(story, sizeof *story);
}
