#include "conformance/runner/verdict.h"

#include "conformance/runner/signature.h"
#include "harness/gin.h"

#include <string.h>

static bool includes(const struct check_case *check, const struct rule *rule)
{
    return check->includes &&
           strstr(phrase(" %s ", check->includes).text, phrase(" %s ", rule->id).text);
}

/* NCCL can neither go on nor abort after these, whatever led to them. */
static bool is_inexcusable(const struct trial *trial, const struct world_outcome *outcome)
{
    if (outcome->verdict != WORLD_HUNG || !*outcome->call)
        return outcome->verdict == WORLD_CRASHED;
    if (case_interface(trial->check) != INTERFACE_NET)
        return !gin_call_may_block(outcome->call);
    const struct plugin_abi *abi = plugin_abi(trial->abi);
    bool connects = !strcmp(outcome->call, "connect") || !strcmp(outcome->call, "accept");
    bool may_block = abi && (connects ? abi->blocking_connect : !strcmp(outcome->call, "flush"));
    return !may_block;
}

static bool is_refusal(const struct world_outcome *outcome)
{
    return outcome->verdict == WORLD_FAILED && strcmp(outcome->label, "VER-1") == 0;
}

static void reword(struct case_finding *finding, const char *lead)
{
    char observed[sizeof finding->observed] = "";
    APPEND(observed, "%s%s", lead, finding->observed);
    memcpy(finding->observed, observed, sizeof observed);
}

static void note_what_happened(const struct world_outcome *outcome, struct case_finding *finding)
{
    reword(finding, phrase("it %s: ", world_verdict_name(outcome->verdict)).text);
    for (size_t i = outcome->entry_count; i-- > 0;)
        if (outcome->entries[i].kind == WORLD_NOTE && *outcome->entries[i].text != '@' &&
            !strstr(finding->observed, outcome->entries[i].text))
            reword(finding, phrase("%s; ", outcome->entries[i].text).text);
    finding->status = STATUS_NOTE;
}

static void judge_failure(const struct check_plan *plan, const struct trial *trial,
                          const struct world_outcome *outcome, struct case_finding *finding)
{
    const struct rule *own = rule_find(trial->check->rule), *blamed = rule_find(outcome->label);
    bool elsewhere = blamed && blamed != own && rule_holds_everywhere(blamed) &&
                     case_interface(trial->check) == INTERFACE_NET;
    bool inexcusable = is_inexcusable(trial, outcome), binds = plan_binds(plan, own);
    finding->inexcusable = inexcusable;
    bool of_settings = trial->check->flags & CASE_SETTINGS;
    if ((trial->varied || of_settings) && is_refusal(outcome)) {
        reword(finding, "it refuses to start so: ");
        finding->id = (struct defect_id){""};
    } else if (outcome->verdict == WORLD_HUNG && trial->may_fail && !inexcusable) {
        reword(finding, "a fatal fault left it waiting: ");
        finding->id = (struct defect_id){""};
    } else if (binds) {
        finding->charged = elsewhere ? blamed : NULL;
        finding->status =
            elsewhere && !includes(trial->check, blamed) ? STATUS_UNJUDGED : STATUS_FAIL;
    } else if (inexcusable) {
        finding->status = STATUS_FAIL;
    } else if (own->level == RULE_UNSPECIFIED) {
        note_what_happened(outcome, finding);
    } else {
        finding->status = elsewhere && !of_settings ? STATUS_UNJUDGED : STATUS_MISSED;
    }
}

void verdict_on_run(const struct check_plan *plan, const struct trial *trial,
                    const struct world_outcome *outcome, struct case_finding *finding)
{
    bool unspecified = rule_find(trial->check->rule)->level == RULE_UNSPECIFIED;
    finding->status = STATUS_SKIP;
    if (outcome->verdict == WORLD_PASSED)
        finding->status = unspecified ? STATUS_NOTE : STATUS_PASS;
    else if (outcome->verdict == WORLD_UNSUPPORTED)
        finding->status = STATUS_NO_VERDICT;
    else if (outcome->verdict != WORLD_SKIPPED)
        judge_failure(plan, trial, outcome, finding);
}

static struct charge own_charge(const struct rule *own, const struct case_finding *finding)
{
    struct charge charge = {own, finding->status, *finding};
    if (charge.status != STATUS_UNJUDGED)
        return charge;
    if (finding->charged) {
        snprintf(charge.finding.observed, sizeof finding->observed, "%s failed first",
                 finding->charged->id);
        charge.finding.id = (struct defect_id){""};
    } else {
        reword(&charge.finding, "another rule failed first: ");
    }
    return charge;
}

