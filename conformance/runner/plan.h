/* What a check is asked to do, and the runs that this comes to. */
#ifndef RAILYARD_CONFORMANCE_PLAN_H
#define RAILYARD_CONFORMANCE_PLAN_H

#include "conformance/runner/catalogue.h"
#include "conformance/runner/variations.h"
#include "harness/plugin.h"
#include "harness/world.h"
#include "sim/faults/spec.h"
#include "sim/platform/platform.h"

enum {
    MOST_TRANSPORTS = 2
};

struct check_options {
    const char *plugin; /* as typed; NULL for our plugin and the native API */
    struct world_options world;
    const char *const *abis, *const *rules, *const *cases, *const *vary; /* each ends with NULL */
    uint64_t seeds, explore_ns;
    uint64_t ranks, messages; /* in place of the cases' own, if not 0 */
    uint64_t workers;
    uint64_t first_round;
    unsigned without;
    bool brief, long_run, fail_fast, own_cases;
    bool counts_cpu; /* in explore_ns */
    bool covering;   /* what the runs reach is wanted */
    bool accepting;  /* failures are about to be waived */
};

/* All but the first are a search's. */
enum run_origin {
    RUN_PLANNED,
    RUN_TOURED,
    RUN_AIMED,
    RUN_SEEDED,
    RUN_BRED,
    RUN_GARBLED,
    RUN_ORIGINS
};

/* One run of one case. */
struct case_run {
    const struct check_case *check;
    int abi;       /* 0 for the native API */
    int transport; /* in the plan's list */
    uint64_t seed;
    uint64_t messages, first_round;
    struct setup setup;
    int ranks;
    unsigned without;
    enum run_origin origin;
    bool random_faults, thorough;
    bool newest;   /* of the versions at which its case runs */
    bool borrowed; /* its own rule is not selected, but it can break one that is */
};

struct check_plan {
    struct check_options options;
    struct plugin_file file;
    unsigned versions[INTERFACES]; /* a bit for each that is checked */
    int abis[PLUGIN_MAX_VERSIONS]; /* those of the net interface, newest first */
    int abi_count;
    const char *transports[MOST_TRANSPORTS]; /* one NULL for a plugin that is not ours */
    int transport_count;
    struct fault_list faults; /* from --fault */

    char platform[PATH_MAX], profile[32]; /* of a simulated world */
    char profiles[MOST_TRANSPORTS][32];   /* a real libfabric may give each transport another */
    char libfabric[16];                   /* its version, or empty for the fake provider */
    struct platform hardware;
    int rails;
    char remarks[2048]; /* lines for the user on what was chosen, and why */

    struct variations varied;  /* those of --vary, and then the machines that seeds choose among */
    size_t named_count;        /* of the former */
    struct variations guessed; /* for CASE_SETTINGS */

    struct case_run *fixed, *seeded; /* the latter are repeated for each seed */
    size_t fixed_count, seeded_count;
};

/* False, with nothing to free, for bad options or a file that is no plugin. */
bool plan_make(struct check_plan *plan, const struct check_options *options, struct error *error);
void plan_release(struct check_plan *plan);

/* The versions at which the case runs, newest first. Gives how many. */
int plan_versions_of(const struct check_plan *plan, const struct check_case *check, int abis[]);
uint64_t plan_job_count(const struct check_plan *plan);
struct case_run plan_job(const struct check_plan *plan, uint64_t index);

enum {
    MOST_FOLLOW_UPS = FEATURES
};

/* The runs that go on where this one stopped, or around what it met. Gives how many. */
int plan_follow_ups(const struct check_plan *plan, const struct case_run *job, bool failed,
                    uint64_t next_round, struct case_run follow_ups[MOST_FOLLOW_UPS]);

/* Whether the selectors are known, and whether they take in a rule or a case. */
bool selection_check(const struct check_options *options, struct error *error);
bool selection_has_rule(const struct check_options *options, const struct rule *rule);
bool selection_has_case(const struct check_options *options, const struct check_case *check);

/* Whether the plan reports on the rule. */
bool plan_covers(const struct check_plan *plan, const struct rule *rule);
/* Whether breaking the rule fails this plugin. */
bool plan_binds(const struct check_plan *plan, const struct rule *rule);
bool plan_takes_all_versions(const struct check_plan *plan);
bool plan_is_simulated(const struct check_plan *plan);
int plan_rails(const struct check_plan *plan, const struct case_run *job);
/* A case that sets variables, or leaves the simulator, has its own idea of the world. */
bool case_can_be_varied(const struct check_case *check);
/* How many messages the case sends when left alone. */
uint64_t job_default_messages(const struct case_run *job);

#endif
