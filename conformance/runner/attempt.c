#include "conformance/runner/attempt.h"

#include "common/random.h"
#include "common/units.h"
#include "conformance/audit.h"
#include "conformance/runner/reach.h"
#include "conformance/runner/signature.h"
#include "conformance/runner/verdict.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MOST_VARIABLES = 16
};

bool attempt_is_simulated(const struct check_plan *plan, const struct attempt *attempt)
{
    return plan_is_simulated(plan) && !(attempt->job.check->flags & CASE_LIVE);
}

bool attempt_is_garbled(const struct attempt *attempt)
{
    bool garbled = attempt->job.check->flags & CASE_GARBLES;
    for (size_t i = 0; i < attempt->faults.count; i++)
        garbled |= attempt->faults.faults[i].kind == FAULT_GARBLE;
    return garbled;
}

void attempt_prepare(const struct check_plan *plan, const struct case_run *job,
                     struct attempt *attempt)
{
    const struct check_options *options = &plan->options;
    *attempt = (struct attempt){.job = *job};
    if (!attempt_is_simulated(plan, attempt))
        return;
    bool given = options->world.faults && *options->world.faults;
    if (!(job->check->flags & CASE_NO_FAULTS)) {
        attempt->faults = plan->faults;
        bool chosen = job->random_faults && !given;
        attempt->faults.random[FAULT_SURVIVABLE] |= chosen;
        attempt->faults.random[FAULT_RANDOM_DEVICE] |=
            chosen && options->world.interface == SIM_VERBS;
        attempt->faults.random[FAULT_RANDOM_SOCKET] |=
            chosen && options->world.interface != SIM_LIBFABRIC;
    }
    /* With --case, --fault is the whole list: that is how a shrunk failure is repeated. */
    char ignored[FAULT_ERROR_MAX];
    if (job->check->faults && !(given && *options->cases))
        fault_list_parse(&attempt->faults, job->check->faults, ignored);
    if (job->random_faults && !given && !(job->check->flags & CASE_NO_FAULTS) &&
        random_scramble(job->seed) % 4 == 0)
        fault_list_parse(&attempt->faults, "priorities", ignored);
    size_t spelt_out = attempt->faults.count;
    fault_list_choose(&attempt->faults, job->seed, job->ranks, plan_rails(plan, job));
    for (size_t i = attempt->faults.count; job->without & FEATURE_REFUSALS && i-- > spelt_out;)
        if (attempt->faults.faults[i].kind == FAULT_EAGAIN ||
            attempt->faults.faults[i].kind == FAULT_SMALL_QUEUE)
            fault_list_remove(&attempt->faults, i);
}

static bool may_fail(const struct check_plan *plan, const struct attempt *attempt)
{
    const char *transport = plan->transports[attempt->job.transport];
    const char *rails = getenv("RAILYARD_RAILS");
    if (strstr(phrase("%s,", setup_text(&attempt->job.setup).text).text, "RAILYARD_RAILS=1,"))
        rails = "1";
    bool fails_over = transport && strcasecmp(transport, "rdma") == 0 &&
                      plan_rails(plan, &attempt->job) > 1 && !(rails && strcmp(rails, "1") == 0);
    return fault_list_severity(&attempt->faults) > (fails_over ? FAULT_FAILOVER : FAULT_SURVIVABLE);
}

static const char *obstacle(const struct check_plan *plan, const struct attempt *attempt,
                            char complaint[FAULT_ERROR_MAX])
{
    unsigned flags = attempt->job.check->flags;
    if (flags & CASE_SIMULATED && !plan_is_simulated(plan))
        return "needs the simulator";
    if (flags & CASE_LIVE && plan_is_simulated(plan) && !plan->file.is_railyard)
        return "needs real processes: use --on live";
    if (flags & CASE_LIVE && plan_is_simulated(plan) && !host_has_libfabric())
        return "needs real processes, and this host has no libfabric";
    if (!fault_list_fits(&attempt->faults, attempt->job.ranks, INT_MAX, complaint))
        return complaint;
    return NULL;
}

