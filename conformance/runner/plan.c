#include "conformance/runner/plan.h"

#include "common/random.h"
#include "common/units.h"
#include "conformance/runner/survey.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    BRIEF_SHARE = 20,
    OTHER_AGES = 6, /* the most versions of any other interface */
};

bool selection_has_case(const struct check_options *options, const struct check_case *check)
{
    bool named = !*options->cases, in_rule = !*options->rules;
    for (const char *const *name = options->cases; *name; name++)
        named |= strcasecmp(*name, check->name) == 0;
    for (const char *const *selector = options->rules; *selector; selector++)
        in_rule |= rule_matches(rule_find(check->rule), *selector);
    return named && in_rule;
}

bool selection_has_rule(const struct check_options *options, const struct rule *rule)
{
    const struct check_case *check;
    for (size_t i = 0; (check = case_at(i)); i++)
        if (strcmp(check->rule, rule->id) == 0 && selection_has_case(options, check))
            return true;
    return false;
}

static bool selects_a_rule(const char *selector)
{
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (rule_matches(rule, selector))
            return true;
    return false;
}

bool selection_check(const struct check_options *options, struct error *error)
{
    for (const char *const *selector = options->rules; *selector; selector++)
        if (!selects_a_rule(*selector))
            return rule_lookup(*selector, error);
    for (const char *const *name = options->cases; *name; name++) {
        const struct check_case *check = case_lookup(*name, error);
        if (!check)
            return false;
        if (!selection_has_case(options, check))
            return error_set(error, "case %s is of %s, which --rule leaves out", check->name,
                             check->rule);
    }
    return true;
}

static bool is_narrowed(const struct check_options *options)
{
    return *options->rules || *options->cases;
}

static bool takes_all_versions(const struct check_options *options)
{
    bool all = !*options->abis;
    for (const char *const *word = options->abis; *word; word++)
        all |= strcasecmp(*word, "all") == 0;
    return all;
}

bool plan_takes_all_versions(const struct check_plan *plan)
{
    return takes_all_versions(&plan->options);
}

static bool suits_interface(const struct check_plan *plan, const struct rule *rule)
{
    unsigned interfaces = rule_topic(rule)->interfaces;
    return !interfaces ||
           (plan_is_simulated(plan) && interfaces >> plan->options.world.interface & 1);
}

bool plan_covers(const struct check_plan *plan, const struct rule *rule)
{
    const struct check_options *options = &plan->options;
    const struct topic *topic = rule_topic(rule);
    /* A bare --abi means the net interface, and a table that is absent is missed only by name. */
    bool is_meant = takes_all_versions(options) || (!topic->native && !topic->table);
    bool is_there = topic->native || plugin_file_versions(&plan->file, topic->table);
    if ((topic->native && options->plugin) || !((is_meant && is_there) || is_narrowed(options)))
        return false;
    return suits_interface(plan, rule) && selection_has_rule(options, rule);
}

bool plan_binds(const struct check_plan *plan, const struct rule *rule)
{
    return rule->level == RULE_MUST || (rule->level == RULE_PROMISE && plan->file.is_railyard);
}

bool plan_is_simulated(const struct check_plan *plan)
{
    return plan->options.world.on == WORLD_SIM;
}

int plan_rails(const struct check_plan *plan, const struct case_run *job)
{
    const struct variation *machine = job->setup.each[0];
    return machine && machine->platform
               ? fault_rails(machine->hardware.nics, machine->hardware.gpus)
               : plan->rails;
}

bool case_can_be_varied(const struct check_case *check)
{
    return !check->environment && !(check->flags & (CASE_LIVE | CASE_COLD));
}

/* The versions that the plugin exports of the other tables whose rules are selected. */
static unsigned other_versions(const struct check_plan *plan)
{
    unsigned versions = 0;
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (plan_covers(plan, rule))
            versions |= plan->file.tables[rule_topic(rule)->table];
    return versions;
}

