#include "conformance/runner/verdict.h"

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
    const struct plugin_abi *abi = plugin_abi(trial->abi);
    bool connects = !strcmp(outcome->call, "connect") || !strcmp(outcome->call, "accept");
    bool may_block = abi && (connects ? abi->blocking_connect : !strcmp(outcome->call, "flush"));
    return !may_block;
}

static void reword(struct finding *finding, const char *lead)
{
    char observed[sizeof finding->observed] = "";
    APPEND(observed, "%s%s", lead, finding->observed);
    memcpy(finding->observed, observed, sizeof observed);
}

static void note_what_happened(const struct world_outcome *outcome, struct finding *finding)
{
    reword(finding, phrase("it %s: ", world_verdict_name(outcome->verdict)).text);
    for (size_t i = outcome->entry_count; i-- > 0;)
        if (outcome->entries[i].kind == WORLD_NOTE &&
            !strstr(finding->observed, outcome->entries[i].text))
            reword(finding, phrase("%s; ", outcome->entries[i].text).text);
    finding->status = STATUS_NOTE;
}

static void judge_failure(const struct check_plan *plan, const struct trial *trial,
                          const struct world_outcome *outcome, struct finding *finding)
{
    const struct rule *own = rule_find(trial->check->rule), *blamed = rule_find(outcome->label);
    bool elsewhere = blamed && blamed != own && rule_holds_everywhere(blamed);
    bool inexcusable = is_inexcusable(trial, outcome), binds = plan_binds(plan, own);
    if (outcome->verdict == WORLD_HUNG && trial->may_fail && !inexcusable) {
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
        finding->status = elsewhere ? STATUS_UNJUDGED : STATUS_MISSED;
    }
}

void verdict_on_run(const struct check_plan *plan, const struct trial *trial,
                    const struct world_outcome *outcome, struct finding *finding)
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

static struct charge own_charge(const struct rule *own, const struct finding *finding)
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

static struct charge misuse_charge(const struct finding *finding, int index)
{
    struct charge charge = {rule_find(MISUSE_RULE), STATUS_FAIL, *finding};
    struct finding *worded = &charge.finding;
    snprintf(worded->expected, sizeof worded->expected, "no misuse of libfabric, verbs or CUDA");
    snprintf(worded->observed, sizeof worded->observed, "%s", finding->misuses[index].text);
    *worded->detail = '\0';
    worded->id = finding->misuses[index].id;
    return charge;
}

int verdict_charges(const struct check_plan *plan, const struct attempt *attempt,
                    const struct finding *finding, struct charge charges[MOST_CHARGES])
{
    const struct case_run *job = &attempt->job;
    const struct rule *own = rule_find(job->check->rule);
    int count = 0;
    if (!job->borrowed)
        charges[count++] = own_charge(own, finding);
    /* A failure that ends a case is always shown, or a narrow check would pass with a skip. */
    if (finding->charged && (!job->borrowed || plan_covers(plan, finding->charged)))
        charges[count++] = (struct charge){finding->charged, STATUS_FAIL, *finding};
    /* --case is how a misuse is repeated, so that brings the rule in too. */
    if (job->abi && plan_binds(plan, own) && !(job->check->flags & CASE_MISUSES) &&
        (*plan->options.cases || plan_covers(plan, rule_find(MISUSE_RULE))))
        for (int i = 0; i < finding->misuse_count; i++)
            charges[count++] = misuse_charge(finding, i);
    return count;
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
