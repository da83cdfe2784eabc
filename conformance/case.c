#include "conformance/case.h"

#include <stdlib.h>

const char *const feature_names[FEATURES] = {"groups", "gpu",     "hints",      "small",
                                             "large",  "devices", "reconnects", "refusals"};

struct phrase phrase(const char *format, ...)
{
    struct phrase made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

void *trial_alloc(struct rank *rank, size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        rank_skip(rank, "the case ran out of memory");
    return memory;
}

void trial_blame(struct rank *rank, const char *rule, const char *expected,
                 const char *observed_format, ...)
{
    char observed[512];
    va_list arguments;
    va_start(arguments, observed_format);
    vsnprintf(observed, sizeof observed, observed_format, arguments);
    va_end(arguments);
    rank_label(rank, rule);
    rank_fail(rank, expected, "%s", observed);
}

void trial_slip(struct rank *rank, const char *rule, const char *expected, const char *observed)
{
    rank_note(rank, TRIAL_SLIP "%s|%s|%s", rule, expected, observed);
}

void trial_finished(struct rank *rank)
{
    rank_note(rank, TRIAL_FINISHED);
}

void trial_round(struct rank *rank, uint64_t number)
{
    rank_result(rank, &(struct trial_round){number, false}, sizeof(struct trial_round));
}

void trial_go_on_after(struct rank *rank, uint64_t number)
{
    rank_result(rank, &(struct trial_round){number, true}, sizeof(struct trial_round));
}