struct world_options attempt_world(const struct check_plan *plan, const struct attempt *attempt)
{
    struct world_options world = plan->options.world;
    bool simulated = attempt_is_simulated(plan, attempt);
    if (world.on == WORLD_SIM && !simulated) {
        world.on = WORLD_LIVE;
        world.platform = world.provider = world.libfabric = NULL;
    }
    world.seed = attempt->job.seed;
    world.ranks = attempt->job.ranks;
    uint64_t real_time = plan->options.long_run ? 60 * SECOND
                         : attempt->impatient   ? SECOND
                                                : 8 * SECOND;
    world.spin_ns = world.stall_ns ? world.stall_ns : real_time;
    /* One endless run must not take the rest of a search's time. */
    world.wall_ns = attempt->job.origin == RUN_PLANNED ? 0 : world.spin_ns + 8 * SECOND;
    /* Under a fatal fault our own transport is held to an error, which its time-outs may bring. */
    uint64_t time_outs = plan->file.is_railyard && may_fail(plan, attempt) ? 50 * SECOND : 0;
    /* A queue pair gives up after 34 s with NCCL's settings. */
    time_outs += world.interface == SIM_VERBS ? 40 * SECOND : 0;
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

static void run_in_world(const struct check_plan *plan, const struct attempt *attempt,
                         struct case_finding *finding, struct story *story)
{
    const struct case_run *job = &attempt->job;
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    bool simulated = attempt_is_simulated(plan, attempt);
    const struct platform *hardware =
        job->setup.each[0] ? &job->setup.each[0]->hardware : &plan->hardware;
    struct trial trial = {
        .faults = faults,
        .check = job->check,
        .plugin = job->abi ? plan->file.path : NULL,
        .abi = job->abi,
        .transport = plan->transports[job->transport],
        .platform = simulated ? hardware : NULL,
        .rails = plan_rails(plan, job),
        .messages = job->messages,
        .first_round = job->first_round,
        .without = job->without,
        .thorough = job->thorough,
        .long_run = plan->options.long_run,
        .faulty = attempt->faults.count > 0,
        .may_fail = may_fail(plan, attempt),
        .varied = *setup_text(&job->setup).text,
        .narrate = story != NULL,
    };
    struct phrase transport =
        phrase("RAILYARD_TRANSPORT=%s", trial.transport ? trial.transport : "");
    const char *environment[MOST_VARIABLES + MOST_AT_ONCE] = {trial.transport ? transport.text
                                                                              : NULL};
    size_t count = trial.transport != NULL;
    for (const char *const *own = job->check->environment; own && *own && count < MOST_VARIABLES;)
        environment[count++] = *own++;
    struct world_options world = attempt_world(plan, attempt);
    setup_apply(&job->setup, &world, environment + count);
    world.environment = environment;
    world.faults = (const char *[]){trial.faulty ? faults : NULL, NULL};
    world.record_events = story && world.on == WORLD_SIM;
    struct world_outcome outcome;
    struct error error;
    if (simulated)
        reach_watch(&world);
    audit_begin();
    bool ran = world_run(&world, run_case, &trial, &outcome, &error);
    if (ran && outcome.verdict == WORLD_HUNG && strstr(outcome.observed, "passed its limit"))
        outcome.verdict = WORLD_SKIPPED;
    finding->offer = audit_offer();
    audit_end(ran ? &outcome : NULL, plan->file.is_railyard ? NULL : job->check->rule);
    finding->novelties = reach_novelties(ran ? &outcome : NULL);
    if (!ran) {
        finding->status = STATUS_NO_VERDICT;
        finding->verdict = WORLD_UNSUPPORTED;
        APPEND(finding->observed, "the run could not start: %s", error.text);
        finding->id = signature_of_text("no-verdict", finding->observed);
        return;
    }
    finding_describe(finding, job->check, &outcome);
    if (outcome.verdict == WORLD_HUNG && job->check->flags & CASE_SETTINGS && job->setup.each[1])
        finding->id = signature_of_hang_with(job->setup.each[1]->text);
    verdict_on_run(plan, &trial, &outcome, finding);
    if (!attempt_is_garbled(attempt))
        finding->novelties += reach_defect(finding->id.signature);
    if (story)
        story_end(story, &outcome);
    world_outcome_free(&outcome);
}

static uint64_t cpu_ns(void)
{
    struct rusage both[2];
    getrusage(RUSAGE_SELF, &both[0]);
    getrusage(RUSAGE_CHILDREN, &both[1]);
    uint64_t sum = 0;
    for (const struct rusage *usage = both; usage < both + 2; usage++)
        sum += (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SECOND +
               (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * MICROSECOND;
    return sum;
}

void attempt_run(const struct check_plan *plan, const struct attempt *attempt,
                 struct case_finding *finding, struct story *story)
{
    *finding = (struct case_finding){.status = STATUS_SKIP, .verdict = WORLD_SKIPPED};
    char complaint[FAULT_ERROR_MAX];
    const char *reason = obstacle(plan, attempt, complaint);
    uint64_t start = monotonic_ns(), cpu = cpu_ns();
    if (reason)
        APPEND(finding->observed, "%s", reason);
    else
        run_in_world(plan, attempt, finding, story);
    finding->wall_ns = monotonic_ns() - start;
    finding->cpu_ns = cpu_ns() - cpu;
}
