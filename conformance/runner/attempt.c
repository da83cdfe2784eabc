#include "conformance/runner/attempt.h"

#include "common/units.h"
#include "conformance/audit.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_VARIABLES = 16,
    WARNINGS_SHOWN = 4,
    OUTPUT_SHOWN = 1200
};

const char *status_name(enum status status)
{
    static const char *const names[STATUSES] = {
        [STATUS_SKIP] = "skip", [STATUS_PASS] = "pass",   [STATUS_UNJUDGED] = "skip",
        [STATUS_NOTE] = "note", [STATUS_MISSED] = "note", [STATUS_WAIVED] = "waived",
        [STATUS_FAIL] = "fail",
    };
    return names[status];
}

bool attempt_is_simulated(const struct plan *plan, const struct attempt *attempt)
{
    return plan_is_simulated(plan) && !(attempt->job.check->flags & CASE_LIVE);
}

void attempt_prepare(const struct plan *plan, const struct job *job, struct attempt *attempt)
{
    const struct check_options *options = &plan->options;
    *attempt = (struct attempt){.job = *job};
    if (!attempt_is_simulated(plan, attempt))
        return;
    bool given = options->world.faults && *options->world.faults;
    if (!(job->check->flags & CASE_NO_FAULTS)) {
        attempt->faults = plan->faults;
        attempt->faults.random[FAULT_SURVIVABLE] |= job->random_faults && !given;
    }
    /* With --case, --fault is the whole list: that is how a shrunk failure is repeated. */
    char ignored[FAULT_ERROR_MAX];
    if (job->check->faults && !(given && *options->cases))
        fault_list_parse(&attempt->faults, job->check->faults, ignored);
    fault_list_choose(&attempt->faults, job->seed, job->ranks, plan->rails);
}

/* Appends, and replaces whatever could upset a terminal, XML or JSON. */
PRINTF_LIKE(3, 4) static void append(char *text, size_t size, const char *format, ...)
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

#define APPEND(field, ...) append(field, sizeof(field), __VA_ARGS__)

static void one_line(char *text)
{
    while ((text = strchr(text, '\n')))
        *text = ' ';
}

static void gather_notes(const struct world_outcome *outcome, struct finding *finding)
{
    for (size_t i = 0; i < outcome->entry_count; i++) {
        const struct world_entry *entry = &outcome->entries[i];
        if (entry->kind == WORLD_NOTE && !strstr(finding->observed, entry->text))
            APPEND(finding->observed, "%s%s", *finding->observed ? "; " : "", entry->text);
    }
}

static void gather_misuse(const struct world_outcome *outcome, struct finding *finding)
{
    for (size_t i = 0; i < outcome->entry_count && !*finding->misuse; i++)
        if (outcome->entries[i].kind == WORLD_MISUSE)
            APPEND(finding->misuse, "%s", outcome->entries[i].text);
}

static void gather_detail(const struct world_outcome *outcome, struct finding *finding)
{
    int warnings = 0;
    for (size_t i = 0; i < outcome->entry_count; i++) {
        const struct world_entry *entry = &outcome->entries[i];
        if (entry->kind == WORLD_LOG && entry->value == NCCL_LOG_WARN &&
            !strstr(outcome->observed, entry->text) && warnings++ < WARNINGS_SHOWN)
            APPEND(finding->detail, "rank %d warned: %.240s\n", entry->rank, entry->text);
    }
    if (*finding->misuse)
        APPEND(finding->detail, "misuse: %.300s\n", finding->misuse);
    if (*outcome->detail)
        APPEND(finding->detail, "%s\n", outcome->detail);
    if (outcome->verdict == WORLD_CRASHED)
        APPEND(finding->detail, "%.*s", OUTPUT_SHOWN, outcome->output);
}

static bool includes(const struct check_case *check, const struct rule *rule)
{
    return check->includes &&
           strstr(phrase(" %s ", check->includes).text, phrase(" %s ", rule->id).text);
}

static void judge_failure(const struct plan *plan, const struct check_case *check,
                          const struct world_outcome *outcome, struct finding *finding)
{
    const struct rule *own = rule_find(check->rule), *charged = rule_find(outcome->label);
    if (own->level == RULE_UNSPECIFIED) {
        finding->status = STATUS_NOTE;
        gather_notes(outcome, finding);
        APPEND(finding->observed, "%s%s: %s", *finding->observed ? "; then it " : "it ",
               world_verdict_name(outcome->verdict), outcome->observed);
        return;
    }
    APPEND(finding->expected, "%s", outcome->expected);
    APPEND(finding->observed, "%s", outcome->observed);
    gather_detail(outcome, finding);
    bool binds = plan_binds(plan, own), elsewhere = charged && charged != own;
    finding->charged = elsewhere && binds ? charged : NULL;
    finding->status = elsewhere && !includes(check, charged) ? STATUS_UNJUDGED
                      : binds                                ? STATUS_FAIL
                                                             : STATUS_MISSED;
}

