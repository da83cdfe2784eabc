#include "conformance/runner/earlier.h"

#include "conformance/json_file.h"
#include "conformance/runner/signature.h"

#include <string.h>

#define MOST_BYTES (32 << 20)

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static bool fits(const json_t *earlier, const struct check_plan *plan, struct error *error)
{
    const char *on = plan_is_simulated(plan) ? "sim" : "live";
    if (strcmp(text_of(earlier, "verdict"), check_verdict_name(CHECK_NO_VERDICT)) == 0)
        return error_set(error, "that check reached no verdict");
    if (json_array_size(json_object_get(earlier, "results")) == 0)
        return error_set(error, "it is not what `railyard check --json` writes");
    if (json_integer_value(json_object_get(earlier, "version")) != 1)
        return error_set(error, "this railyard reads only version 1 of a check's results");
    return strcmp(text_of(earlier, "on"), on) == 0 ||
           error_set(error, "that check was not made with --on %s, so other cases ran", on);
}

json_t *earlier_read(const char *path, const struct check_plan *plan, struct error *error)
{
    json_t *earlier = json_file_read(path, MOST_BYTES, "check's results", error);
    if (!earlier || fits(earlier, plan, error))
        return earlier;
    error_set(error, "%s: %s", path, error->text);
    json_decref(earlier);
    return NULL;
}

static void compare_case(struct scorecard *scorecard, const struct result *result,
                         const struct check_case *check)
{
    const struct check_plan *plan = scorecard->plan;
    const struct case_score *now = result_heaviest_of(result, check);
    bool gone = result->abi && plan_takes_all_versions(plan) &&
                !(plugin_file_versions(&plan->file, case_interface(check)) >> result->abi & 1) &&
                selection_has_case(&plan->options, check);
    if (!gone && !(now && (now->status == STATUS_SKIP || now->status == STATUS_UNJUDGED)))
        return;
    struct attempt attempt = {.job = {check, result->abi, result->transport}};
    struct charge charge = {result->rule, STATUS_FAIL, {.verdict = WORLD_SKIPPED}};
    APPEND(charge.finding.expected, "what passed in the earlier check is not skipped");
    APPEND(charge.finding.observed, "it is skipped: %s",
           now ? now->finding.observed : "the version is no longer exported");
    charge.finding.id = signature_of_text("skipped", charge.finding.observed);
    scorecard_enter(scorecard, now ? now->order : 0, now ? &now->attempt : &attempt, &charge);
}

static const struct result *result_like(const struct scorecard *scorecard, const json_t *then)
{
    const struct check_plan *plan = scorecard->plan;
    const struct rule *rule = rule_find(text_of(then, "rule"));
    json_int_t abi = json_integer_value(json_object_get(then, "abi"));
    for (int i = 0; rule && abi >= 0 && abi <= INTERFACE_NEWEST && i < plan->transport_count; i++)
        if (strcmp(plan->transports[i] ?: "", text_of(then, "transport")) == 0)
            return scorecard_results(scorecard, rule) + abi * MOST_TRANSPORTS + i;
    return NULL;
}

void earlier_compare(const json_t *earlier, struct scorecard *scorecard)
{
    size_t i, j;
    json_t *then, *run;
    json_array_foreach (json_object_get(earlier, "results"), i, then) {
        const struct result *result = result_like(scorecard, then);
        json_array_foreach (json_object_get(then, "cases"), j, run) {
            const struct check_case *check = case_find(text_of(run, "case"));
            if (result && check && strcmp(text_of(run, "status"), "pass") == 0)
                compare_case(scorecard, result, check);
        }
    }
}