static bool want_version(const struct check_plan *plan, const char *word, unsigned *wanted,
                         struct error *error)
{
    uint64_t abi;
    if (strcasecmp(word, "all") == 0)
        return true;
    if (!count_parse(word + (*word == 'v' || *word == 'V'), &abi, error) || abi > INTERFACE_NEWEST)
        abi = 0;
    *wanted |= 1U << abi;
    if (other_versions(plan) >> abi & 1)
        return true;
    if (!plugin_abi((int)abi))
        return error_set(error,
                         "--abi takes a version from %d to %d, or all; not '%.40s'. With --rule "
                         "GIN it takes one of the plugin's GIN or tuner tables",
                         PLUGIN_OLDEST, PLUGIN_NEWEST, word);
    if (!plugin_file_exports(&plan->file, (int)abi)) {
        error_set(error, "%.800s does not export v%d; it has", plan->file.path, (int)abi);
        for (int i = 0; i < plan->file.version_count; i++)
            error_set(error, "%s v%d", error->text, plan->file.versions[i]);
        return false;
    }
    return true;
}

static bool choose_versions(struct check_plan *plan, struct error *error)
{
    unsigned wanted = takes_all_versions(&plan->options) ? ~0U : 0;
    for (const char *const *word = plan->options.abis; *word; word++)
        if (!want_version(plan, *word, &wanted, error))
            return false;
    for (int interface = 0; interface < INTERFACES; interface++)
        plan->versions[interface] = plugin_file_versions(&plan->file, interface) & wanted;
    for (int abi = PLUGIN_NEWEST; abi >= PLUGIN_OLDEST; abi--)
        if (plan->versions[INTERFACE_NET] >> abi & 1)
            plan->abis[plan->abi_count++] = abi;
    return true;
}

uint64_t job_default_messages(const struct case_run *job)
{
    uint64_t full = job->check->messages;
    return job->thorough ? full : MAX(full / BRIEF_SHARE, MIN(full, 1));
}

static void scale(const struct check_plan *plan, struct case_run *job)
{
    const struct check_options *options = &plan->options;
    const struct check_case *check = job->check;
    job->ranks = check->flags & CASE_ANY_RANKS && options->ranks ? (int)options->ranks
                 : check->ranks                                  ? check->ranks
                                                                 : 2;
    job->messages =
        check->messages && options->messages ? options->messages : job_default_messages(job);
}

int plan_versions_of(const struct check_plan *plan, const struct check_case *check, int abis[])
{
    int count = 0;
    if (rule_topic(rule_find(check->rule))->native)
        abis[count++] = 0;
    else
        for (int abi = INTERFACE_NEWEST, interface = case_interface(check); abi > 0; abi--)
            if (plan->versions[interface] >> abi & 1 && case_applies(check, abi))
                abis[count++] = abi;
    return count;
}

static bool repeats_for_seeds(const struct check_plan *plan, const struct case_run *job)
{
    const struct check_case *check = job->check;
    const struct rule *rule = rule_find(check->rule);
    if (!(plan->options.seeds || plan->options.explore_ns) ||
        (check->flags & CASE_SIMULATED && !plan_is_simulated(plan)))
        return false;
    return (is_narrowed(&plan->options) && !job->borrowed) ||
           (check->flags & CASE_SEEDED && plan_binds(plan, rule));
}

/* Whether a rule is selected that the cases of others can break. */
static bool borrows(const struct check_plan *plan)
{
    const struct rule *rule;
    for (size_t i = 0; !*plan->options.cases && !plan->options.own_cases && (rule = rule_at(i));
         i++)
        if (rule_holds_everywhere(rule) && plan_covers(plan, rule))
            return true;
    return false;
}

static bool is_wanted(const struct check_plan *plan, const struct check_case *check, bool borrowed)
{
    const struct rule *rule = rule_find(check->rule);
    if (!suits_interface(plan, rule))
        return false;
    bool selected = selection_has_case(&plan->options, check) && plan_covers(plan, rule);
    bool of_net = !rule_topic(rule)->native && rule_topic(rule)->table == INTERFACE_NET;
    return borrowed ? !selected && plan_binds(plan, rule) && of_net : selected;
}

static void add_variations(struct check_plan *plan, const struct case_run *job,
                           const struct variation *each, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct case_run *varied = &plan->fixed[plan->fixed_count++];
        *varied = *job;
        setup_add(&varied->setup, &each[i]);
    }
}

/* These come last, so that what they reach first is what only they can reach. */
static void add_varied_jobs(struct check_plan *plan)
{
    for (size_t i = 0, plain = plan->fixed_count; i < plain; i++) {
        const struct case_run *job = &plan->fixed[i];
        bool of_settings = job->check->flags & CASE_SETTINGS;
        if (!job->newest || !case_can_be_varied(job->check))
            continue;
        add_variations(plan, job, plan->varied.each,
                       of_settings ? plan->varied.count : plan->named_count);
        add_variations(plan, job, plan->guessed.each, of_settings ? plan->guessed.count : 0);
    }
}

