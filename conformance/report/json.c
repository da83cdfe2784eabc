#include "conformance/report/report.h"
#include "conformance/report/words.h"
#include "conformance/runner/waivers.h"

#include <string.h>

enum {
    FORMAT_VERSION = 1
};

/* Paths and reasons are the user's bytes, and JSON takes only UTF-8. */
static json_t *text(const char *value)
{
    json_t *string = value ? json_string(value) : json_null();
    if (string)
        return string;
    struct phrase plain = phrase("%s", value);
    for (char *at = plain.text; *at; at++)
        *at = *at & 0x80 ? '?' : *at;
    return json_string(plain.text);
}

static void set_text(json_t *object, const char *key, const char *value)
{
    if (value && *value)
        json_object_set_new(object, key, text(value));
}

static void describe(json_t *object, const struct case_score *record)
{
    const struct case_finding *finding = &record->finding;
    bool broken = record->status >= STATUS_MISSED;
    set_text(object, "status", status_name(record->status));
    set_text(object, "case", record->attempt.job.check->name);
    set_text(object, broken ? "observed" : "reason", finding->observed);
    set_text(object, "signature", finding->id.signature);
    set_text(object, "with", setup_text(&record->attempt.job.setup).text);
    if (record->status == STATUS_NO_VERDICT)
        json_object_set_new(object, "no_verdict", json_true());
    if (!broken)
        return;
    if (record->status == STATUS_MISSED)
        json_object_set_new(object, "missed", json_true());
    set_text(object, "expected", finding->expected);
    set_text(object, "detail", finding->detail);
    set_text(object, "where", finding->id.where);
    set_text(object, "struck", finding->struck);
    set_text(object, "verdict", world_verdict_name(finding->verdict));
    set_text(object, "repeat", record->repeat);
    set_text(object, "debug", record->debug);
    set_text(object, "waiver", record->waiver);
}

static json_t *case_json(const struct case_score *record)
{
    const struct case_run *job = &record->attempt.job;
    uint64_t runs = 0, digests = 0, failures = 0, wall_ns = 0;
    for (const struct case_score *other = record->result->records; other; other = other->next)
        if (other->attempt.job.check == job->check) {
            runs += other->runs;
            digests += other->digest;
            failures += other->failures;
            wall_ns += other->wall_ns;
        }
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&record->attempt.faults, faults);
    json_t *object =
        json_pack("{sI sI sf ss si sI ss sb}", "runs", (json_int_t)runs, "failures",
                  (json_int_t)failures, "seconds", (double)wall_ns / 1e9, "seed",
                  phrase("%lu", job->seed).text, "ranks", job->ranks, "messages",
                  (json_int_t)job->messages, "faults", faults, "shrunk", record->shrunk);
    describe(object, record);
    if (digests && runs > 1)
        set_text(object, "digest_of_all", phrase("%016lx", digests).text);
    if (record->finding.digest)
        set_text(object, "digest", phrase("%016lx", record->finding.digest).text);
    return object;
}

static json_t *result_json(const struct check_plan *plan, const struct result *result)
{
    json_t *cases = json_array();
    json_t *object = json_pack("{ss si ss so}", "rule", result->rule->id, "abi", result->abi,
                               "level", rule_level_name(result->rule->level), "transport",
                               text(plan->transports[result->transport]));
    const struct topic *topic = rule_topic(result->rule);
    set_text(object, "interface", topic->native ? "native" : plugin_interfaces[topic->table].key);
    describe(object, result_heaviest(result));
    for (const struct case_score *record = result->records; record; record = record->next)
        if (record == result_heaviest_of(result, record->attempt.job.check))
            json_array_append_new(cases, case_json(record));
    json_object_set_new(object, "cases", cases);
    return object;
}

