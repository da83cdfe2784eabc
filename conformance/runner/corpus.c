#include "conformance/runner/corpus.h"

#include "common/units.h"
#include "conformance/runner/aims.h"
#include "conformance/runner/lists.h"
#include "conformance/runner/tours.h"

#include <string.h>
#include <sys/param.h>

enum {
    CONTESTANTS = 3,
    MOST_BRED_MESSAGES = 300
};

struct corpus_entry {
    struct attempt attempt;
    uint64_t cpu_ns, children;
    struct sim_site *sites;
    size_t site_count;
};

void corpus_add(struct corpus *corpus, const struct attempt *attempt, uint64_t cpu_ns,
                const struct sim_sites *sites)
{
    struct sim_site *copy = list_new(sites->count, sizeof *copy);
    memcpy(copy, sites->each, sites->count * sizeof *copy);
    *APPENDED(corpus->entries, corpus->count) =
        (struct corpus_entry){*attempt, cpu_ns, 0, copy, sites->count};
}

/* Of a few, the one on which the least time has been spent. */
static struct corpus_entry *choose_parent(struct corpus *corpus)
{
    struct corpus_entry *best = NULL;
    for (int i = 0; i < CONTESTANTS; i++) {
        struct corpus_entry *entry = &corpus->entries[random_below(&corpus->random, corpus->count)];
        if (!best || entry->cpu_ns * (entry->children + 1) < best->cpu_ns * (best->children + 1))
            best = entry;
    }
    best->children++;
    return best;
}

/* At a place that the parent reached, on some later visit, and perhaps for good. Most places are
 * those of a plugin's start, which are visited once, so those of transfers get a second chance. */
static bool aim_fault(struct random *random, const struct check_plan *plan,
                      const struct corpus_entry *parent, struct fault *fault)
{
    const struct sim_site *site = NULL;
    for (int tries = 0; parent->site_count && tries < 3; tries++)
        if (!site || !(site->call & FAULT_CALL_TRANSFER))
            site = &parent->sites[random_below(random, parent->site_count)];
    if (!site || site->kind == FAULT_GARBLE || !site_is_wanted(plan, site))
        return false;
    *fault = fault_aimed_at(site);
    fault->after = random_below(random, 1 << random_below(random, 7));
    if (site->kind == FAULT_EAGAIN) {
        fault->count = 1 << random_below(random, 9);
    } else if (random_chance(random, 0.4)) {
        fault->count = FAULT_FOREVER;
        fault->caller = 0;
        fault->after = random_below(random, 8 << random_below(random, 7));
    }
    return true;
}

static void add_fault(struct random *random, const struct check_plan *plan,
                      const struct corpus_entry *parent, struct attempt *attempt)
{
    static const char *const words[] = {
        "random",      "random",     "random-fatal",
        "random-rail", "priorities", "odd:trait=bound-regions,odd:trait=old-library"};
    struct fault_list drawn = {.count = 1};
    if (random_chance(random, 0.5) || !aim_fault(random, plan, parent, drawn.faults)) {
        char ignored[FAULT_ERROR_MAX];
        const char *word = words[random_below(random, COUNT_OF(words))];
        bool of_verbs = *word == 'o' && plan->options.world.interface == SIM_VERBS;
        drawn.count = 0;
        fault_list_parse(&drawn, of_verbs ? "random-device" : word, ignored);
        fault_list_choose(&drawn, random_next(random), attempt->job.ranks,
                          plan_rails(plan, &attempt->job));
    }
    if (drawn.count && attempt->faults.count < MOST_BRED_FAULTS)
        attempt->faults.faults[attempt->faults.count++] =
            drawn.faults[random_below(random, drawn.count)];
}

/* Keeps the setup and the faults, unless they hold things up for longer than other cases allow. */
static void change_case(struct random *random, const struct check_plan *plan,
                        struct attempt *attempt)
{
    struct case_run *job = &attempt->job;
    if (fault_list_delay_ns(&attempt->faults) > SECOND)
        return;
    struct case_run other = plan->fixed[random_below(random, plan->fixed_count)];
    for (int tries = 0; tries < 100 && !(job_is_a_stop(&other) && other.check->flags & CASE_SEEDED);
         tries++)
        other = plan->fixed[random_below(random, plan->fixed_count)];
    if (!job_is_a_stop(&other) || other.check->flags & CASE_NO_FAULTS || other.ranks < job->ranks)
        return;
    other.setup = job->setup;
    other.seed = job->seed;
    *job = other;
}

static void change_one_thing(struct random *random, const struct check_plan *plan,
                             const struct corpus_entry *parent, struct attempt *attempt)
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
        change_case(random, plan, attempt);
        break;
    case 3:
        if (attempt->faults.count)
            fault_list_remove(&attempt->faults, random_below(random, attempt->faults.count));
        break;
    default:
        add_fault(random, plan, parent, attempt);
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

bool corpus_breed(struct corpus *corpus, const struct check_plan *plan, struct attempt *attempt)
{
    struct random *random = &corpus->random;
    if (!corpus->count)
        return false;
    const struct corpus_entry *parent = choose_parent(corpus);
    *attempt = parent->attempt;
    struct case_run *job = &attempt->job;
    if (add_setting(random, plan, job))
        attempt->faults.count = 0;
    else
        for (uint64_t changes = 1 + random_below(random, 3); changes > 0; changes--)
            change_one_thing(random, plan, parent, attempt);
    job->thorough = plan->options.long_run;
    job->seed = random_chance(random, 0.5) ? random_below(random, UINT32_MAX) : job->seed;
    job->messages = MIN(job->messages, job->check->flags & CASE_SWARM ? MOST_BRED_MESSAGES
                                                                      : job_default_messages(job));
    return true;
}

void corpus_release(struct corpus *corpus)
{
    for (size_t i = 0; i < corpus->count; i++)
        free(corpus->entries[i].sites);
    free(corpus->entries);
}