static void judge(const struct plan *plan, const struct trial *trial,
                  const struct world_outcome *outcome, struct finding *finding)
{
    const struct rule *own = rule_find(trial->check->rule);
    finding->verdict = outcome->verdict;
    finding->digest = outcome->digest;
    gather_misuse(outcome, finding);
    if (outcome->verdict == WORLD_PASSED) {
        finding->status = own->level == RULE_UNSPECIFIED ? STATUS_NOTE : STATUS_PASS;
        gather_notes(outcome, finding);
    } else if (outcome->verdict == WORLD_SKIPPED) {
        APPEND(finding->observed, "%s", outcome->observed);
    } else if (outcome->verdict == WORLD_UNSUPPORTED) {
        finding->status = STATUS_UNJUDGED;
        APPEND(finding->observed, "the simulator cannot carry it: %s; try --on live",
               outcome->observed);
    } else if (outcome->verdict == WORLD_HUNG && trial->may_fail) {
        APPEND(finding->observed, "a fatal fault left it waiting: %s", outcome->observed);
    } else {
        judge_failure(plan, trial->check, outcome, finding);
    }
    one_line(finding->expected);
    one_line(finding->observed);
    one_line(finding->misuse);
}

static bool may_fail(const struct plan *plan, const struct attempt *attempt)
{
    const char *transport = plan->transports[attempt->job.transport];
    const char *rails = getenv("RAILYARD_RAILS");
    bool fails_over = transport && strcasecmp(transport, "rdma") == 0 && plan->rails > 1 &&
                      !(rails && strcmp(rails, "1") == 0);
    return fault_list_severity(&attempt->faults) > (fails_over ? FAULT_FAILOVER : FAULT_SURVIVABLE);
}

static const char *obstacle(const struct plan *plan, const struct attempt *attempt,
                            char complaint[FAULT_ERROR_MAX])
{
    unsigned flags = attempt->job.check->flags;
    if (flags & CASE_SIMULATED && !plan_is_simulated(plan))
        return "needs the simulator";
    if (flags & CASE_LIVE && plan_is_simulated(plan) && !plan->file.is_ours)
        return "needs real processes: use --on live";
    if (!fault_list_fits(&attempt->faults, attempt->job.ranks, INT_MAX, complaint))
        return complaint;
    return NULL;
}

static struct world_options world_of(const struct plan *plan, const struct attempt *attempt)
{
    struct world_options world = plan->options.world;
    bool simulated = attempt_is_simulated(plan, attempt);
    if (world.on == WORLD_SIM && !simulated) {
        world.on = WORLD_LIVE;
        world.platform = world.provider = NULL;
    }
    world.seed = attempt->job.seed;
    world.ranks = attempt->job.ranks;
    uint64_t real_time = plan->options.long_run ? 60 * SECOND
                         : attempt->impatient   ? SECOND
                                                : 8 * SECOND;
    world.spin_ns = world.stall_ns ? world.stall_ns : real_time;
    /* Under a fatal fault our own transport is held to an error, which its time-outs may bring. */
    uint64_t time_outs = plan->file.is_ours && may_fail(plan, attempt) ? 50 * SECOND : 0;
    if (simulated)
        world.stall_ns = 10 * SECOND + time_outs + fault_list_delay_ns(&attempt->faults);
    else if (!world.stall_ns)
        world.stall_ns = real_time;
    return world;
}

static void run_case(struct rank *rank, void *argument)
{
    const struct trial *trial = argument;
    trial->check->run(rank, trial);
}

static void run_in_world(const struct plan *plan, const struct attempt *attempt,
                         struct finding *finding, struct story *story)
{
    const struct job *job = &attempt->job;
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    struct trial trial = {
        .faults = faults,
        .check = job->check,
        .plugin = job->abi ? plan->file.path : NULL,
        .abi = job->abi,
        .transport = plan->transports[job->transport],
        .rails = plan->rails,
        .messages = job->messages,
        .thorough = job->thorough,
        .long_run = plan->options.long_run,
        .faulty = attempt->faults.count > 0,
        .may_fail = may_fail(plan, attempt),
        .narrate = story != NULL,
    };
    struct phrase transport =
        phrase("RAILYARD_TRANSPORT=%s", trial.transport ? trial.transport : "");
    const char *environment[MOST_VARIABLES + 1] = {trial.transport ? transport.text : NULL};
    size_t count = trial.transport != NULL;
    for (const char *const *own = job->check->environment; own && *own && count < MOST_VARIABLES;)
        environment[count++] = *own++;
    struct world_options world = world_of(plan, attempt);
    world.environment = environment;
    world.faults = (const char *[]){trial.faulty ? faults : NULL, NULL};
    world.record_events = story && world.on == WORLD_SIM;
    struct world_outcome outcome;
    struct error error;
    audit_begin();
    bool ran = world_run(&world, run_case, &trial, &outcome, &error);
    audit_end(ran ? &outcome : NULL, plan->file.is_ours ? NULL : job->check->rule);
    if (!ran) {
        finding->status = STATUS_UNJUDGED;
        APPEND(finding->observed, "the run could not start: %s", error.text);
        return;
    }
    judge(plan, &trial, &outcome, finding);
    if (story)
        story_end(story, &outcome);
    world_outcome_free(&outcome);
}

void attempt_run(const struct plan *plan, const struct attempt *attempt, struct finding *finding,
                 struct story *story)
{
    *finding = (struct finding){.status = STATUS_SKIP, .verdict = WORLD_SKIPPED};
    char complaint[FAULT_ERROR_MAX];
    const char *reason = obstacle(plan, attempt, complaint);
    uint64_t start = monotonic_ns();
    if (reason)
        APPEND(finding->observed, "%s", reason);
    else
        run_in_world(plan, attempt, finding, story);
    finding->wall_ns = monotonic_ns() - start;
}
