#include "conformance/runner/finding.h"

#include "conformance/runner/signature.h"
#include "nccl/common.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    WARNINGS_SHOWN = 4,
    STRIKES_SHOWN = 5,
    OUTPUT_SHOWN = 1200
};

const char *status_name(enum status status)
{
    static const char *const names[STATUSES] = {
        [STATUS_SKIP] = "skip",     [STATUS_PASS] = "pass",       [STATUS_UNJUDGED] = "skip",
        [STATUS_NOTE] = "note",     [STATUS_NO_VERDICT] = "skip", [STATUS_MISSED] = "note",
        [STATUS_WAIVED] = "waived", [STATUS_FAIL] = "fail",
    };
    return names[status];
}

void text_append(char *text, size_t size, const char *format, ...)
{
    char *end = text + strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(end, size - (end - text), format, arguments);
    va_end(arguments);
    for (; *end; end++)
        if (*end != '\n' && (*end < ' ' || *end > '~'))
            *end = isspace((unsigned char)*end) ? ' ' : '?';
}

bool finding_shows_traffic(const struct case_finding *finding)
{
    return finding->verdict == WORLD_PASSED || finding->only_unflushed;
}

static void one_line(char *text)
{
    while ((text = strchr(text, '\n')))
        *text = ' ';
}

#define EACH_ENTRY(entry, outcome)                                                                 \
    for (const struct world_entry *(entry) = (outcome)->entries;                                   \
         (entry) < (outcome)->entries + (outcome)->entry_count; (entry)++)

static void gather_notes(const struct world_outcome *outcome, struct case_finding *finding)
{
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_NOTE && *entry->text != '@' &&
            !strstr(finding->observed, entry->text))
            APPEND(finding->observed, "%s%s", *finding->observed ? "; " : "", entry->text);
}

static void gather_slips(const struct world_outcome *outcome, struct case_finding *finding)
{
    struct finding_slip *slip = finding->slips;
    int finished = 0;
    EACH_ENTRY (entry, outcome) {
        finished += entry->kind == WORLD_NOTE && strcmp(entry->text, TRIAL_FINISHED) == 0;
        if (entry->kind == WORLD_NOTE && !finding->slip_count)
            finding->slip_count = sscanf(entry->text, TRIAL_SLIP "%15[^|]|%127[^|]|%127[^|]",
                                         slip->rule, slip->expected, slip->observed) == 3;
    }
    uint64_t left = world_outcome_counter(outcome, "live_objects");
    if (outcome->verdict != WORLD_PASSED || finished != outcome->ranks || !left)
        return;
    slip = &finding->slips[finding->slip_count++];
    *slip = (struct finding_slip){"RES-5", "no fabric object is open at exit"};
    APPEND(slip->observed, "%lu on %d ranks", left, outcome->ranks);
}

static void add_misuse(const struct world_entry *entry, struct case_finding *finding)
{
    struct finding_misuse misuse = {.id = signature_of_misuse(entry)};
    for (int i = 0; i < finding->misuse_count; i++)
        if (strcmp(finding->misuses[i].id.signature, misuse.id.signature) == 0)
            return;
    APPEND(misuse.text, "%s", entry->text);
    one_line(misuse.text);
    finding->misuses[finding->misuse_count++] = misuse;
}

/* The last ones, which are nearest to the failure. */
static void gather_strikes(const struct world_outcome *outcome, struct case_finding *finding)
{
    int later = 0;
    EACH_ENTRY (entry, outcome)
        later += entry->kind == WORLD_STRIKE;
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_STRIKE && later-- <= STRIKES_SHOWN) {
            struct phrase place = signature_place(entry->stack);
            APPEND(finding->struck, "%s on rank %d%s%s\n", entry->text, entry->rank,
                   *place.text ? ", in " : "", place.text);
        }
    const char *lead = "by ";
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_FAULT && !strstr(finding->struck, entry->text)) {
            APPEND(finding->struck, "%s%s", lead, entry->text);
            lead = ", ";
        }
}

static void gather_detail(const struct world_outcome *outcome, struct case_finding *finding)
{
    int warnings = 0;
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_LOG && entry->value == NCCL_LOG_WARN &&
            !strstr(outcome->observed, entry->text) && warnings++ < WARNINGS_SHOWN)
            APPEND(finding->detail, "rank %d warned: %.240s\n", entry->rank, entry->text);
    if (finding->misuse_count)
        APPEND(finding->detail, "misuse: %.300s\n", finding->misuses[0].text);
    const char *harshness = world_outcome_setting(outcome, "harsher");
    if (harshness)
        APPEND(finding->detail, "the fake was harsh on purpose: %s\n", harshness);
    if (*outcome->detail)
        APPEND(finding->detail, "%s\n", outcome->detail);
    if (outcome->verdict == WORLD_CRASHED)
        APPEND(finding->detail, "%.*s", OUTPUT_SHOWN, outcome->output);
}

/* After a failure, the round behind the earliest that any rank was in. */
static uint64_t next_round(const struct world_outcome *outcome)
{
    uint64_t earliest = UINT64_MAX;
    bool goes_on = world_verdict_is_failure(outcome->verdict);
    for (int rank = 0; rank < outcome->ranks; rank++) {
        const struct trial_round *rounds = outcome->results[rank].data;
        size_t count = outcome->results[rank].size / sizeof *rounds;
        if (count)
            earliest = MIN(earliest, rounds[count - 1].number);
        goes_on |= count && rounds[count - 1].ends_the_run;
    }
    return goes_on ? earliest + 1 : 0;
}

/* Callers count from 1 and rounds from 0, so the one struck is the number of the next round. */
static uint64_t caller_struck(const struct world_outcome *outcome)
{
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_FAULT && strstr(entry->text, "caller="))
            return strtoull(strstr(entry->text, "caller=") + strlen("caller="), NULL, 10);
    return 0;
}

void finding_describe(struct case_finding *finding, const struct check_case *check,
                      const struct world_outcome *outcome)
{
    bool failed = world_verdict_is_failure(outcome->verdict);
    finding->verdict = outcome->verdict;
    finding->only_unflushed =
        outcome->verdict == WORLD_FAILED && strncmp(outcome->label, "FLUSH", 5) == 0;
    finding->digest = outcome->digest;
    finding->next_round = check->flags & CASE_CALLERS ? caller_struck(outcome)
                          : check->flags & CASE_SWEEP ? next_round(outcome)
                                                      : 0;
    gather_slips(outcome, finding);
    EACH_ENTRY (entry, outcome)
        if (entry->kind == WORLD_MISUSE && finding->misuse_count < MOST_MISUSES)
            add_misuse(entry, finding);
    if (failed || finding->misuse_count || finding->slip_count)
        gather_strikes(outcome, finding);
    if (outcome->verdict == WORLD_PASSED)
        gather_notes(outcome, finding);
    else
        APPEND(finding->observed, "%s", outcome->observed);
    if (failed || outcome->verdict == WORLD_UNSUPPORTED) {
        APPEND(finding->expected, "%s", outcome->expected);
        gather_detail(outcome, finding);
        finding->id = signature_of_outcome(check, outcome);
    }
    one_line(finding->expected);
    one_line(finding->observed);
}