static bool takes_too_long(const struct check_options *options, const struct check_case *check)
{
    if (options->long_run || *options->cases)
        return false;
    if (check->flags & CASE_CALLERS && (options->brief || options->explore_ns))
        return options->brief;
    return check->flags & CASE_LONG;
}

/* Adds the case's run at its `age`-th newest version. */
static void add_jobs(struct check_plan *plan, const struct check_case *check, int age,
                     bool borrowed)
{
    const struct check_options *options = &plan->options;
    int abis[PLUGIN_MAX_VERSIONS];
    unsigned once = CASE_ONCE | (plan_is_simulated(plan) ? CASE_LIVE : 0);
    if (!is_wanted(plan, check, borrowed) || takes_too_long(options, check) ||
        age >= plan_versions_of(plan, check, abis) || (age > 0 && check->flags & once))
        return;
    for (int transport = 0; transport < plan->transport_count; transport++) {
        struct case_run job = {check,
                               abis[age],
                               transport,
                               options->world.seed,
                               .thorough = !options->brief && (age == 0 || options->long_run),
                               .first_round = check->flags & CASE_SWEEP ? options->first_round : 0,
                               .without = check->flags & CASE_SWARM ? options->without : 0,
                               .newest = age == 0,
                               .borrowed = borrowed};
        scale(plan, &job);
        plan->fixed[plan->fixed_count++] = job;
        if (age == 0 && repeats_for_seeds(plan, &job))
            plan->seeded[plan->seeded_count++] = job;
    }
}

static bool list_jobs(struct check_plan *plan, struct error *error)
{
    size_t cases = 1;
    while (case_at(cases))
        cases++;
    size_t most = cases * (PLUGIN_NEWEST + plan->varied.count) + plan->guessed.count;
    plan->fixed = calloc(MOST_TRANSPORTS * most, sizeof *plan->fixed);
    plan->seeded = calloc(cases * MOST_TRANSPORTS, sizeof *plan->seeded);
    if (!plan->fixed || !plan->seeded)
        return error_set(error, "out of memory");
    /* Every case has its turn before any has a second, so a cut-short check still says the most. */
    for (int cold = 1, passes = 1 + borrows(plan); cold >= 0; cold--)
        for (int borrowed = 0; borrowed < passes; borrowed++)
            for (int age = 0; age < MAX(plan->abi_count, OTHER_AGES); age++)
                for (size_t i = 0; i < cases; i++)
                    if (!!(case_at(i)->flags & CASE_COLD) == cold)
                        add_jobs(plan, case_at(i), age, borrowed);
    add_varied_jobs(plan);
    return true;
}

static bool covers_anything(const struct check_plan *plan, struct error *error)
{
    const struct rule *rule;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (plan_covers(plan, rule))
            return true;
    for (size_t i = 0; (rule = rule_at(i)); i++)
        if (!suits_interface(plan, rule) && selection_has_rule(&plan->options, rule))
            return error_set(error, "%s is for a simulated transport on %s", rule->id,
                             rule_topic(rule)->interfaces >> SIM_SOCKETS ? "verbs or sockets"
                                                                         : "verbs");
    return error_set(error, "those rules are the native API's; leave out the plugin to check them");
}

static bool read_faults(struct check_plan *plan, struct error *error)
{
    char complaint[FAULT_ERROR_MAX];
    for (const char *const *spec = plan->options.world.faults; spec && *spec; spec++)
        if (!fault_list_parse(&plan->faults, *spec, complaint))
            return error_set(error, "%s", complaint);
    return true;
}

static bool inspect(struct check_plan *plan, struct error *error)
{
    if (!plugin_inspect_any(plan->options.plugin, &plan->file, error))
        return false;
    plugin_suit_world(&plan->file, &plan->options.world);
    return true;
}

/* Whether a search is asked for, and nothing that was named ties it to one machine. */
static bool roams(const struct check_plan *plan)
{
    const struct check_options *options = &plan->options;
    const struct world_options *world = &options->world;
    return (options->seeds || options->explore_ns) && plan_is_simulated(plan) && !world->platform &&
           !world->provider && !world->libfabric && !(world->faults && *world->faults) &&
           !*options->cases;
}

