#include "traces/import/facts.h"

#include "common/secret.h"

#include <string.h>

enum {
    MAX_OF_A_KIND = 1 << 16,
    MAX_TEXT = 500
};

void facts_init(struct facts *facts)
{
    *facts = (struct facts){.kept = TABLE_OF(struct trace_event)};
}

void facts_free(struct facts *facts)
{
    table_free(&facts->kept);
    table_free(&facts->texts);
}

struct trace_event fact_of(enum fact_kind kind)
{
    struct trace_event fact = trace_event_of(TRACE_FACT);
    fact.name = fact_name(kind);
    return fact;
}

const char *facts_word(struct facts *facts, const char *text, const char *ends)
{
    size_t length = text ? strcspn(text, ends) : 0;
    length = length < MAX_TEXT ? length : MAX_TEXT;
    while (length && text[length - 1] == ' ')
        length--;
    return length ? table_intern(&facts->texts, text, length) : NULL;
}

static const char *masked(struct facts *facts, const char *text)
{
    if (!text)
        return NULL;
    char copy[MAX_TEXT + 1];
    snprintf(copy, sizeof copy, "%s", text + strspn(text, " "));
    secrets_mask(copy);
    return facts_word(facts, copy, "");
}

void facts_add(struct facts *facts, const struct trace_event *fact)
{
    enum fact_kind kind = fact_named(fact->name);
    if (facts->counts[kind] == MAX_OF_A_KIND) {
        facts->overflowed = true;
        return;
    }
    const char *host = facts_word(facts, fact->host, "");
    const char *value = facts_word(facts, fact->value, "");
    const char *address = facts_word(facts, fact->address, "");
    bool added;
    struct trace_event *kept =
        table_get(&facts->kept,
                  KEY(kind, (intptr_t)host, (intptr_t)value, (intptr_t)address, fact->rank,
                      fact->pid, fact->id, fact->seq, fact->op, fact->position, fact->count),
                  &added);
    if (!added)
        return;
    *kept = *fact;
    kept->host = host;
    kept->value = value;
    kept->address = address;
    kept->text = masked(facts, fact->text);
    facts->counts[kind]++;
    if (fact->rank >= facts->ranks && fact->rank < TRACE_MAX_RANKS)
        facts->ranks = fact->rank + 1;
}

bool facts_show_trouble(const struct facts *facts)
{
    for (enum fact_kind kind = FACT_REMOTE_ERROR; kind < FACT_KINDS; kind++)
        if (facts->counts[kind])
            return true;
    return facts->counts[FACT_TRANSPORT] > 0;
}

/* The device in a message's heading need not be its rank's, which matters only to a process that
 * has several. */
static void index_processes(const struct roster *log, struct table *ranks)
{
    for (size_t i = 0; log && i < table_count(&log->actors); i++) {
        const struct actor *actor = table_value(&log->actors, i);
        bool added;
        int64_t *only = table_get(ranks, KEY((intptr_t)actor->host, actor->pid), &added);
        *only = added ? actor->rank : TRACE_NONE;
        *(int64_t *)table_get(ranks, KEY((intptr_t)actor->host, actor->pid, actor->device), NULL) =
            actor->rank;
    }
}

void facts_write(const struct facts *facts, const struct roster *log, int64_t ranks,
                 struct trace_writer *writer)
{
    struct table known = TABLE_OF(int64_t);
    index_processes(log, &known);
    for (size_t i = 0; i < table_count(&facts->kept); i++) {
        struct trace_event fact = *(const struct trace_event *)table_value(&facts->kept, i);
        if (log && fact.rank < 0 && fact.host) {
            intptr_t host = (intptr_t)table_find(&log->texts, fact.host, strlen(fact.host));
            const int64_t *rank = table_find(&known, KEY(host, fact.pid, fact.device));
            rank = rank ? rank : table_find(&known, KEY(host, fact.pid));
            fact.rank = rank && host ? *rank : TRACE_NONE;
        }
        fact.rank = fact.rank < ranks ? fact.rank : TRACE_NONE;
        trace_writer_add(writer, &fact);
    }
    table_free(&known);
}
