#include "conformance/runner/aims.h"

#include "conformance/runner/lists.h"
#include "conformance/runner/verdict.h"

#include <search.h>

enum {
    REFUSALS = 3,
    /* Headers come first. A write's is seldom more than its completion data. */
    BYTES_OF_A_SEND = 192,
    BYTES_OF_A_WRITE = 48,
    STRUCK_DELAY = 8 /* of a path that a sweep has struck, where nothing could follow it up */
};

struct aim {
    struct sim_site site; /* in its run */
    size_t run;
    uint64_t cpu_ns; /* 0 while it has no run */
    unsigned shots;
    bool is_wanted, was_struck;
};

bool site_is_wanted(const struct check_plan *plan, const struct sim_site *site)
{
    /* Few plugins survive a lack of memory everywhere, and it would crowd out what was asked. */
    const char *rule = site->kind == FAULT_GARBLE                           ? GARBLE_RULE
                       : site->call & (FAULT_CALL_MEMORY | FAULT_CALL_FILE) ? "ERR-1"
                                                                            : NULL;
    return site->caller <= FAULT_MOST_CALLERS && (!rule || plan_covers(plan, rule_find(rule)));
}

struct fault fault_aimed_at(const struct sim_site *site)
{
    struct fault fault = fault_default(site->kind);
    fault.calls = site->call;
    fault.caller = site->caller;
    fault.percent = 100;
    fault.count = site->kind == FAULT_EAGAIN ? REFUSALS : 1;
    return fault;
}

static int by_key(const void *left, const void *right)
{
    uint64_t one = ((const struct aim *)left)->site.key,
             other = ((const struct aim *)right)->site.key;
    return (one > other) - (one < other);
}

static struct aim *aim_at(struct aims *aims, const struct check_plan *plan,
                          const struct sim_site *site)
{
    struct aim **found = tfind(&(struct aim){*site}, &aims->by_key, by_key);
    if (found)
        return *found;
    struct aim *aim = list_or_exit(malloc(sizeof *aim));
    *aim = (struct aim){*site, .is_wanted = site_is_wanted(plan, site)};
    list_or_exit(tsearch(aim, &aims->by_key, by_key));
    return *APPENDED(aims->each, aims->count) = aim;
}

void aims_learn(struct aims *aims, const struct check_plan *plan, const struct attempt *attempt,
                uint64_t cpu_ns, const struct sim_sites *sites)
{
    size_t run = aims->run_count;
    for (const struct sim_site *site = sites->each; site < sites->each + sites->count; site++) {
        struct aim *aim = aim_at(aims, plan, site);
        if (!aim->is_wanted)
            continue;
        aim->was_struck |= site->struck;
        if (!attempt || aim->shots || site->struck || (aim->cpu_ns && aim->cpu_ns < 2 * cpu_ns))
            continue;
        if (run == aims->run_count)
            *APPENDED(aims->runs, aims->run_count) = *attempt;
        *aim = (struct aim){*site, run, cpu_ns + 1, 0, true, aim->was_struck};
    }
}

static unsigned shots_at(const struct sim_site *site)
{
    if (site->kind != FAULT_GARBLE || site->call == FAULT_CALL_MR_REG)
        return 1;
    return site->call == FAULT_CALL_SEND ? BYTES_OF_A_SEND : BYTES_OF_A_WRITE;
}

/* The bytes of all messages take turns. */
static uint64_t cost_of(const struct aim *aim)
{
    if (aim->site.kind == FAULT_GARBLE)
        return aim->cpu_ns * (aim->shots + 1) / shots_at(&aim->site);
    return aim->cpu_ns * (aim->was_struck ? STRUCK_DELAY : 1);
}

bool aims_next(struct aims *aims, bool garbling, struct attempt *attempt)
{
    struct aim *best = NULL;
    for (struct aim **each = aims->each; each < aims->each + aims->count; each++) {
        unsigned shots = shots_at(&(*each)->site);
        if ((*each)->cpu_ns && (shots > 1) == garbling && (*each)->shots < shots &&
            (!best || cost_of(*each) < cost_of(best)))
            best = *each;
    }
    if (!best)
        return false;
    *attempt = aims->runs[best->run];
    struct fault *fault = &attempt->faults.faults[attempt->faults.count++];
    *fault = fault_aimed_at(&best->site);
    fault->amount = best->shots++;
    return true;
}

void aims_release(struct aims *aims)
{
    tdestroy(aims->by_key, free);
    free(aims->each);
    free(aims->runs);
}