static bool list_variations(struct check_plan *plan, struct error *error)
{
    static const char *const machines[] = {"platform=p4d,tcp,p5en,p3dn", "provider=efa,cxi,tcp",
                                           NULL};
    const struct check_options *options = &plan->options;
    const struct platform *hardware = plan_is_simulated(plan) ? &plan->hardware : NULL;
    if (options->counts_cpu && !options->explore_ns)
        return error_set(error, "--cpu-time needs --explore");
    if (options->covering && !hardware)
        return error_set(error, "--explore and --coverage need the simulator");
    if (!variations_read(&plan->varied, options->vary, hardware, error))
        return false;
    plan->named_count = plan->varied.count;
    if (roams(plan) && !variations_read(&plan->varied, machines, hardware, error))
        return false;
    /* --case asks for one run, which is how a failure under one setting is repeated. */
    const struct check_case *check;
    for (size_t i = 0; hardware && !*options->cases && (check = case_at(i)); i++)
        if (check->flags & CASE_SETTINGS && is_wanted(plan, check, false))
            return survey_settings(plan, check, error);
    return true;
}

bool plan_make(struct check_plan *plan, const struct check_options *options, struct error *error)
{
    *plan = (struct check_plan){.options = *options};
    if (selection_check(options, error) && read_faults(plan, error) && inspect(plan, error) &&
        choose_versions(plan, error) && covers_anything(plan, error) && survey(plan, error) &&
        list_variations(plan, error) && list_jobs(plan, error))
        return true;
    plan_release(plan);
    return false;
}

void plan_release(struct check_plan *plan)
{
    free(plan->fixed);
    free(plan->seeded);
    free(plan->varied.each);
    free(plan->guessed.each);
}

uint64_t plan_job_count(const struct check_plan *plan)
{
    return plan->fixed_count + plan->seeded_count * plan->options.seeds;
}

/* A third of the seeds have every feature. The rest lack about a quarter, or a half. */
static unsigned swarm(uint64_t seed)
{
    struct random random = random_seeded(seed, FEATURES);
    uint64_t kind = random_below(&random, 3), half = random_next(&random);
    return (kind == 0 ? 0 : kind == 1 ? half & random_next(&random) : half) % (1 << FEATURES);
}

struct case_run plan_job(const struct check_plan *plan, uint64_t index)
{
    if (index < plan->fixed_count)
        return plan->fixed[index];
    index -= plan->fixed_count;
    struct case_run job = plan->seeded[index % plan->seeded_count];
    int abis[PLUGIN_MAX_VERSIONS] = {0};
    int count = plan_versions_of(plan, job.check, abis);
    job.seed += index / plan->seeded_count;
    /* Half of the seeds go to the newest version, and the rest to each in turn. */
    job.abi = abis[job.seed % 2 || count < 2 ? 0 : job.seed / 2 % count];
    job.random_faults = true;
    job.thorough = plan->options.long_run;
    job.without |= job.check->flags & CASE_SWARM ? swarm(job.seed) : 0;
    struct random random = random_seeded(job.seed, MOST_VARIATIONS);
    if (plan->varied.count && case_can_be_varied(job.check) && random_chance(&random, 0.5))
        setup_add(&job.setup, &plan->varied.each[random_below(&random, plan->varied.count)]);
    scale(plan, &job);
    return job;
}

int plan_follow_ups(const struct check_plan *plan, const struct case_run *job, bool failed,
                    uint64_t next_round, struct case_run follow_ups[MOST_FOLLOW_UPS])
{
    int count = 0;
    if (plan->options.world.debug || job->origin > RUN_TOURED)
        return 0;
    if (next_round > job->first_round && !plan->options.first_round) {
        follow_ups[count] = *job;
        follow_ups[count++].first_round = next_round;
        return count;
    }
    /* Seeds leave features out by themselves, and --case asks for that one run. */
    if (!failed || !(job->check->flags & CASE_SWARM) || job->without || job->random_faults ||
        *setup_text(&job->setup).text || *plan->options.cases || job->abi != plan->abis[0])
        return 0;
    for (; count < FEATURES; count++) {
        follow_ups[count] = *job;
        follow_ups[count].without = 1U << count;
    }
    return count;
}
