#include "conformance/runner/corpus.h"

#include "common/units.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    CONTESTANTS = 3,
    MOST_FAULTS = 8,
    MOST_BRED_MESSAGES = 300,
    MOST_TOURED_MESSAGES = 3000,
    CALLERS = 24, /* that a bred fault chooses among */
    MANY_CALLERS = 100,
    MACHINE_WORTH = 40,
    WORTH_A_SWEEP = 200 /* of every caller, which takes as long as all other cases */
};

struct corpus_entry {
    struct attempt attempt;
    uint64_t wall_ns, children;
};

struct tour {
    struct setup setup;
    uint64_t worth;
    size_t next; /* among the plan's fixed runs */
};

static void *grown(void *list, size_t count, size_t size)
{
    list = reallocarray(list, count + 1, size);
    if (!list)
        err(2, "no memory for the search");
    return list;
}

static void offer_tour(struct corpus *corpus, const struct setup *setup, uint64_t worth)
{
    for (size_t i = 0; i < corpus->tour_count; i++)
        if (memcmp(&corpus->tours[i].setup, setup, sizeof *setup) == 0)
            return;
    corpus->tours = grown(corpus->tours, corpus->tour_count, sizeof *corpus->tours);
    corpus->tours[corpus->tour_count++] = (struct tour){*setup, worth, 0};
}

void corpus_offer(struct corpus *corpus, const struct attempt *attempt,
                  const struct case_finding *finding)
{
    const struct case_run *job = &attempt->job;
    *(job->origin == RUN_TOURED ? &corpus->toured_ns : &corpus->bred_ns) +=
        job->origin == RUN_PLANNED ? 0 : finding->wall_ns;
    /* A setup under which nothing works would make every case fail alike. */
    bool only_machine = job->setup.each[0] && !job->setup.each[1];
    if (job->check->flags & CASE_SETTINGS && finding->verdict != WORLD_PASSED &&
        !finding->only_unflushed)
        return;
    if (job->check->flags & CASE_SETTINGS && *setup_text(&job->setup).text &&
        (finding->novelties || only_machine))
        offer_tour(corpus, &job->setup, finding->novelties + only_machine * MACHINE_WORTH);
    if (!finding->novelties || !case_can_be_varied(job->check) ||
        job->check->flags & (CASE_NO_FAULTS | CASE_LONG))
        return;
    corpus->entries = grown(corpus->entries, corpus->count, sizeof *corpus->entries);
    corpus->entries[corpus->count++] = (struct corpus_entry){*attempt, finding->wall_ns, 0};
}

/* Each case's run at its newest version. Those of the native API read no plugin's settings. */
static bool is_a_stop(const struct case_run *job)
{
    return job->newest && job->abi && !*setup_text(&job->setup).text &&
           case_can_be_varied(job->check) && !(job->check->flags & (CASE_LONG | CASE_SETTINGS));
}

static bool take_tour(struct corpus *corpus, const struct check_plan *plan, struct attempt *attempt)
{
    for (;;) {
        struct tour *best = NULL;
        for (struct tour *tour = corpus->tours; tour < corpus->tours + corpus->tour_count; tour++)
            if (tour->next < plan->fixed_count && (!best || tour->worth > best->worth))
                best = tour;
        if (!best)
            return false;
        struct case_run job = plan->fixed[best->next++];
        if (!is_a_stop(&job) || (job.check->flags & CASE_CALLERS && best->worth < WORTH_A_SWEEP))
            continue;
        job.origin = RUN_TOURED;
        job.setup = best->setup;
        job.messages = MIN(job.messages, MOST_TOURED_MESSAGES);
        attempt_prepare(plan, &job, attempt);
        return true;
    }
}

/* Of a few, the one on which the least time has been spent. */
static struct corpus_entry *choose_parent(struct corpus *corpus)
{
    struct corpus_entry *best = NULL;
    for (int i = 0; i < CONTESTANTS; i++) {
        struct corpus_entry *entry = &corpus->entries[random_below(&corpus->random, corpus->count)];
        if (!best || entry->wall_ns * (entry->children + 1) < best->wall_ns * (best->children + 1))
            best = entry;
    }
    best->children++;
    return best;
}