static struct charge misuse_charge(const struct rule *rule, const struct case_finding *finding,
                                   int index)
{
    struct charge charge = {rule, STATUS_FAIL, *finding};
    struct case_finding *worded = &charge.finding;
    snprintf(worded->expected, sizeof worded->expected, "no misuse of libfabric, verbs or CUDA");
    snprintf(worded->observed, sizeof worded->observed, "%s", finding->misuses[index].text);
    *worded->detail = '\0';
    worded->id = finding->misuses[index].id;
    return charge;
}

static struct charge slip_charge(const struct check_plan *plan, const struct case_finding *finding,
                                 const struct finding_slip *slip)
{
    const struct rule *rule = rule_find(slip->rule);
    struct charge charge = {rule, plan_binds(plan, rule) ? STATUS_FAIL : STATUS_MISSED, *finding};
    struct case_finding *worded = &charge.finding;
    *worded->expected = *worded->observed = *worded->detail = '\0';
    APPEND(worded->expected, "%s", slip->expected);
    APPEND(worded->observed, "%s", slip->observed);
    worded->id = signature_of_text("wrong", slip->expected);
    return charge;
}

static int charges_by_rule(const struct check_plan *plan, const struct attempt *attempt,
                           const struct case_finding *finding, struct charge charges[MOST_CHARGES])
{
    const struct case_run *job = &attempt->job;
    const struct rule *own = rule_find(job->check->rule);
    int count = 0;
    if (!job->borrowed)
        charges[count++] = own_charge(own, finding);
    /* A failure that ends a case is always shown, or a narrow check would pass with a skip. */
    if (finding->charged && (!job->borrowed || plan_covers(plan, finding->charged)))
        charges[count++] = (struct charge){finding->charged, STATUS_FAIL, *finding};
    const struct rule *misuse =
        rule_find(case_interface(job->check) == INTERFACE_NET ? MISUSE_RULE : GIN_MISUSE_RULE);
    /* --case is how a misuse is repeated, so that brings the rule in too. */
    if (job->abi && case_interface(job->check) != INTERFACE_TUNER && plan_binds(plan, own) &&
        !(job->check->flags & CASE_MISUSES) && (*plan->options.cases || plan_covers(plan, misuse)))
        for (int i = 0; i < finding->misuse_count; i++)
            charges[count++] = misuse_charge(misuse, finding, i);
    for (int i = 0; i < finding->slip_count; i++) {
        const struct rule *rule = rule_find(finding->slips[i].rule);
        if ((plan_binds(plan, own) || rule == own) && !(job->check->flags & CASE_MISUSES) &&
            (*plan->options.cases || plan_covers(plan, rule)))
            charges[count++] = slip_charge(plan, finding, &finding->slips[i]);
    }
    return count;
}

/* Damaged input excuses all but a crash, whichever case it was in. */
static int garbled_charge(const struct check_plan *plan, const struct case_finding *finding,
                          struct charge *charge)
{
    *charge = (struct charge){rule_find(GARBLE_RULE), finding->status, *finding};
    if (finding->verdict == WORLD_CRASHED)
        charge->status = plan_binds(plan, charge->rule) ? STATUS_FAIL : STATUS_MISSED;
    else if (finding->verdict != WORLD_SKIPPED)
        *charge = (struct charge){charge->rule, STATUS_PASS, {.digest = finding->digest}};
    return 1;
}

int verdict_charges(const struct check_plan *plan, const struct attempt *attempt,
                    const struct case_finding *finding, struct charge charges[MOST_CHARGES])
{
    if (attempt_is_garbled(attempt))
        return garbled_charge(plan, finding, charges);
    int count = charges_by_rule(plan, attempt, finding, charges), kept = 0;
    if (!setup_is_guessed(&attempt->job.setup))
        return count;
    /* A guessed setting may turn a promise off, so only a crash or a stuck call is a failure. */
    for (struct charge *charge = charges; charge < charges + count; charge++) {
        if (charge->status == STATUS_FAIL)
            charge->status =
                finding->inexcusable && !strcmp(charge->finding.id.signature, finding->id.signature)
                    ? STATUS_FAIL
                    : STATUS_MISSED;
        charge->rule = rule_find(SETTINGS_RULE);
        if (charge->status == STATUS_PASS || charge->status >= STATUS_MISSED)
            charges[kept++] = *charge;
    }
    return kept;
}

enum check_verdict verdict_on_check(const size_t counts[STATUSES], bool cut_short)
{
    if (counts[STATUS_FAIL])
        return CHECK_FAILED;
    return counts[STATUS_NO_VERDICT] || cut_short ? CHECK_NO_VERDICT : CHECK_PASSED;
}

const char *check_verdict_name(enum check_verdict verdict)
{
    return (const char *[]){"passed", "failed", "no verdict"}[verdict];
}
