#include "conformance/runner/catalogue.h"

#include "common/spelling.h"

#include <assert.h>
#include <search.h>
#include <string.h>

enum {
    MOST_TOPICS = 64,
    MOST_CASES = 1024,
};

static const struct topic *topics[MOST_TOPICS + 1];
static const struct check_case *cases[MOST_CASES]; /* of all topics, in their order */
static void *rules_by_id;

static int by_id(const void *left, const void *right)
{
    return strcasecmp(((const struct rule *)left)->id, ((const struct rule *)right)->id);
}

static void list_cases(void)
{
    size_t count = 0;
    for (const struct topic **topic = topics; *topic; topic++)
        for (const struct check_case *check = (*topic)->cases; check->name; check++) {
            assert(count < MOST_CASES);
            cases[count++] = check;
        }
}

void topic_register(const struct topic *topic)
{
    size_t place = 0;
    while (topics[place])
        place++;
    assert(place < MOST_TOPICS);
    for (; place > 0 && topics[place - 1]->order > topic->order; place--)
        topics[place] = topics[place - 1];
    topics[place] = topic;
    list_cases();
    for (const struct rule *rule = topic->rules; rule->id; rule++)
        tsearch(rule, &rules_by_id, by_id);
}

const struct topic *topic_at(size_t index)
{
    return index < MOST_TOPICS ? topics[index] : NULL;
}

const struct rule *rule_at(size_t index)
{
    for (const struct topic **topic = topics; *topic; topic++)
        for (const struct rule *rule = (*topic)->rules; rule->id; rule++)
            if (index-- == 0)
                return rule;
    return NULL;
}

const struct check_case *case_at(size_t index)
{
    return index < MOST_CASES ? cases[index] : NULL;
}

/* Counts the rules before `wanted`, or all of them. */
static size_t locate(const struct rule *wanted, const struct topic **home)
{
    size_t index = 0;
    for (const struct topic **topic = topics; (*home = *topic); topic++)
        for (const struct rule *rule = (*topic)->rules; rule->id; rule++, index++)
            if (rule == wanted)
                return index;
    return index;
}

size_t rule_index(const struct rule *rule)
{
    const struct topic *topic;
    return locate(rule, &topic);
}

size_t rule_count(void)
{
    return rule_index(NULL);
}

const struct topic *rule_topic(const struct rule *rule)
{
    const struct topic *topic;
    locate(rule, &topic);
    return topic;
}

const struct rule *rule_find(const char *id)
{
    const struct rule **found = tfind(&(struct rule){.id = id}, &rules_by_id, by_id);
    return found ? *found : NULL;
}

const struct check_case *case_find(const char *name)
{
    const struct check_case *check;
    for (size_t i = 0; (check = case_at(i)); i++)
        if (strcasecmp(check->name, name) == 0)
            break;
    return check;
}

static void complain(const char *kind, const struct spelling *spelling, struct error *error)
{
    if (spelling->best)
        error_set(error, "there is no %s '%.60s'; did you mean %s?", kind, spelling->typed,
                  spelling->best);
    else
        error_set(error, "there is no %s '%.60s'; railyard check --list shows them all", kind,
                  spelling->typed);
}

const struct rule *rule_lookup(const char *id, struct error *error)
{
    const struct rule *found = rule_find(id), *rule;
    struct spelling spelling = {.typed = id};
    for (size_t i = 0; !found && (rule = rule_at(i)); i++)
        spelling_offer(&spelling, rule->id);
    if (!found)
        complain("rule", &spelling, error);
    return found;
}

const struct check_case *case_lookup(const char *name, struct error *error)
{
    const struct check_case *found = case_find(name), *check;
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; !found && (check = case_at(i)); i++)
        spelling_offer(&spelling, check->name);
    if (!found)
        complain("case", &spelling, error);
    return found;
}

bool rule_matches(const struct rule *rule, const char *selector)
{
    const struct rule *named = rule_find(selector);
    return named ? named == rule : strncasecmp(rule->id, selector, strlen(selector)) == 0;
}

bool rule_holds_everywhere(const struct rule *rule)
{
    return strstr(
        " VER-1 CONN-1 CONN-6 REQ-1 REQ-6 REQ-8 SIZE-2 SIZE-3 SIZE-4 SIZE-5 LL-2 LL-3 FLUSH-1 "
        "FLUSH-2 CLOSE-3 FAB-1 RES-5 LOAD-1 LOAD-2 LOAD-3 LOAD-4 ",
        phrase(" %s ", rule->id).text);
}

const char *rule_level_name(enum rule_level level)
{
    static const char *const names[] = {
        [RULE_MUST] = "MUST",
        [RULE_SHOULD] = "SHOULD",
        [RULE_UNSPECIFIED] = "UNSPECIFIED",
        [RULE_PROMISE] = "PROMISE",
    };
    return names[level];
}

enum plugin_interface case_interface(const struct check_case *check)
{
    return rule_topic(rule_find(check->rule))->table;
}

bool case_applies(const struct check_case *check, int abi)
{
    return abi >= check->first_abi && (!check->last_abi || abi <= check->last_abi);
}
