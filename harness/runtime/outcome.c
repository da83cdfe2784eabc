/* Turns a finished run's journal into its outcome. Strings point into the journal. */
#include "harness/runtime/ledger.h"

#include "common/secret.h"
#include "harness/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ledger_reader {
    char *bytes;
    size_t size, at;
};

static struct ledger_record *next_record(struct ledger_reader *journal, int ranks)
{
    while (journal->size - journal->at >= sizeof(struct ledger_record)) {
        struct ledger_record *record = (struct ledger_record *)(journal->bytes + journal->at);
        size_t left = journal->size - journal->at;
        if (record->kind == RECORD_HOLE) {
            journal->at += sizeof *record;
            continue;
        }
        if (record->size > left || record_span(record) > left)
            break;
        journal->at += record_span(record);
        if (record->rank >= -1 && record->rank < ranks)
            return record;
    }
    journal->at = 0;
    return NULL;
}

static const char *record_text(const struct ledger_record *record)
{
    return (const char *)(record + 1);
}

/* The text after `text` in the record, or the empty one at its end. */
static const char *next_text(const struct ledger_record *record, const char *text)
{
    const char *end = record_text(record) + record->size;
    text += strnlen(text, end - text);
    return text < end ? text + 1 : end;
}

static bool allocate(struct ledger_reader *journal, struct world_outcome *outcome)
{
    size_t entries = 0, events = 0;
    outcome->results = calloc(outcome->ranks, sizeof *outcome->results);
    if (!outcome->results)
        return false;
    for (struct ledger_record *record; (record = next_record(journal, outcome->ranks));) {
        entries += record->kind == RECORD_ENTRY || record->kind == RECORD_VERDICT;
        events += record->kind == RECORD_EVENT;
        if (record->kind == RECORD_RESULT && record->rank >= 0)
            outcome->results[record->rank].size += record->size;
    }
    for (struct world_result *result = outcome->results; result < outcome->results + outcome->ranks;
         result++) {
        if (result->size && !(result->data = malloc(result->size)))
            return false;
        result->size = 0;
    }
    outcome->entries = calloc(entries + 1, sizeof *outcome->entries);
    outcome->events = calloc(events + 1, sizeof *outcome->events);
    return outcome->entries && outcome->events;
}

static void add_entry(struct world_outcome *outcome, const struct ledger_record *record,
                      enum world_entry_kind kind, const char *text)
{
    const char *stack = kind == WORLD_ECHO ? "" : next_text(record, text);
    outcome->entries[outcome->entry_count++] =
        (struct world_entry){kind, record->rank, record->time_ns, record->value, text, stack};
}

/* One host's journal is in order. Several hosts' are joined as they arrive, so time must decide. */
static const struct ledger_record *first_verdict(struct ledger_reader *journal,
                                                 const struct world_options *options)
{
    const struct ledger_record *first = NULL;
    for (const struct ledger_record *record; (record = next_record(journal, options->ranks));)
        if (record->kind == RECORD_VERDICT &&
            (!first || (options->on == WORLD_CLUSTER && record->time_ns < first->time_ns)))
            first = record;
    return first;
}

static void add_verdict(struct world_outcome *outcome, const struct ledger_record *record,
                        bool is_first)
{
    const char *label = record_text(record);
    const char *expected = next_text(record, label);
    const char *observed = next_text(record, expected);
    if (!is_first) {
        if (record->subkind != WORLD_SKIPPED)
            add_entry(outcome, record, WORLD_ECHO, observed);
        return;
    }
    outcome->verdict = record->subkind;
    outcome->rank = record->rank;
    outcome->signal = (int)record->value;
    outcome->label = label;
    outcome->expected = expected;
    outcome->observed = observed;
    outcome->detail = next_text(record, observed);
    outcome->call = next_text(record, outcome->detail);
}

static void add_result(struct world_result *result, const struct ledger_record *record)
{
    if (result->data)
        memcpy((char *)result->data + result->size, record + 1, record->size);
    result->size += record->size;
}

