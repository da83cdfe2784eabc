#include "conformance/runner/signature.h"

#include "common/random.h"
#include "common/units.h"
#include "harness/stack.h"
#include "nccl/common.h"

#include <ctype.h>
#include <string.h>

enum {
    ALL_WORDS = 64,
    /* What follows is often a dump of some object's state. */
    WORDS_OF_A_WARNING = 6,
    WORDS_OF_A_MISUSE = 8
};

static bool is_unit(const char *word, size_t length)
{
    return strstr(" B KiB MiB GiB ns us ms s ", phrase(" %.*s ", (int)length, word).text);
}

/* Of the first words, leaving out asides, quotations, paths and whatever holds a digit. */
static uint64_t hash_words(const char *text, int most)
{
    uint64_t hash = 0;
    for (size_t length; *(text += strspn(text, " ,.:;")) && most; text += length) {
        if (*text == '(' || *text == '\'') {
            const char *end = strchr(text + 1, *text == '(' ? ')' : '\'');
            length = end ? (size_t)(end + 1 - text) : 1;
            continue;
        }
        length = strcspn(text, " ,.:;(");
        if (strcspn(text, "0123456789/") < length || is_unit(text, length))
            continue;
        for (size_t i = 0; i < length; i++)
            hash = random_mix(hash, text[i]);
        most--;
    }
    return hash;
}

static struct defect_id named(const char *kind, const char *subject, uint64_t hash)
{
    struct defect_id id = {""};
    for (const char *at = subject; *at; at++)
        hash = random_mix(hash, *at);
    const char *last_part = strrchr(subject, ':');
    snprintf(id.signature, sizeof id.signature, "%s%s%.48s-%06x", kind, *subject ? "-" : "",
             last_part ? last_part + 1 : subject, (unsigned)(hash & 0xffffff));
    for (char *at = id.signature; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    return id;
}

static struct phrase text_of(const struct code_place *place)
{
    struct phrase text = {""};
    FILE *out = fmemopen(text.text, sizeof text.text - 1, "w");
    if (out) {
        code_place_print(out, place);
        fclose(out);
    }
    return text;
}

struct phrase signature_place(const char *stack)
{
    struct code_place place;
    stack_culprit(stack, &place);
    return text_of(&place);
}

/* `otherwise` stands for the function in a stripped file, whose offsets move with every build. */
static struct defect_id located(const char *kind, const char *stack, const char *otherwise,
                                uint64_t hash)
{
    struct code_place place;
    stack_culprit(stack, &place);
    struct defect_id id = named(kind, *place.function ? place.function : otherwise, hash);
    APPEND(id.where, "%s", text_of(&place).text);
    id.located = *place.function;
    return id;
}

/* An error is logged on its way out of each function, and the first line is nearest to its cause.
 * What an earlier call warned of and survived is the cause only if nothing was said since. */
static const struct world_entry *warning_behind(const struct world_outcome *outcome)
{
    const struct world_entry *first = NULL;
    for (size_t i = outcome->entry_count; i-- > 0;) {
        const struct world_entry *entry = &outcome->entries[i];
        if (first && entry->kind == WORLD_NOTE && entry->rank == outcome->rank &&
            strcmp(entry->text, TRIAL_WARNED) == 0)
            break;
        if (entry->kind != WORLD_LOG || entry->value != NCCL_LOG_WARN ||
            entry->rank != outcome->rank)
            continue;
        if (first && first->time_ns > entry->time_ns + MILLISECOND)
            break;
        first = entry;
    }
    return first;
}

static struct defect_id of_crash(const struct world_outcome *outcome)
{
    /* Without a signal, the words tell what ended it: a call to exit, or a sanitiser's finding. */
    uint64_t hash = (uint64_t)outcome->signal ?: hash_words(outcome->observed, ALL_WORDS);
    return located("crash", outcome->stack, outcome->call, hash);
}

/* Nothing shows what a hang comes from, so only those of one case and phase are taken as one. */
static struct defect_id of_hang(const struct check_case *check, const struct world_outcome *outcome)
{
    if (*outcome->call)
        return named("hang-in", outcome->call, 0);
    bool connecting =
        strstr(outcome->observed, ": connect on ") || strstr(outcome->observed, ": accept on ");
    return named("hang", check->name, connecting);
}

struct defect_id signature_of_outcome(const struct check_case *check,
                                      const struct world_outcome *outcome)
{
    if (outcome->verdict == WORLD_CRASHED)
        return of_crash(outcome);
    if (outcome->verdict == WORLD_HUNG)
        return of_hang(check, outcome);
    if (outcome->verdict == WORLD_UNSUPPORTED)
        return signature_of_text("no-verdict", outcome->observed);
    const struct world_entry *warning =
        strncmp(outcome->observed, "it returned ", 12) == 0 ? warning_behind(outcome) : NULL;
    if (warning)
        return located("error", warning->stack, "", hash_words(warning->text, WORDS_OF_A_WARNING));
    return signature_of_text("wrong", outcome->expected);
}

struct defect_id signature_of_misuse(const struct world_entry *misuse)
{
    struct phrase call = phrase("%.*s", (int)strcspn(misuse->text, ": "), misuse->text);
    return located("misuse", misuse->stack, call.text, hash_words(misuse->text, WORDS_OF_A_MISUSE));
}

struct defect_id signature_of_hang_with(const char *setting)
{
    return named("hang-with", phrase("%.*s", (int)strcspn(setting, "="), setting).text, 0);
}

struct defect_id signature_of_text(const char *kind, const char *text)
{
    return named(kind, "", hash_words(text, ALL_WORDS));
}
