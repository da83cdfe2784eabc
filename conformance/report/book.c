/* The table of rules and cases, as a list and as the rule book. */
#include "conformance/report/report.h"
#include "conformance/report/words.h"

#include <string.h>

/* The rule's cases in turn, with `*place` starting at 0. */
static const struct check_case *next_case(const struct rule *rule, size_t *place)
{
    const struct check_case *check;
    while ((check = case_at((*place)++)) && strcmp(check->rule, rule->id) != 0)
        continue;
    return check;
}

static struct phrase conditions(const struct check_case *check)
{
    return phrase("%s%s%s%s%s", words_case_versions(check).text,
                  check->flags & CASE_SIMULATED ? ", simulated" : "",
                  check->flags & CASE_LIVE ? ", live" : "",
                  check->flags & CASE_SEEDED ? ", seeded" : "",
                  check->flags & CASE_LONG ? ", with --long" : "");
}

static bool is_listed(const struct check_options *options, const struct rule *rule)
{
    return selection_has_rule(options, rule) && !(options->plugin && rule_topic(rule)->native);
}

void report_list(FILE *out, const struct check_options *options)
{
    const struct rule *rule;
    const struct check_case *check;
    for (size_t i = 0; (rule = rule_at(i)); i++) {
        if (!is_listed(options, rule))
            continue;
        fprintf(out, "%-9s %-11s  %s\n", rule->id, rule_level_name(rule->level), rule->title);
        for (size_t place = 0; (check = next_case(rule, &place));)
            if (selection_has_case(options, check))
                fprintf(out, "%25s%s (%s)\n", "", check->name, conditions(check).text);
    }
}

json_t *report_list_json(const struct check_options *options)
{
    json_t *rules = json_array();
    const struct rule *rule;
    const struct check_case *check;
    for (size_t i = 0; (rule = rule_at(i)); i++) {
        if (!is_listed(options, rule))
            continue;
        json_t *cases = json_array();
        for (size_t place = 0; (check = next_case(rule, &place));)
            if (selection_has_case(options, check))
                json_array_append_new(cases,
                                      json_pack("{ss ss ss ss?}", "case", check->name, "summary",
                                                check->summary, "runs", conditions(check).text,
                                                "faults", check->faults));
        json_array_append_new(rules, json_pack("{ss ss ss ss sb so}", "rule", rule->id, "level",
                                               rule_level_name(rule->level), "title", rule->title,
                                               "text", rule->text, "native",
                                               rule_topic(rule)->native, "cases", cases));
    }
    return json_pack("{so}", "rules", rules);
}

static void print_rule(FILE *out, const struct rule *rule)
{
    fprintf(out, "\n### %s: %s\n\n**%s.** %s%s\n\n", rule->id, rule->title,
            rule_level_name(rule->level), rule->text,
            rule_holds_everywhere(rule) ? " Other rules' cases check this too." : "");
    const struct check_case *check;
    for (size_t place = 0; (check = next_case(rule, &place));) {
        fprintf(out, "- `%s` (%s): %s", check->name, conditions(check).text, check->summary);
        if (check->faults)
            fprintf(out, " Simulated faults: `%s`.", check->faults);
        fputc('\n', out);
    }
}

void report_rule_book(FILE *out)
{
    fputs("# The rule book\n\n"
          "What [`railyard check`](check.md) holds a plugin and the native API to, and the cases "
          "that try each rule.\n"
          "`railyard check --rule-book` writes this page from the cases' own tables; see\n"
          "[add a rule](add-a-rule.md). The plugin's rules come from reading NCCL 2.28.9.\n\n"
          "| Level | Meaning | If broken |\n|---|---|---|\n"
          "| MUST | NCCL, or a user of the native API, relies on it | The check fails |\n"
          "| SHOULD | Documented or customary | A note |\n"
          "| UNSPECIFIED | Implementations differ | What happened is a note |\n"
          "| PROMISE | Railyard's own transport promises it | Ours fails; others get a note |\n\n"
          "At any level, a crash or a call that never returns fails the check.\n",
          out);
    const struct topic *topic;
    for (size_t i = 0; (topic = topic_at(i)); i++) {
        fprintf(out, "\n## %s\n", topic->title);
        for (const struct rule *rule = topic->rules; rule->id; rule++)
            print_rule(out, rule);
    }
}