static json_t *defect_json(const struct scorecard *scorecard, const struct case_score *defect)
{
    json_t *rules = json_array();
    const struct rule *last = NULL;
    uint64_t runs = 0;
    unsigned versions = 0;
    for (const struct case_score *each = NULL;
         (each = scorecard_next_alike(scorecard, defect, each));) {
        if (each->result->rule != last)
            json_array_append_new(rules, json_string(each->result->rule->id));
        last = each->result->rule;
        runs += each->runs;
        versions |= 1U << each->result->abi;
    }
    json_t *object = json_pack("{ss so ss ss ss sI}", "signature", defect->finding.id.signature,
                               "rules", rules, "observed", defect->finding.observed, "repeat", "",
                               "versions", words_versions(versions).text, "runs", (json_int_t)runs);
    describe(object, defect);
    set_text(object, "repeat", defect->repeat);
    set_text(object, "trace", defect->replay);
    return object;
}

static json_t *unneeded_waivers(const struct scorecard *scorecard)
{
    json_t *list = json_array();
    for (size_t i = 0; scorecard->waivers && i < scorecard->waivers->count; i++) {
        const struct waiver *waiver = &scorecard->waivers->entries[i];
        if (waiver_is_unneeded(waiver, scorecard))
            json_array_append_new(
                list, json_pack("{ss si}", "rule", waiver->rule->id, "line", waiver->line));
    }
    return list;
}

static json_t *variables_read(void)
{
    json_t *set = json_object(), *list = json_array(), *ignored;
    const char *name;
    for (size_t i = 0; (name = world_variable_read(i)); i++)
        if (*name)
            json_object_set_new(set, name, json_null());
    json_object_foreach (set, name, ignored) {
        size_t place = 0;
        while (place < json_array_size(list) &&
               strcmp(json_string_value(json_array_get(list, place)), name) < 0)
            place++;
        json_array_insert_new(list, place, json_string(name));
    }
    json_decref(set);
    return list;
}

json_t *report_json(const struct scorecard *scorecard)
{
    const struct check_plan *plan = scorecard->plan;
    json_t *results = json_array();
    for (size_t i = 0; i < scorecard->result_count; i++)
        if (scorecard->results[i].records)
            json_array_append_new(results, result_json(plan, &scorecard->results[i]));
    size_t totals[STATUSES];
    scorecard_totals(scorecard, totals);
    json_t *document =
        json_pack("{si so so ss si si si si si sI sf so so}", "version", FORMAT_VERSION, "plugin",
                  text(plan->file.path), "name", text(plan->file.name), "on",
                  plan_is_simulated(plan) ? "sim" : "live", "passed", (int)totals[STATUS_PASS],
                  "failed", (int)totals[STATUS_FAIL], "skipped", (int)totals[STATUS_SKIP], "noted",
                  (int)totals[STATUS_NOTE], "waived", (int)totals[STATUS_WAIVED], "runs",
                  (json_int_t)scorecard->runs, "seconds", (double)scorecard->wall_ns / 1e9,
                  "unneeded_waivers", unneeded_waivers(scorecard), "results", results);
    json_t *defects = json_array();
    for (size_t i = 0; i < scorecard->defect_count; i++)
        if (scorecard->defects[i]->status != STATUS_NO_VERDICT)
            json_array_append_new(defects, defect_json(scorecard, scorecard->defects[i]));
    json_object_set_new(document, "defects", defects);
    json_object_set_new(document, "settings", variables_read());
    if (plan->options.covering)
        json_object_set_new(document, "search", report_reach_json(scorecard));
    set_text(document, "verdict", check_verdict_name(scorecard_verdict(scorecard)));
    set_text(document, "reason", scorecard_obstacle(scorecard));
    set_text(document, "platform", plan->platform);
    if (plan_is_simulated(plan))
        set_text(document, "libfabric", *plan->libfabric ? plan->libfabric : "simulated");
    set_text(document, "provider",
             plan_is_simulated(plan) ? plan->profile : plan->options.world.provider);
    set_text(document, "stopped", scorecard->stopped);
    return document;
}