static void add_fault(struct random *random, const struct check_plan *plan, struct attempt *attempt)
{
    static const char *const aimed[] = {"eagain:count=3",      "eagain:count=1",
                                        "fail:call=transfer",  "fail:call=setup+cuda",
                                        "error:call=transfer", "fail:call=memory"};
    /* Few plugins survive the last everywhere, and it would crowd out what was asked for. */
    size_t aims = COUNT_OF(aimed) - !plan_covers(plan, rule_find("ERR-1"));
    static const char *const others[] = {"random", "random", "random-fatal", "random-rail",
                                         "priorities:depth=3"};
    struct phrase spec = phrase("%s", others[random_below(random, COUNT_OF(others))]);
    if (random_chance(random, 0.6)) {
        const char *aim = aimed[random_below(random, aims)];
        uint64_t callers = strstr(aim, "setup") || strstr(aim, "memory") ? MANY_CALLERS : CALLERS;
        uint64_t after = random_below(random, 1 << random_below(random, 6));
        spec = phrase("%s:after=%lu:caller=%lu", aim, after, 1 + random_below(random, callers));
        /* Or a resource runs out for good, somewhere in the middle. */
        if (callers == MANY_CALLERS && random_chance(random, 0.5))
            spec = phrase("%s:at=%luus:count=all", aim,
                          100 + random_below(random, 256 << random_below(random, 7)));
    }
    struct fault_list drawn = {0};
    char ignored[FAULT_ERROR_MAX];
    fault_list_parse(&drawn, spec.text, ignored);
    fault_list_choose(&drawn, random_next(random), attempt->job.ranks,
                      plan_rails(plan, &attempt->job));
    if (drawn.count && attempt->faults.count < MOST_FAULTS)
        attempt->faults.faults[attempt->faults.count++] =
            drawn.faults[random_below(random, drawn.count)];
}

/* Keeps the setup and the faults. */
static void change_case(struct random *random, const struct check_plan *plan, struct case_run *job)
{
    struct case_run other = plan->fixed[random_below(random, plan->fixed_count)];
    for (int tries = 0; tries < 100 && !(is_a_stop(&other) && other.check->flags & CASE_SEEDED);
         tries++)
        other = plan->fixed[random_below(random, plan->fixed_count)];
    if (!is_a_stop(&other) || other.check->flags & CASE_NO_FAULTS || other.ranks < job->ranks)
        return;
    other.setup = job->setup;
    other.seed = job->seed;
    *job = other;
}

static void change_one_thing(struct random *random, const struct check_plan *plan,
                             struct attempt *attempt)
{
    struct case_run *job = &attempt->job;
    int abis[PLUGIN_MAX_VERSIONS] = {job->abi};
    int abi = abis[random_below(random, plan_versions_of(plan, job->check, abis))];
    switch (random_below(random, 8)) {
    case 0:
        job->abi = abi;
        break;
    case 1:
        job->without ^= job->check->flags & CASE_SWARM ? 1U << random_below(random, FEATURES) : 0;
        break;
    case 2:
        change_case(random, plan, job);
        break;
    case 3:
        if (attempt->faults.count)
            fault_list_remove(&attempt->faults, random_below(random, attempt->faults.count));
        break;
    default:
        add_fault(random, plan, attempt);
    }
}

/* Only the case of settings tries a new mix of them, since it tells which ones work at all. */
static bool add_setting(struct random *random, const struct check_plan *plan, struct case_run *job)
{
    const struct variations *from =
        !plan->guessed.count || (plan->varied.count && random_chance(random, 0.3)) ? &plan->varied
                                                                                   : &plan->guessed;
    if (!(job->check->flags & CASE_SETTINGS) || !from->count || random_chance(random, 0.5))
        return false;
    setup_add(&job->setup, &from->each[random_below(random, from->count)]);
    return true;
}

void corpus_breed(struct corpus *corpus, const struct check_plan *plan, struct attempt *attempt)
{
    struct random *random = &corpus->random;
    if (corpus->toured_ns <= corpus->bred_ns && take_tour(corpus, plan, attempt))
        return;
    *attempt = choose_parent(corpus)->attempt;
    struct case_run *job = &attempt->job;
    if (add_setting(random, plan, job))
        attempt->faults.count = 0;
    else
        for (uint64_t changes = 1 + random_below(random, 3); changes > 0; changes--)
            change_one_thing(random, plan, attempt);
    job->origin = RUN_BRED;
    job->thorough = plan->options.long_run;
    job->seed = random_chance(random, 0.5) ? random_below(random, UINT32_MAX) : job->seed;
    job->messages = MIN(job->messages, job->check->flags & CASE_SWARM ? MOST_BRED_MESSAGES
                                                                      : job_default_messages(job));
}

void corpus_release(struct corpus *corpus)
{
    free(corpus->entries);
    free(corpus->tours);
}