static void add_record(struct world_outcome *outcome, const struct ledger_record *record,
                       const struct ledger_record *verdict)
{
    if (record->time_ns > outcome->time_ns)
        outcome->time_ns = record->time_ns;
    if (record->kind == RECORD_VERDICT)
        add_verdict(outcome, record, record == verdict);
    else if (record->kind == RECORD_STACK && record->rank == outcome->rank && !*outcome->stack)
        outcome->stack = record_text(record);
    else if (record->kind == RECORD_ENTRY)
        add_entry(outcome, record, record->subkind, record_text(record));
    else if (record->kind == RECORD_EVENT && record->size == sizeof *outcome->events)
        memcpy(&outcome->events[outcome->event_count++], record + 1, record->size);
    else if (record->kind == RECORD_RESULT && record->rank >= 0)
        add_result(&outcome->results[record->rank], record);
    else if (record->kind == RECORD_OUTPUT && !*outcome->output)
        outcome->output = record_text(record);
    else if (record->kind == RECORD_DIGEST)
        outcome->digest = record->value;
}

static void write_out_stack(struct world_outcome *outcome)
{
    char *text = NULL;
    size_t size;
    FILE *out = *outcome->stack && !*outcome->detail ? open_memstream(&text, &size) : NULL;
    if (!out)
        return;
    stack_print(out, outcome->stack);
    fclose(out);
    outcome->detail = outcome->written_stack = text;
}

/* A plugin may log its settings, and an outcome's texts go into reports. */
static void mask_secrets(struct world_outcome *outcome)
{
    secrets_mask((char *)outcome->observed);
    secrets_mask((char *)outcome->detail);
    secrets_mask((char *)outcome->output);
    for (size_t i = 0; i < outcome->entry_count; i++)
        if (outcome->entries[i].kind != WORLD_COUNTER && outcome->entries[i].kind != WORLD_SETTING)
            secrets_mask((char *)outcome->entries[i].text);
}

bool outcome_from_journal(void *bytes, size_t size, const struct world_options *options,
                          struct world_outcome *outcome, struct error *error)
{
    int ranks = options->ranks;
    struct ledger_reader journal = {bytes, size, 0};
    *outcome = (struct world_outcome){.rank = -1, .ranks = ranks, .storage = bytes};
    outcome->label = outcome->expected = outcome->observed = outcome->detail = outcome->output = "";
    outcome->call = outcome->stack = "";

    const struct ledger_record *verdict = first_verdict(&journal, options);
    bool built =
        allocate(&journal, outcome) || error_set(error, "out of memory for the run's results");
    for (struct ledger_record *record; built && (record = next_record(&journal, ranks));) {
        ((char *)(record + 1))[record->size] = '\0';
        if (record->kind == RECORD_REFUSAL)
            built = error_set(error, "%s", record_text(record));
        add_record(outcome, record, verdict);
    }
    if (!built) {
        world_outcome_free(outcome);
        return false;
    }
    write_out_stack(outcome);
    mask_secrets(outcome);
    return true;
}

void world_outcome_free(struct world_outcome *outcome)
{
    for (int rank = 0; outcome->results && rank < outcome->ranks; rank++)
        free(outcome->results[rank].data);
    free(outcome->results);
    free(outcome->entries);
    free(outcome->events);
    free(outcome->storage);
    free(outcome->written_stack);
    *outcome = (struct world_outcome){0};
}

uint64_t world_outcome_counter(const struct world_outcome *outcome, const char *name)
{
    uint64_t total = 0;
    for (size_t i = 0; i < outcome->entry_count; i++)
        if (outcome->entries[i].kind == WORLD_COUNTER && !strcmp(outcome->entries[i].text, name))
            total += outcome->entries[i].value;
    return total;
}

const char *world_outcome_setting(const struct world_outcome *outcome, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < outcome->entry_count; i++) {
        const char *text = outcome->entries[i].text;
        if (outcome->entries[i].kind == WORLD_SETTING && strncmp(text, name, length) == 0 &&
            text[length] == '=')
            return text + length + 1;
    }
    return NULL;
}

struct world_library world_outcome_library(const struct world_outcome *outcome)
{
    struct world_library library = {""};
    const char *fabric = world_outcome_setting(outcome, "profile");
    const char *release = world_outcome_setting(outcome, "libfabric");
    if (fabric && release)
        snprintf(library.text, sizeof library.text, ", %s, libfabric %s", fabric, release);
    return library;
}

const char *world_verdict_name(enum world_verdict verdict)
{
    static const char *const names[] = {
        [WORLD_PASSED] = "passed",           [WORLD_FAILED] = "failed", [WORLD_SKIPPED] = "skipped",
        [WORLD_CRASHED] = "crashed",         [WORLD_HUNG] = "hung",     [WORLD_MISUSED] = "misused",
        [WORLD_UNSUPPORTED] = "unsupported",
    };
    return names[verdict];
}
